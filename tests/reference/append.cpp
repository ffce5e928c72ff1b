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

void write_row(const halation_append_args &args, Side side, const halation_tensor &scales, bool fits_scale,
               const Slot &slot, const std::vector<double> &values, double largest) {
    const StoredSide stored = side_of(args, side);
    const auto find = [&](const halation_tensor &cache, int64_t d = 0) {
        return cache_address(cache, args.kv_layout, side, slot, d);
    };
    StoredRow row = stored.row(find);
    float scale = 1;
    if (is_present(scales)) {
        unsigned char *place = scale_address(scales, args.kv_layout, slot);
        if (fits_scale)
            store(place, HALATION_F32, largest > 0 ? static_cast<float>(largest) / largest_of(row) : 1);
        scale = static_cast<float>(load(place, HALATION_F32));
    }
    if (args.kv_layout != HALATION_KV_BLOCKED) return encode(row, values, scale);
    for (size_t d = 0; d < values.size(); d++) {
        row.bytes = find(stored.rows, static_cast<int64_t>(d));
        encode(row, {values[d]}, scale);
    }
}

}  // namespace

void append(const halation_append_args &args) {
    const bool is_mla = is_present(args.ckv);
    const halation_tensor &keys = side_of(args, Side::key).rows;
    const bool fits = args.compute_scales != 0;
    const int64_t size = page_size(keys, args.kv_layout);
    for (int64_t token = 0; token < args.slots.shape[0]; token++) {
        const auto number = static_cast<int64_t>(load(address(args.slots, {token}), args.slots.dtype));
        if (number < 0 || number >= keys.shape[0] * size) continue;
        for (int64_t head = 0; head < (is_mla ? 1 : args.k.shape[1]); head++) {
            const Slot slot{number / size, number % size, head};
            const std::vector<double> key = new_row(is_mla ? args.ckv : args.k, token, head),
                                      value = new_row(is_mla ? args.kpe : args.v, token, head);
            // MLA's two caches share one scale, unless the latent has block scales.
            const bool shares = is_mla && !is_present(args.k_block_scale);
            const double of_rope = shares && support::is_fp8(keys.dtype) ? reach(value) : 0;
            write_row(args, Side::key, args.k_scale, fits, slot, key, std::max(reach(key), of_rope));
            if (!value.empty())
                write_row(args, Side::value, shares ? args.k_scale : args.v_scale, fits && !is_mla, slot,
                          value, reach(value));
        }
    }
}

}  // namespace halation::reference
