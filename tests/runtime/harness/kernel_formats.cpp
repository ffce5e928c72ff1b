#include "tests/runtime/harness/kernel_formats.h"

#include "runtime/abi/features.h"

namespace halation::tests {
using namespace internal;

std::vector<Recipe> in_formats_of(const Kernel &kernel, const Recipe &recipe) {
    const Stored own{kernel.type};
    const std::vector<std::tuple<Ability, Stored, Stored>> pairs{
        {kScaledBy64, kE4m3By64, own},
        {kScaledBy128, kE4m3By128, own},
        {kQ8_0Keys, kQ8, own},
        {kQ8_0, kQ8, kQ8},
        {kQ4_0, kQ4, kQ4},
        {kQ8_0OverQ4_0, kQ8, kQ4},
        {kNvfp4, kNvfp4Rows, kNvfp4Rows},
        {kMxfp4, kMxfp4Rows, kMxfp4Rows},
        {kAnyFormat, {HALATION_F8_E5M2}, {HALATION_F8_E4M3FNUZ}},
        {kAnyFormat, own, kMxfp4Rows}};
    const bool is_mla = kernel.rope_dim > 0;
    const int64_t channels = is_mla ? recipe.latent() : recipe.key_dim;
    std::vector<Recipe> recipes;
    for (const auto &[ability, k, v] : pairs)
        if ((kernel.abilities & ability) != 0 && (k.block == 0 || channels % k.block == 0) &&
            !(is_mla && ability == kAnyFormat))
            recipes.push_back(recipe.storing(k, is_mla ? own : v));
    return recipes;
}

Recipe stored_for(const Kernel &kernel, const Recipe &recipe, Scales scales) {
    if ((kernel.abilities & kFp8Cache) != 0) return recipe.quantized(HALATION_F8_E4M3FN, scales);
    if ((kernel.abilities & kSameTypeCache) != 0) return recipe;
    return in_formats_of(kernel, recipe.with(&Recipe::scales, scales)).front();
}

}  // namespace halation::tests
