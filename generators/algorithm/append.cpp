#include "generators/algorithm/append.h"

#include "generators/algorithm/fp8.h"
#include "generators/algorithm/operands.h"

namespace halation::algorithm {
using namespace Halide;

AppendKv::AppendKv(const Spec &spec)
    : cache(spec),
      new_k(tensor(spec.type, 3, "new_k", 0)),
      new_v(tensor(spec.type, 3, "new_v", 0)),
      slots(tensor(Int(32), 2, "slots")),
      rd(0, spec.key_dim, "rd") {
    const Expr slot = slots(0, token), page = slot / cache.page_size;
    const Expr in_cache = slot >= 0 && page < cache.pages && guarded(slot_words > 1, slots(1, token)) == 0;
    const Place place{clamp(page, 0, cache.pages - 1), slot % cache.page_size, head};
    key(d, i) = guarded(d < cache.key_dim.count, new_k(d, head, token));
    value(d, i) = guarded(d < new_v_dim, new_v(d, head, token));

    Expr stored_key = key(d, i), stored_value = value(d, i);
    if (spec.fp8) {
        key_reach(i) = 0.F;
        key_reach(i) = max(key_reach(i), abs(f32(key(rd, i))));
        value_reach(i) = 0.F;
        value_reach(i) = max(value_reach(i), abs(f32(value(rd, i))));
        const auto scale_for = [&](const Expr &own, const ImageParam &given) {
            // MLA's two caches share one scale.
            const Expr reach = select(rope_dim > 0, max(key_reach(i), value_reach(i)), own);
            const Expr fitted = select(reach > 1e-30F, strict_float(reach / cache.fp8.largest), 1.F);
            return guarded(compute_scales != 0, fitted, given(place.in_scales()));
        };
        key_scale(i) = scale_for(key_reach(i), cache.k_scale);
        value_scale(i) = scale_for(value_reach(i), cache.v_scale);
        // An exact quotient, so that every target stores the same bytes.
        stored_key = encode_fp8(strict_float(f32(stored_key) / key_scale(i)), cache.fp8);
        stored_value = encode_fp8(strict_float(f32(stored_value) / value_scale(i)), cache.fp8);
    }
    outputs = {{"k", place.in_k(d, cache, spec), stored_key, in_cache && d < cache.key_dim.count,
                spec.key_dim, 1, 0, false},
               {"v", place.in_v(d, cache, spec), stored_value, in_cache && d < new_v_dim, spec.key_dim, 1, -1,
                false}};
    if (!spec.fp8) return;
    const Expr wanted = in_cache && compute_scales != 0;
    outputs.emplace_back("new_k_scale", place.in_scales(), key_scale(i), wanted, 0, 1, -1, false);
    outputs.emplace_back("new_v_scale", place.in_scales(), value_scale(i), wanted, 0, 1, -1, false);
}

}  // namespace halation::algorithm
