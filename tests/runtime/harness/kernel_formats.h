// The caches that a kernel takes, by its entry in the table.
#pragma once
#include "runtime/abi/kernel_table.h"
#include "tests/runtime/harness/recipe.h"

namespace halation::tests {

// The recipe in each pair of packed or block-scaled formats that the kernel takes.
std::vector<Recipe> in_formats_of(const internal::Kernel &kernel, const Recipe &recipe);

// The recipe in one format that the kernel takes. A quantized one has these scales.
Recipe stored_for(const internal::Kernel &kernel, const Recipe &recipe, Scales scales);

}  // namespace halation::tests
