#include "tests/reference/accuracy.h"

#include <algorithm>
#include <cmath>

#include "runtime/error.h"
#include "tests/reference/numbers.h"

namespace halation::reference {

using internal::text;

Accuracy::Bounds Accuracy::bounds_of(int32_t type) {
    if (type == HALATION_BF16) return {0x1p-6, 5e-3, 1e-30};
    if (type == HALATION_F16) return {0x1p-9, 7e-4, 0x1p-24};
    return {5e-5, 1e-5, 1e-30};
}

Accuracy::Accuracy(const halation_attention_args &args, bool on_cpu)
    : Accuracy(args.out.dtype, args.softcap) {
    using namespace support;
    const StoredSide k = side_of(args, Side::key), v = side_of(args, Side::value);
    const bool in_blocks = k.format != HALATION_FORMAT_NONE || v.format != HALATION_FORMAT_NONE ||
                           is_present(k.block_scale) || is_present(v.block_scale);
    const bool keeps_f32 = k.rows.dtype == HALATION_F32 || (on_cpu && is_fp8(k.rows.dtype));
    if (is_fp8(args.q.dtype) || is_fp8(args.q_nope.dtype))
        bounds_ = {0x1p-3, 4e-2, bounds_.floor, 3e-2};
    else if (in_blocks || (type_ == HALATION_F32 && !keeps_f32))
        bounds_ = {0x1p-5, 1e-2, bounds_.floor, 3e-2};
}

void Accuracy::note(const RowIndex &index, const std::string &what, double got, double expected) {
    if (wrong_++ > 0) return;
    first_fault_ = text(what, " of request ", index.request, ", token ", index.token, ", head ", index.head,
                        " is ", got, ", not ", expected);
}

void Accuracy::add(const RowIndex &index, const Row &expected, const void *out, const void *lse) {
    std::vector<double> got(expected.out.size());
    load_row(out, type_, static_cast<int64_t>(got.size()), got.data());
    for (size_t d = 0; d < got.size(); d++) {
        if (std::isnan(got[d]) && std::isnan(expected.out[d])) continue;
        const double error = std::abs(got[d] - expected.out[d]), magnitude = expected.magnitude[d];
        const bool close = error <= bounds_.element * magnitude + (magnitude > 0 ? bounds_.floor : 0);
        if (!close) note(index, wrong_ == 0 ? text("channel ", d) : "", got[d], expected.out[d]);
        squared_error_ += error * error;
        squared_size_ += expected.out[d] * expected.out[d];
        values_++;
    }
    if (lse == nullptr) return;
    const double got_lse = load(lse, HALATION_F32);
    const double slack = bounds_.lse + 1e-5 * std::abs(expected.lse) + std::min(softcap_, 1e4) / 1024;
    const bool close = std::isnan(expected.lse)   ? std::isnan(got_lse)
                       : std::isinf(expected.lse) ? got_lse == expected.lse
                                                  : std::abs(got_lse - expected.lse) <= slack;
    if (!close) note(index, "the lse", got_lse, expected.lse);
    values_++;
}

double Accuracy::relative_l2() const { return std::sqrt(squared_error_ / (squared_size_ + 1e-40)); }

std::string Accuracy::fault() const {
    if (wrong_ > 0) return text(first_fault_, " (", wrong_, " of ", values_, " values are wrong)");
    const double bound = bounds_.overall;
    return relative_l2() <= bound ? "" : text("the relative L2 error is ", relative_l2(), ", over ", bound);
}

}  // namespace halation::reference
