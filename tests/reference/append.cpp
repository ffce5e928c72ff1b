#include "tests/reference/append.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "tests/reference/elements.h"
#include "tests/reference/numbers.h"

namespace halation::reference {
namespace {

using support::is_present;

std::vector<double> new_row(const halation_tensor &tokens, int64_t token, int64_t head) {
    if (!is_present(tokens)) return {};
    std::vector<double> row(tokens.shape[tokens.rank - 1]);
    load_row(address(tokens, {token, head}), tokens.dtype, static_cast<int64_t>(row.size()), row.data());
    return row;
}

double reach(const std::vector<double> &row) {
    double largest = 0;
    for (const double value : row) largest = std::max(largest, std::abs(value));
    return largest;
}

// Scales and quotients are f32 by definition, so that every device stores the same bytes.
void write_row(const halation_append_args &args, const halation_tensor &cache, const halation_tensor &scales,
               Side side, const Slot &slot, const std::vector<double> &row, double largest) {
    float scale = 1;
    if (args.compute_scales != 0) {
        scale =
            largest > 0 ? static_cast<float>(largest) / static_cast<float>(largest_finite(cache.dtype)) : 1;
        store(scale_address(scales, args.kv_layout, slot), HALATION_F32, scale);
    } else if (is_present(scales)) {
        scale = static_cast<float>(load(scale_address(scales, args.kv_layout, slot), HALATION_F32));
    }
    for (size_t d = 0; d < row.size(); d++)
        store(cache_address(cache, args.kv_layout, side, slot, static_cast<int64_t>(d)), cache.dtype,
              static_cast<float>(row[d]) / scale);
}

}  // namespace

void append(const halation_append_args &args) {
    const bool is_mla = is_present(args.ckv);
    const halation_tensor &keys = is_mla ? args.ckv_cache : args.k_cache,
                          &values = is_mla ? args.kpe_cache : args.v_cache;
    const int64_t size = page_size(keys, args.kv_layout);
    for (int64_t token = 0; token < args.slots.shape[0]; token++) {
        const auto number = static_cast<int64_t>(load(address(args.slots, {token}), args.slots.dtype));
        if (number < 0 || number >= keys.shape[0] * size) continue;
        for (int64_t head = 0; head < (is_mla ? 1 : args.k.shape[1]); head++) {
            const Slot slot{number / size, number % size, head};
            const std::vector<double> key = new_row(is_mla ? args.ckv : args.k, token, head),
                                      value = new_row(is_mla ? args.kpe : args.v, token, head);
            // MLA's two caches share one scale.
            const double both = is_mla ? std::max(reach(key), reach(value)) : 0;
            write_row(args, keys, args.k_scale, Side::key, slot, key, std::max(reach(key), both));
            if (value.empty()) continue;
            write_row(args, values, is_mla ? args.k_scale : args.v_scale, Side::value, slot, value,
                      std::max(reach(value), both));
        }
    }
}

}  // namespace halation::reference
