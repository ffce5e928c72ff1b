// The halation program.
#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>

#include "bench/tool/case_file.h"
#include "tests/reference/accuracy.h"
#include "tests/runtime/harness/operations.h"
#include "tests/tool/program.h"

namespace halation::tests {
namespace {

using namespace support;
namespace fs = std::filesystem;

tool::StoredTensor stored(const halation_tensor &tensor) {
    const auto *bytes = static_cast<const unsigned char *>(tensor.data);
    return {tensor.dtype, shape_of(tensor), Bytes(bytes, bytes + packed_bytes(tensor))};
}

tool::CaseFile file_for(const Case &made, const std::map<std::string, std::string> &options = {}) {
    tool::CaseFile file{{}, options};
    for (const auto &field : kAttentionInputs)
        if (is_present(made.args.*field.member)) file.tensors[field.name] = stored(made.args.*field.member);
    return file;
}

class Tool : public testing::Test {
protected:
    void SetUp() override { fs::create_directory(folder); }
    void TearDown() override { fs::remove_all(folder); }

    Ending run(const tool::CaseFile &file, const std::string &flags = "--device cpu") const {
        std::ofstream stream(input, std::ios::binary);
        tool::write_case_file(stream, file);
        stream.close();
        return run_program("halation", text("run ", input, " -o ", output, " ", flags));
    }

    tool::CaseFile answer() const {
        std::ifstream stream(output, std::ios::binary);
        return tool::read_case_file(stream);
    }

    std::string fault_in_answer(const Case &made) const {
        tool::CaseFile file = answer();
        halation_tensor out = made.args.out, lse = made.args.lse;
        if (file.tensors["out"].shape != shape_of(out) || file.tensors["lse"].shape != shape_of(lse))
            return "wrong shapes";
        out.data = file.tensors["out"].bytes.data();
        lse.data = file.tensors["lse"].bytes.data();
        const reference::Attention attention(made.args);
        reference::Accuracy accuracy(file.tensors["out"].type);
        for (const reference::RowIndex &row : attention.all_rows())
            accuracy.add(row, attention.rows({row}).front(), attention.address_in(out, row),
                         attention.address_in(lse, row));
        return accuracy.fault();
    }

    ptrdiff_t files() const {
        return std::distance(fs::directory_iterator(folder), fs::directory_iterator());
    }

