// Converts between doubles and the API's element types, from the formats' definitions.
#pragma once
#include <cstdint>

namespace halation::reference {

double load(const void *element, int32_t type);
void load_row(const void *elements, int32_t type, int64_t count, double *values);

// Rounds to nearest, ties to even. FP8 saturates; the wider types overflow to infinity. E8M0 rounds up.
void store(void *element, int32_t type, double value);

double largest_finite(int32_t type);

}  // namespace halation::reference
