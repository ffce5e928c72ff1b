// The benchmark's workloads and its program. Nothing here asserts a speed.
#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "bench/benchmark/workload.h"
#include "bench/support/words.h"
#include "runtime/error.h"
#include "tests/tool/program.h"

namespace halation::tests {
namespace {

using namespace benchmarks;

Workload one(const std::string &specification) { return parse_workloads(specification).at(0); }

TEST(Workloads, CountFlopsAndBytes) {
    EXPECT_EQ(listed_workloads().size(), 100U);
    EXPECT_EQ(one("P2").flops(), 2.0 * 4 * 16 * 4096 * 4096 * 128);
    EXPECT_EQ(one("P2,causal=0").flops(), 2 * one("P2").flops());
    EXPECT_EQ(one("D3").cache_bytes(), int64_t{1} << 30);
    EXPECT_EQ(one("D7").cache_bytes(), int64_t{1} << 29);
    EXPECT_EQ(one("M2").cache_bytes(), 64 * 4096 * 576 * 2);
    EXPECT_EQ(one("X3").cache_bytes(), 64 * 128 * 8 * 64 * 2 * 2);
    EXPECT_EQ(one("K5").flops(), one("K6").flops());
    EXPECT_EQ(one("K4").cache_bytes(), 128 * 2048 * 576 * 2);
}

TEST(Workloads, ReadListsOfLengthsAndSweeps) {
    const Workload mixed = one("q=7+2x1 keys=9+2x5");
    EXPECT_EQ(mixed.q_lens, (std::vector<int64_t>{7, 1, 1}));
    EXPECT_EQ(mixed.kv_lens, (std::vector<int64_t>{9, 5, 5}));
    const std::vector<Workload> sweep = parse_workloads("D3,batch=1:8,page=1:16:64");
    ASSERT_EQ(sweep.size(), 6U);
    EXPECT_EQ(std::tuple(sweep[5].batch(), sweep[5].page, sweep[5].heads), std::tuple(8, 64, 32));
    for (const char *bad :
         {"D9,batch=1", "bach=1", "batch=0", "batch=3,keys=1+2", "dim=577", "type=int4", "keys=x"})
        EXPECT_THROW(parse_workloads(bad), internal::Failure) << bad;
}

TEST(Workloads, ReadOtherWidths) {
    const auto widths = [](const std::string &specification) {
        const Workload w = one(specification + ",batch=1,keys=1");
        return std::tuple(w.mla, w.key_dim, w.rope_dim, w.value_dim, w.cache_bytes());
    };
    EXPECT_EQ(widths("dim=mla"), widths("dim=512+64"));
    EXPECT_EQ(widths("N1"), std::tuple(true, 320, 64, 256, 640));
    EXPECT_EQ(widths("N2"), std::tuple(true, 512, 0, 512, 1024));
    EXPECT_EQ(widths("N3"), std::tuple(true, 512, 64, 512, 1024));
    EXPECT_EQ(widths("N4"), std::tuple(false, 576, 0, 512, 1152));
    for (const char *bad :
         {"dim=512+", "dim=0+64", "dim=576+64", "dim=64+64+64", "rope_is_value=1", "N2,rope_is_value=1",
          "M1,v_in_k=1", "dim=64/128,v_in_k=1", "N4,kv_layout=blocked"})
        EXPECT_THROW(parse_workloads(bad), internal::Failure) << bad;
}

TEST(Workloads, HaveTitlesOfTheirOwnInLowerCase) {
    std::set<std::string> titles;
    for (const Workload &workload : listed_workloads()) {
        EXPECT_TRUE(!workload.title.empty() && titles.insert(workload.title).second) << workload.name;
        EXPECT_EQ(workload.title, support::lower_case(workload.title));
    }
    EXPECT_EQ(one("llama-prefill-8k").name, "P5");
    EXPECT_EQ(one("P5").title, "llama-prefill-8k");
    EXPECT_EQ(one("llama-prefill-8k,keys=64").title, "");
}

TEST(Workloads, MayBeListedWithoutTitles) {
    const std::vector<Workload> list = listed_workloads("# A note\nA1 keys=5\n\nA2 short keys=7 # another\n");
    ASSERT_EQ(list.size(), 2U);
    EXPECT_EQ(std::tuple(list[0].name, list[0].title, list[0].kv_lens[0]), std::tuple("A1", "", 5));
    EXPECT_EQ(std::tuple(list[1].name, list[1].title, list[1].kv_lens[0]), std::tuple("A2", "short", 7));
}

TEST(Workloads, ReadWordsInEitherCase) {
    EXPECT_EQ(one("causal=False").causal, 0);
    EXPECT_EQ(one("d3,Type=F16,Q=All").q_lens, one("D3").kv_lens);
}

TEST(Workloads, RefuseAFieldThatIsRepeatedOrLacksAValue) {
    for (const char *bad : {"batch=1,batch=2", "D3,keys=9,KEYS=9", "keys=:", "keys=1:", "keys=1::2",
                            "keys=", "=1", "keys=1+", "heads=8/", "D3,D4"})
        EXPECT_THROW(parse_workloads(bad), internal::Failure) << bad;
}

TEST(Bench, ChecksEveryKindOfWorkload) {
    const Ending ending = run_program(
        "halation_bench",
        "--device cpu --once P7,batch=2,keys=70 D6,batch=2,keys=99 D5,keys=700+3x5 M3,keys=90+7,cache=e5m2 "
        "X2,q=20+1,keys=50+70 X3,batch=2,keys=900 X4,keys=90,window=9 X6,batch=1,keys=1100 "
        "keys=9+30,q=all,alibi=1,lse=1");
    EXPECT_EQ(ending.status, 0) << ending.output;
    EXPECT_EQ(std::count(ending.output.begin(), ending.output.end(), '\n'), 2 + 9) << ending.output;
}

TEST(Bench, ChecksOtherWidthsAndInvariance) {
    const Ending ending = run_program(
        "halation_bench",
        "--device cpu --once N1,batch=2,keys=70 N2,batch=2,keys=70 N3,batch=2,keys=70 N4,batch=2,keys=70 "
        "N5,batch=2,keys=70 keys=70,dim=96/64,v_in_k=1 D1,keys=70,v_in_k=1,cache=e4m3fn,scales=token "
        "D1,keys=70,batch_invariant=1 X1,keys=70,chunk_invariant=1");
    EXPECT_EQ(ending.status, 0) << ending.output;
}

TEST(Bench, TimesInALayer) {
    const Ending ending = run_program("halation_bench", "--device cpu --layer --seconds 0 D1,keys=64");
    EXPECT_TRUE(ending.status == 0 && ending.says("%")) << ending.output;
}

TEST(Bench, ReportsAFailedRowAndGoesOn) {
    const Ending ending = run_program("halation_bench", "--device cpu --seconds 0 heads=5/2 D1,keys=64");
    EXPECT_EQ(ending.status, 1);
    EXPECT_TRUE(ending.says("FAILED: q has 5 heads") && ending.says("cpu/D1+") && ending.says("%"))
        << ending.output;
    EXPECT_EQ(run_program("halation_bench", "Z9").status, 2);
}

TEST(Bench, ChoosesByCodeOrTitle) {
    const auto list = [](const std::string &pattern) {
        return run_program("halation_bench", "--device cpu --benchmark_list_tests '" + pattern + "'");
    };
    const Ending bracketed = list("[PM]");
    EXPECT_TRUE(bracketed.says("cpu/P1/") && bracketed.says("cpu/M4/")) << bracketed.output;
    EXPECT_FALSE(bracketed.says("cpu/D1/"));
    EXPECT_TRUE(list("[P][5]").says("cpu/P5/llama-prefill-8k/"));
    const Ending titled = run_program("halation_bench", "--device cpu --once llama-decode-1k");
    EXPECT_TRUE(titled.says("cpu/D1 ") && titled.says(" llama-decode-1k ")) << titled.output;
}

TEST(Bench, TakesGoogleBenchmarksFlags) {
    EXPECT_TRUE(run_program("halation_bench", "--benchmark_list_tests").says("cpu/X6/"));
    const Ending json =
        run_program("halation_bench", "--benchmark_filter=cpu/D1 --benchmark_format=json --seconds 0");
    EXPECT_EQ(json.status, 0);
    EXPECT_TRUE(json.says("\"share_of_ceiling\"")) << json.output;
}

}  // namespace
}  // namespace halation::tests