    fs::path folder = fs::temp_directory_path() / text("halation-tool-test-", getpid());
    fs::path input = folder / "case.safetensors", output = folder / "answer.safetensors";
};

TEST_F(Tool, ReplaysEveryKindOfAttention) {
    const Recipe blocked =
        paged({40}).dims(64, 32).laid_out(HALATION_KV_BLOCKED).quantized(HALATION_F8_E5M2, Scales::tensor);
    const std::vector<std::pair<Recipe, std::map<std::string, std::string>>> cases{
        {paged({40, 3}).queries({2, 1}).window(9), {{"window_left", "9"}}},
        {blocked, {{"kv_layout", "blocked"}}},
        {blocked.with(&Recipe::values_in_runs, true), {{"kv_layout", "blocked"}}},
        {dense(2, 9).dims(16, 24).f16().non_causal(), {{"causal", "false"}}},
        {ragged({5, 0}), {}},
        {paged({}), {}},
        {mla({20}).in_csr(), {{"scale", "0.06"}}},
        {mla({20}).latent_of(512).rope_as_value(), {{"scale", "0.06"}, {"rope_is_value", "true"}}},
        {mla({20}).latent_of(128, 0), {{"scale", "0.06"}, {"rope_is_value", "true"}}},
        {ragged({5, 3}).dims(576, 512), {{"chunk_invariant", "true"}, {"max_q_len", "5"}}},
    };
    for (const auto &[recipe, options] : cases) {
        const Case made(recipe);
        const Ending ending = run(file_for(made, options));
        ASSERT_EQ(ending.status, 0) << ending.output;
        EXPECT_EQ(ending.output, "");
        EXPECT_EQ(fault_in_answer(made), "") << recipe.description();
    }
    EXPECT_EQ(files(), 2);
}

TEST_F(Tool, ReplaysAMerge) {
    const MergeCase merge(HALATION_F16, {3, 1, 1, 256}, Spacing::packed,
                          [](int64_t state, int64_t, int64_t) { return static_cast<double>(state); });
    ASSERT_EQ(run({{{"outs", stored(merge.args.outs)}, {"lses", stored(merge.args.lses)}}, {}}).status, 0);
    tool::CaseFile file = answer();
    reference::Accuracy accuracy(HALATION_F16);
    accuracy.add({}, reference::merge_row(merge.args, 0, 0), file.tensors["out"].bytes.data(),
                 file.tensors["lse"].bytes.data());
    EXPECT_EQ(accuracy.fault(), "");
}

TEST_F(Tool, TakesWideIndicesWithAnythingInUnusedEntries) {
    Case made(paged({20}));
    tool::CaseFile file = file_for(made);
    const auto *pages = static_cast<const int32_t *>(made.args.block_table.data);
    file.tensors["block_table"] = stored(made.buffers.indices({pages[0], pages[1], INT64_MAX}, HALATION_I64));
    file.tensors["block_table"].shape = {1, 3};
    file.tensors["kv_lens"] = stored(made.buffers.indices({20}, HALATION_I64));
    ASSERT_EQ(run(file).status, 0);
    EXPECT_EQ(fault_in_answer(made), "");
}

TEST_F(Tool, RefusesAWideIndexThatIsUsedAndDoesNotFit) {
    Case made(paged({20}));
    tool::CaseFile file = file_for(made);
    file.tensors["kv_lens"] = stored(made.buffers.indices({(int64_t{1} << 32) + 20}, HALATION_I64));
    const Ending ending = run(file);
    EXPECT_EQ(ending.status, 2);
    EXPECT_TRUE(ending.says("kv_lens[0]")) << ending.output;
}

TEST_F(Tool, ExplainsAndForcesKernels) {
    const Case made(paged({20}));
    const std::string chosen = explain(made.args, Target::open("cpu").context()).kernel;
    EXPECT_TRUE(run(file_for(made), "--device cpu --explain").says("kernel: " + chosen));
    EXPECT_TRUE(run(file_for(made), "--device cpu --explain --kernel " + chosen).says("the caller named it"));
    EXPECT_TRUE(run_program("halation", "info --kernels").says(chosen));
    const Ending unknown = run(file_for(made), "--device cpu --kernel nothing");
    EXPECT_EQ(unknown.status, 2);
    EXPECT_TRUE(unknown.says("nothing")) << unknown.output;
}

TEST_F(Tool, LeavesNoFileAndLosesNoneWhenItFails) {
    const Case good(paged({20}));
    tool::CaseFile bad = file_for(good);
    bad.tensors["kv_lens"].bytes[1] = 0x7f;
    const Ending refused = run(bad);
    EXPECT_EQ(refused.status, 2);
    EXPECT_TRUE(refused.says("kv_lens[0]")) << refused.output;
    EXPECT_EQ(run(file_for(good), "--device cuda:63").status, 1);
    EXPECT_EQ(run(file_for(good), "--device sim:nothing").status, 1);
    EXPECT_EQ(run(file_for(good), "--device abacus").status, 2);
    EXPECT_EQ(run_program("halation", text("run ", input, " -o ", input)).status, 2);
    EXPECT_EQ(
        run_program("halation", text("run ", input, " --device cpu -o ", folder / "absent/answer")).status,
        1);
    EXPECT_EQ(run_program("halation", text("run ", folder / "absent", " -o ", output)).status, 1);
    EXPECT_EQ(files(), 1);

    ASSERT_EQ(run(file_for(good)).status, 0);
    EXPECT_EQ(run(bad).status, 2);
    EXPECT_EQ(fault_in_answer(good), "");
}

}  // namespace
}  // namespace halation::tests
