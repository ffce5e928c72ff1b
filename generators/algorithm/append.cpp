#include "generators/algorithm/append.h"

namespace halation::algorithm {
using namespace Halide;

AppendInputs::AppendInputs(const Spec &spec)
    : cache(spec),
      new_k(tensor(spec.type, 3, "new_k", 0)),
      new_v(tensor(spec.type, 3, "new_v", 0)),
      slots(tensor(Int(32), 2, "slots")) {
    const Expr slot = slots(0, token), page = slot / cache.page_size;
    // A negative slot is out of the cache, and so is an I64 one with a high word. With one test for all, no
    // load waits for another.
    const Expr has_high_word = guarded(slot_words > 1, slots(1, token)) != 0;
    in_cache = cast<uint32_t>(page | select(has_high_word, -1, 0)) < cast<uint32_t>(cache.pages);
    place = {clamp(page, 0, cache.pages - 1), slot % cache.page_size, head};
}

Expr AppendInputs::scale_for(const Expr &reach, const Expr &largest, const ImageParam &given) const {
    const Expr fitted = select(reach > 1e-30F, strict_float(reach / largest), 1.F);
    return guarded(compute_scales != 0, fitted, given(place.in_scales()));
}

AppendKv::AppendKv(const Spec &spec) : AppendInputs(spec), rd(0, spec.key_dim, "rd") {
    const auto given_key = [&](const Expr &channel) {
        return guarded(channel < cache.key_dim.count, new_k(channel, head, token));
    };
    const auto given_value = [&](const Expr &channel) {
        return guarded(channel < new_v_dim, new_v(channel, head, token));
    };
    key(d, i) = given_key(d);
    value(d, i) = given_value(d);

    const bool has_scales = spec.k_format.has_scales();
    if (has_scales) {
        key_reach(i) = 0.F;
        key_reach(i) = max(key_reach(i), abs(f32(key(rd, i))));
        value_reach(i) = 0.F;
        value_reach(i) = max(value_reach(i), abs(f32(value(rd, i))));
        // MLA's two caches have one scale.
        const auto reach = [&](const Func &own) {
            return select(rope_dim > 0, max(key_reach(i), value_reach(i)), own(i));
        };
        key_scale(i) = scale_for(reach(key_reach), spec.k_format.largest, cache.k_scale);
        value_scale(i) = scale_for(reach(value_reach), spec.v_format.largest, cache.v_scale);
    }

    const auto encoded = [&](const CacheFormat &format, const Func &row, const Row &given,
                             const Func &scale) {
        const Row channels = [&](const Expr &channel) {
            // A packed word is made of several channels, which no one thread need hold.
            const Expr x = format.is_packed() ? given(channel) : row(channel, i);
            // An exact quotient, so that every target stores the same bytes.
            return has_scales ? strict_float(f32(x) / scale(i)) : x;
        };
        return format.encode(channels, d);
    };
    const CacheFormat &of_k = spec.k_format, &of_v = spec.v_format;
    outputs = {{"k", place.in_k(d, cache, spec), encoded(of_k, key, given_key, key_scale),
                in_cache && d < of_k.words_for<Expr>(cache.key_dim.count), of_k.words_for(spec.key_dim), 1, 0,
                false},
               {"v", place.in_v(d, cache, spec), encoded(of_v, value, given_value, value_scale),
                in_cache && d < of_v.words_for<Expr>(new_v_dim), of_v.words_for(spec.key_dim), 1, -1, false}};
    if (!has_scales) return;
    const Expr wanted = in_cache && compute_scales != 0;
    outputs.emplace_back("new_k_scale", place.in_scales(), key_scale(i), wanted, 0, 1, -1, false);
    outputs.emplace_back("new_v_scale", place.in_scales(), value_scale(i), wanted && new_v_dim > 0, 0, 1, -1,
                         false);
}

}  // namespace halation::algorithm
