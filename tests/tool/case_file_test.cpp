// The reader of case files, and the binding of their tensors and options to a call.
#include <gtest/gtest.h>

#include <sstream>

#include "bench/tool/case_call.h"
#include "runtime/error.h"
#include "tests/tool/fuzz_case_file.h"

namespace halation::tests {
namespace {

using internal::text;

std::string entry(const char *name, const char *type, const std::string &shape, const std::string &offsets) {
    return text('"', name, R"(":{"dtype":")", type, R"(","shape":[)", shape, R"(],"data_offsets":[)", offsets,
                "]}");
}

std::string file_with(const std::string &members, size_t data_bytes) {
    return file_of("{" + members + "}", std::string(data_bytes, '\1'));
}

// A flash attention call of one element, with these options and further entries.
std::string small_call(const std::string &options, const std::string &more = "", size_t more_bytes = 0) {
    return file_with(R"("__metadata__":{)" + options + "}," + entry("q", "F16", "1,1,1,1", "0,2") + "," +
                         entry("k", "F16", "1,1,1,1", "2,4") + "," + entry("v", "F16", "1,1,1,1", "4,6") +
                         more,
                     6 + more_bytes);
}

struct Bound {
    explicit Bound(const std::string &bytes) {
        std::istringstream stream(bytes);
        file = tool::read_case_file(stream);
        halation_attention_args_init(&call.attention);
        tool::bind_case(file, call);
    }
    tool::CaseFile file;
    tool::CaseCall call;
};

testing::AssertionResult is_refused(const std::string &bytes, const std::string &word) {
    try {
        const Bound bound(bytes);
    } catch (const internal::Failure &failure) {
        const bool named = std::string(failure.what()).find(word) != std::string::npos;
        if (failure.status() == HALATION_INVALID_ARGUMENT && named) return testing::AssertionSuccess();
        return testing::AssertionFailure() << failure.what();
    }
    return testing::AssertionFailure() << "it was accepted";
}

TEST(CaseFile, IsRefusedWhereverItIsCut) {
    const std::string whole = small_call("");
    EXPECT_EQ(Bound(whole).file.tensors.size(), 3U);
    for (size_t length = 0; length < whole.size(); length++)
        EXPECT_TRUE(is_refused(whole.substr(0, length), "truncated")) << length;
    EXPECT_TRUE(is_refused(whole + "x", "no tensor"));
}

TEST(CaseFile, IsRefusedForAWrongHeader) {
    EXPECT_TRUE(is_refused("this is a text file, and no case", "safetensors"));
    EXPECT_TRUE(is_refused(file_of("", ""), "JSON"));
    EXPECT_TRUE(is_refused(file_of("[]", ""), "JSON"));
    EXPECT_TRUE(is_refused(file_of("{\"q\":", ""), "JSON"));
    EXPECT_TRUE(is_refused(file_with("\"q\":" + std::string(100000, '['), 0), "nested"));
    EXPECT_TRUE(is_refused(file_with(R"("q":7)", 0), "dtype"));
    EXPECT_TRUE(is_refused(file_with(R"("__metadata__":{"scale":1})", 0), "string"));
    EXPECT_TRUE(is_refused(file_with(entry("q", "F64", "1", "0,8"), 8), "F64"));
    EXPECT_TRUE(is_refused(file_with(entry("q", "F16", "-1", "0,2"), 2), "shape"));
    EXPECT_TRUE(is_refused(file_with(entry("q", "F16", "1.0", "0,2"), 2), "shape"));
    EXPECT_TRUE(is_refused(file_with(entry("q", "F16", "2", "0,2"), 4), "data_offsets"));
    EXPECT_TRUE(is_refused(file_with(entry("q", "F16", "1", "2,0"), 2), "data_offsets"));
    EXPECT_TRUE(is_refused(small_call("", "," + entry("q", "F16", "0", "6,6")), "twice"));
}

TEST(CaseFile, IsRefusedForOverlappingTensors) {
    EXPECT_TRUE(is_refused(file_with(entry("q", "F16", "2", "0,4") + "," + entry("k", "F16", "2", "2,6"), 6),
                           "overlap"));
    EXPECT_TRUE(is_refused(file_with(entry("q", "F16", "2", "0,4") + "," + entry("k", "F16", "2", "0,4"), 8),
                           "overlap"));
}

TEST(CaseFile, IsRefusedForAbsurdSizes) {
    EXPECT_TRUE(is_refused(std::string(8, '\xff') + "{}", "header declares"));
    EXPECT_TRUE(is_refused(file_with(entry("q", "F16", "1,1,1,1,1,1", "0,2"), 2), "dimensions"));
    EXPECT_TRUE(is_refused(file_with(entry("q", "F16", "4294967296", "0,8589934592"), 2), "extent"));
    // The product of these is 0 in 64 bits.
    EXPECT_TRUE(
        is_refused(file_with(entry("q", "F16", "65536,65536,65536,65536", "0,0"), 0), "does not fit"));
    EXPECT_TRUE(
        is_refused(file_with(entry("outs", "F16", "0,2000000000,2000000000,512", "0,0"), 0), "empty"));
    EXPECT_TRUE(is_refused(
        file_with(entry("q", "F16", "1,1,1", "0,2") + "," + entry("v", "F16", "0,1,1000000", "2,2"), 2),
        "head dimension"));
    std::string many = entry("q", "F16", "0", "0,0");
    for (int n = 0; n < 1000; n++) many += "," + entry(text(n).c_str(), "F16", "0", "0,0");
    EXPECT_TRUE(is_refused(file_with(many, 0), "more than"));
}

TEST(CaseFile, IsRefusedOrSoundWhateverByteChanges) {
    const std::string whole = small_call(R"("scale":"2")", "," + entry("kv_lens", "I64", "1", "6,14"), 8);
    for (size_t place = 0; place < whole.size(); place++) {
        for (const char other : {'\0', '9', '"', '}', '\xff'}) {
            std::string changed = whole;
            changed[place] = other;
            EXPECT_NO_THROW(
                LLVMFuzzerTestOneInput(reinterpret_cast<const uint8_t *>(changed.data()), changed.size()));
        }
    }
}

TEST(CaseOptions, IgnoreLetterCase) {
    const halation_attention_args args =
        Bound(
            small_call(
                R"("Scale":"-1E-2","CAUSAL":"False","softcap":"30","window_left":"7","window_right":"99999999999",)"
                R"("lse_base":"2","layout":"BSHD","kv_layout":"Hnd","batch_invariant":"TRUE","format":"pt")"))
            .call.attention;
    EXPECT_EQ(std::tie(args.scale, args.has_scale, args.softcap), std::tuple(-0.01F, 1, 30.F));
    EXPECT_EQ(std::tie(args.causal, args.window_left, args.window_right), std::tuple(0, 7, INT32_MAX));
    EXPECT_EQ(std::tie(args.lse_base, args.layout, args.kv_layout, args.batch_invariant),
              std::tuple(1, 1, 1, 1));
}

TEST(CaseOptions, ReachTheLastFields) {
    const halation_attention_args args =
        Bound(small_call(R"("chunk_invariant":"true","rope_is_value":"true","max_q_len":"7")"))
            .call.attention;
    EXPECT_EQ(std::tie(args.chunk_invariant, args.rope_is_value, args.max_q_len), std::tuple(1, 1, 7));
}

TEST(CaseOptions, AreRefusedByName) {
    for (const auto &[name, value] : {std::pair{"scale", "inf"},
                                      {"scale", "1e39"},
                                      {"scale", "1x"},
                                      {"scale", ""},
                                      {"softcap", "-1"},
                                      {"window_left", "-2"},
                                      {"window_right", "1.5"},
                                      {"causal", "maybe"},
                                      {"lse_base", "10"},
                                      {"layout", "sbhd"},
                                      {"kv_layout", "dnh"},
                                      {"chunk_invariant", "2"},
                                      {"rope_is_value", "maybe"},
                                      {"max_q_len", "-1"},
                                      {"max_q_len", "99999999999"},
                                      {"sofcap", "1"}})
        EXPECT_TRUE(is_refused(small_call(text('"', name, R"(":")", value, '"')), name)) << value;
    EXPECT_TRUE(is_refused(small_call(R"("scale":"1","SCALE":"2")"), "twice"));
}

TEST(CaseTensors, AreRefusedByName) {
    EXPECT_TRUE(is_refused(small_call("", "," + entry("alibi", "F32", "1", "6,10"), 4), "'alibi'"));
    EXPECT_TRUE(is_refused(small_call("", "," + entry("outs", "F16", "1,1,1,1", "6,8"), 2), "'k'"));
    EXPECT_TRUE(is_refused(file_with(entry("k", "F16", "1,1,1,1", "0,2"), 2), "no tensor q"));
}

}  // namespace
}  // namespace halation::tests
