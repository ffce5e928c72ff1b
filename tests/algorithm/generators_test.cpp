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
}

}  // namespace
}  // namespace halation
