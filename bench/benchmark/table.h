// The lines of halation_bench's table.
#pragma once
#include <string>

#include "bench/benchmark/session.h"

namespace halation::benchmarks {

std::string table_heading(const support::Target &target, int threads);
std::string table_line(const Row &row, const Measurement &measurement);

}  // namespace halation::benchmarks
