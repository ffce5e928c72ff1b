// Paged decode from C++, on the CPU.
#include <halation/halation.hpp>
#include <iostream>

int main() try {
    constexpr int64_t kHeads = 8, kDim = 128, kPages = 3, kPage = 16;
    constexpr uint16_t kOne = 0x3f80, kThree = 0x4040, kTwo = 0x4000;  // in bf16

    // Page 2 holds ones and page 0 threes. All keys score alike, so the result is their mean.
    const std::vector<uint16_t> q(kHeads * kDim), keys(kPages * kPage * kDim);
    std::vector<uint16_t> values(keys.size(), kOne), out(q.size());
    std::fill_n(values.begin(), kPage * kDim, kThree);
    const std::vector<int32_t> block_table{2, 0}, kv_lens{32};

    halation::AttentionArgs args;
    args.q = halation::view(q.data(), HALATION_BF16, {1, kHeads, kDim});
    args.k_cache = halation::view(keys.data(), HALATION_BF16, {kPages, kPage, 1, kDim});
    args.v_cache = halation::view(values.data(), HALATION_BF16, {kPages, kPage, 1, kDim});
    args.block_table = halation::view(block_table.data(), HALATION_I32, {1, 2});
    args.kv_lens = halation::view(kv_lens.data(), HALATION_I32, {1});
    args.out = halation::view(out.data(), HALATION_BF16, {1, kHeads, kDim});
    halation::paged_attention(args);  // the CPU needs no workspace

    std::cout << halation::explain(args).kernel << ": " << std::count(out.begin(), out.end(), kTwo) << " of "
              << out.size() << " results are 2\n";
    return 0;
} catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
