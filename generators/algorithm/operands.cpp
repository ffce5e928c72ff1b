#include "generators/algorithm/operands.h"

namespace halation::algorithm {
using namespace Halide;

std::vector<Expr> Place::in_k(const Expr &channel, const CacheInputs &cache, const Spec &spec) const {
    if (!spec.takes_blocked()) return {channel, slot, 0, head, page};
    return {channel % cache.key_run, slot, channel / cache.key_run, head, page};
}

std::vector<Expr> Place::in_v(const Expr &channel, const CacheInputs &cache, const Spec &spec) const {
    if (!spec.takes_blocked()) return {channel, slot, 0, head, page};
    return {channel, slot / cache.value_run, slot % cache.value_run, head, page};
}

Place place_of_key(const AttentionInputs &in, const Spec &spec) {
    const Expr key = in.keys.loaded;
    // Ragged keys are all in one page.
    Place contiguous{min(in.request, in.pages - 1), in.kv_offset + key, in.kv_head};
    Expr entry = in.page_table((in.kv_offset + key / in.page_size) * in.entry_words, in.request);
    if (spec.has(internal::kKeyLists)) entry = guarded(in.by_slot == 0, entry, key / in.page_size);
    // The clamp keeps a bad table entry inside the cache.
    Place paged{clamp(entry, 0, in.pages - 1), key % in.page_size, in.kv_head};
    if (spec.addressing == Addressing::contiguous) return contiguous;
    if (spec.addressing == Addressing::paged) return paged;
    // Choices of scalars alone leave no branch around the division.
    const Expr slot = key + select(in.paged != 0, 0, in.kv_offset) -
                      key / in.page_size * select(in.paged != 0, in.page_size, 0);
    return {guarded(in.paged != 0, paged.page, contiguous.page), slot, in.kv_head};
}

Expr first_channel(const CacheInputs &in, const Spec &spec) {
    return spec.joins_rope() ? in.key_dim.count / spec.rope_dim * spec.rope_dim - spec.key_dim : 0;
}

Operands read_operands(const AttentionInputs &in, const Spec &spec, const Tiling &tiling) {
    const Place place = place_of_key(in, spec);
    const auto in_queries = [&](const ImageParam &source, const Expr &channel) {
        return source(channel, in.head(i), in.first_token + in.token(i), in.request);
    };
    const auto in_k = [&](const Expr &channel) { return in.k(place.in_k(channel, in, spec)); };
    const auto in_v = [&](const Expr &channel) { return in.v(place.in_v(channel, in, spec)); };
    const auto from_queries = [&](const std::string &name, const Expr &element) {
        Operand operand(name);
        operand.stored(d, i) = element;
        const CacheFormat format = spec.has(internal::kFp8Queries) ? spec.k_format : plain_format(spec.type);
        const Row words = [&](const Expr &index) { return Expr(operand.stored(index, i)); };
        operand.converted(d, i) = format.decode(words, d, {tiling.operand, false, tiling.from_e4m3});
        return operand;
    };
    const auto from_cache = [&](const std::string &name, const CacheFormat &format, const Expr &word,
                                const Expr &present = {}) {
        Operand operand(name);
        operand.stored(d, j, b) = present.defined() ? guarded(present, word) : word;
        const Row words = [&](const Expr &index) { return Expr(operand.stored(index, j, b)); };
        const Expr decoded = format.decode(words, d, {tiling.operand, false, tiling.from_e4m3});
        // Past the end of a packed row lie words that may hold anything.
        operand.converted(d, j, b) =
            format.is_packed() && present.defined() ? guarded(present, decoded) : decoded;
        return operand;
    };

    Operands operands;
    if (spec.joins_rope()) {
        if (spec.k_format.is_packed())
            throw std::invalid_argument("a packed format cannot join its rope to its latent");
        const Expr latent = d + first_channel(in, spec), rope = d - spec.key_dim;
        const auto joined = [&](const Expr &of_latent, const Expr &of_rope) {
            return guarded(d < spec.key_dim, guarded(0 <= latent / spec.rope_dim, of_latent), of_rope);
        };
        operands.queries =
            from_queries("queries", joined(in_queries(in.q, latent), in_queries(in.q_rope, rope)));
        operands.values = operands.keys = from_cache("keys", spec.k_format, joined(in_k(latent), in_v(rope)));
    } else {
        operands.queries = from_queries("queries", guarded(in.key_dim.holds(d), in_queries(in.q, d)));
        operands.keys = from_cache("keys", spec.k_format, in_k(d), in.key_dim.holds(d));
        if (spec.rope_dim > 0) {
            operands.rope_queries = from_queries("rope_queries", in_queries(in.q_rope, d));
            operands.rope_keys = from_cache("rope_keys", spec.v_format, in_v(d));
        }
        operands.values = spec.rope_dim > 0
                              ? operands.keys
                              : from_cache("values", spec.v_format, in_v(d), in.value_dim.holds(d));
    }
    if (spec.k_format.has_scales()) operands.key_scale(j, b) = in.k_scale(place.in_scales());
    if ((spec.rope_dim > 0 ? spec.k_format : spec.v_format).has_scales())
        operands.value_scale(j, b) = in.v_scale(place.in_scales());
    return operands;
}

}  // namespace halation::algorithm
