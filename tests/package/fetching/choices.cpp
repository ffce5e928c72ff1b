// Prints what dispatch makes of a few decode calls.
#include <halation/halation.hpp>
#include <iostream>

namespace {

void explain(const char *label, halation_dtype type, int64_t heads) try {
    const int32_t page = 0, length = 1;
    halation::AttentionArgs args;
    args.q = args.out = halation::view(nullptr, type, {1, heads, 64});
    args.k_cache = args.v_cache = halation::view(nullptr, type, {1, 16, 1, 64});
    args.block_table = halation::view(&page, HALATION_I32, {1, 1});
    args.kv_lens = halation::view(&length, HALATION_I32, {1});
    const halation_choice choice = halation::explain(args);
    std::cout << label << ": " << choice.kernel << ", " << choice.reason << '\n';
} catch (const std::exception &error) {
    std::cout << label << ": " << error.what() << '\n';
}

}  // namespace

int main() {
    explain("bf16, 3 heads", HALATION_BF16, 3);
    explain("bf16, 4 heads", HALATION_BF16, 4);
    explain("f16", HALATION_F16, 4);
    explain("f32", HALATION_F32, 4);
}
