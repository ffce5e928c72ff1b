#include <fstream>

#include "generators/cpu/library.h"
#include "generators/kernel_generator.h"
#include "tests/algorithm/refuses.h"

namespace halation {
namespace {

using Settings = std::map<std::string, std::string>;

Settings over_defaults(Settings settings) {
    settings.insert(
        {{"architecture", "avx2"}, {"schedule", "cpu_prefill"}, {"parameters", ""}, {"variant", ""}});
    return settings;
}

std::function<void()> building(const std::string &generator, const Settings &settings) {
    return [=] { build_pipeline(generator, over_defaults(settings)); };
}

std::function<void()> building(const Settings &settings) { return building("paged_attention", settings); }

std::function<void()> compiling(const Settings &settings) {
    return [=] {
        const std::filesystem::path folder = std::filesystem::path(testing::TempDir()) / "halation_refused";
        cpu::Library(folder).add({"refused", "paged_attention", over_defaults(settings), folder});
    };
}

std::string assembly_of(const Settings &settings) {
    const std::filesystem::path folder = std::filesystem::path(testing::TempDir()) / "halation_assembly";
    std::filesystem::remove_all(folder);
    cpu::Library library(folder);
    library.add({"kernel", "paged_attention", over_defaults(settings), folder});
    library.write();
    std::ostringstream text;
    text << std::ifstream(folder / "kernels.s").rdbuf();
    return text.str();
}

// cpu_decode, but with the prefetches that a staging adds by itself.
// NOLINTNEXTLINE(cert-err58-cpp)
const Registered<AttentionSchedule> prefetching_decode(
    "prefetching_decode",
    {[](ScheduleContext &context) {
         Registered<AttentionSchedule>::find("cpu_decode", "schedule").choose(context);
         cpu::Staging::of(context).prefetch_next_rows();
     },
     [](AttentionPipeline &p, ScheduleContext &context) {
         Registered<AttentionSchedule>::find("cpu_decode", "schedule").apply(p, context);
     }});

TEST(Parameters, GivesValuesOrDefaults) {
    Parameters parameters("rows=-48,operands=amx");
    EXPECT_EQ(parameters.integer("rows", 1), -48);
    EXPECT_EQ(parameters.integer("keys", 64), 64);
    EXPECT_EQ(parameters.word("operands", "f32"), "amx");
    EXPECT_NO_THROW(parameters.refuse_unread("mine"));
}

TEST(Parameters, RefusesWhatItCannotRead) {
    EXPECT_TRUE(refuses([] { const Parameters parsed("rows"); }, {"'rows'", "name=value"}));
    for (const char *list : {"rows=", "rows=4x", "rows=99999999999"})
        EXPECT_TRUE(refuses([&] { Parameters(list).integer("rows", 1); }, {"rows", "not an integer"}))
            << list;
}

TEST(Registry, NamesWhatThereIsAndRefusesADouble) {
    const Registered<int> one("one", 1), two("two", 2), again("two", 3);
    EXPECT_EQ(Registered<int>::find("one", "number"), 1);
    EXPECT_TRUE(refuses([] { Registered<int>::find("three", "number"); }, {"no number", "'three'", "one"}));
    EXPECT_TRUE(refuses([] { Registered<int>::find("two", "number"); }, {"more than one", "two"}));
}

TEST(Generators, ReadTheirSettings) {
    const ScheduleContext context =
        build_pipeline("flash_attention", over_defaults({{"type", "f16"},
                                                         {"dims", "192/128"},
                                                         {"options", "softcap"},
                                                         {"parameters", "rows=24,keys=32"}}))
            .context;
    EXPECT_EQ(context.spec.type, Halide::Float(16));
    EXPECT_EQ(std::pair(context.spec.key_dim, context.spec.value_dim), std::pair(192, 128));
    EXPECT_EQ(context.spec.addressing, algorithm::Addressing::contiguous);
    EXPECT_TRUE(context.spec.softcap && !context.spec.biases && !context.spec.fp8);
    EXPECT_EQ(std::pair(context.tiling.rows, context.tiling.key_block), std::pair(24, 32));
}

TEST(Generators, NameABadSettingAndTheGoodOnes) {
    EXPECT_TRUE(refuses(building("flush_attention", {}), {"flush_attention", "flash_attention"}));
    EXPECT_TRUE(refuses(building({{"type", "f64"}}), {"f64", "bf16"}));
    EXPECT_TRUE(refuses(building({{"dims", "0"}}), {"dims", "192/128"}));
    EXPECT_TRUE(refuses(building({{"dims", "512+64"}}), {"mla_decode"}));
    EXPECT_TRUE(refuses(building({{"options", "fp9"}}), {"fp9", "fp8"}));
    const Registered<algorithm::CacheFormat> nibbles("nibbles", algorithm::e2m1_format());
    EXPECT_TRUE(refuses(building({{"format", "nibles"}}), {"cache format", "nibles", "nibbles"}));
    EXPECT_TRUE(refuses(building({{"variant", "absent"}}), {"variant", "absent"}));
    EXPECT_TRUE(refuses(building({{"schedule", "cpu_merge"}}), {"cpu_merge", "cpu_prefill"}));
    EXPECT_TRUE(refuses(building({{"architecture", "avx3"}}), {"avx3", "avx2"}));
    EXPECT_TRUE(refuses(building({{"parameters", "rowz=8"}}), {"rowz", "rows"}));
}

TEST(CpuSchedules, NameTheFuncThatTheyCannotHonour) {
    EXPECT_TRUE(refuses(building({{"parameters", "rows=20"}}), {"score", "does not divide"}));
    EXPECT_TRUE(refuses(building({{"parameters", "keys=50"}}), {"score", "does not divide"}));
    EXPECT_TRUE(refuses(building({{"parameters", "step=0"}}), {"block_mix", "does not divide"}));
    EXPECT_TRUE(refuses(building({{"parameters", "operands=amx"}}), {"score", "avx2 has no instruction"}));
    EXPECT_TRUE(refuses(building({{"architecture", "amx"}, {"type", "f16"}, {"parameters", "operands=amx"}}),
                        {"score", "bf16 only"}));
    EXPECT_TRUE(refuses(compiling({{"parameters", "rows=128,keys=512"}}), {"score", "stack"}));
    EXPECT_TRUE(refuses(
        building({{"architecture", "amx"}, {"schedule", "cpu_decode"}, {"parameters", "operands=amx"}}),
        {"score", "16 rows"}));
}

TEST(CpuSchedules, MultiplyWithBfdotOnArm) {
    for (const auto &[schedule, parameters] :
         {std::pair{"cpu_prefill", "operands=bf16"}, {"cpu_decode", ""}}) {
        const std::string assembly =
            assembly_of({{"architecture", "neon_bf16"}, {"schedule", schedule}, {"parameters", parameters}});
        EXPECT_NE(assembly.find("\tbfdot\t"), std::string::npos) << schedule;
    }
}

TEST(CpuSchedules, MayLeavePrefetchingToTheStaging) {
    for (const auto &[schedule, prefetches] :
         {std::pair{"cpu_decode", false}, {"prefetching_decode", true}}) {
        const std::string assembly = assembly_of({{"schedule", schedule}, {"parameters", "prefetch=0"}});
        EXPECT_EQ(assembly.find("\tprefetcht1\t") != std::string::npos, prefetches) << schedule;
    }
}

}  // namespace
}  // namespace halation
