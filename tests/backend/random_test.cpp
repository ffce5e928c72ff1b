// Random pipelines against stock Halide. docs/testing.md says how to run more, or one again.
#include <gtest/gtest.h>

#include <regex>

#include "tests/backend/harness/batch.h"
#include "tests/backend/random_pipeline.h"

namespace halation::tile::tests {
namespace {

constexpr size_t kBatchSize = 16;

uint32_t setting(const char *name, uint32_t otherwise) {
    const char *value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing here sets any
    return value != nullptr ? std::stoul(value) : otherwise;
}

// Does as a refusal says, if that is to move a tile to shared memory. False if it is refused all the same.
bool add_to(Batch &batch, Sketch &sketch, const std::string &name) {
    static const std::regex kNamesAFunc(R"(^cannot schedule Func '(tile|output)_\d+_': )"),
        kInternalName(R"(\bx\d\b|\$|\.s\d\.|_operand|_reduced|looked_up)"),
        kRemedy(R"(write (\w+)\.store_in\(MemoryType::GPUShared\))");
    for (Names moved;;) try {
            batch.add(name, sketch);
            return true;
        } catch (const ScheduleError &error) {
            const std::string message = error.what();
            EXPECT_TRUE(std::regex_search(message, kNamesAFunc) && !std::regex_search(message, kInternalName))
                << name << ": " << message;
            std::smatch remedy;
            if (!std::regex_search(message, remedy, kRemedy)) {
                std::cout << name << " is refused: " << message << '\n';
                return false;
            }
            if (!moved.insert(remedy[1]).second)
                throw std::logic_error("its remedy does not help: " + message);
            sketch.func(remedy[1]).store_in(Halide::MemoryType::GPUShared);
        }
}

TEST(RandomPipelines, MatchStockHalide) {
    const uint32_t wanted = setting("HALATION_RANDOM_PIPELINES", 72),
                   first = setting("HALATION_RANDOM_SEED", 0);
    const std::vector<Architecture> &architectures = Architecture::all();
    std::map<std::string, Batch> batches;
    uint32_t compared = 0, refused = 0;
    for (uint32_t seed = first; compared < wanted; seed++) {
        ASSERT_LE(refused, 10 + compared / 3) << "too few of the pipelines are compared";
        const std::string &architecture = architectures[seed % architectures.size()].name,
                          name = text("seed ", seed);
        Batch &batch = batches.try_emplace(architecture, architecture).first->second;
        Sketch sketch(architecture, seed);
        bool added = false;
        EXPECT_NO_THROW(draw_pipeline(sketch, seed); added = add_to(batch, sketch, name)) << name;
        (added ? compared : refused)++;
        if (batch.size() < kBatchSize) continue;
        EXPECT_EQ(batch.differences(), "");
        batches.erase(architecture);
    }
    for (const auto &[architecture, batch] : batches) EXPECT_EQ(batch.differences(), "");
    std::cout << compared << " pipelines were compared, and " << refused << " refused\n";
}

}  // namespace
}  // namespace halation::tile::tests
