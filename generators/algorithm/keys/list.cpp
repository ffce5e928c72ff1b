#include "generators/algorithm/inputs.h"

namespace halation::algorithm {

// With entries of 2 keys, the list (3, -1, 0) has six places. They hold keys 6 and 7, none, none, 0 and 1.
KeySource listed_keys(const AttentionInputs &in, int key_block, const KeySource &otherwise) {
    const Expr place = in.first_key + b * key_block + j, held = max(min(place, in.list_end - 1), 0);
    // All of the item's rows are of its last token.
    const Expr entry = guarded(in.has_lists(), in.key_lists(held / in.entry_keys * in.list_words, in.kv_head,
                                                            in.token_number(in.q_len - 1)));
    const auto key_or = [&](const Expr &named, const Expr &absent) {
        // The clamp keeps a wild entry from overflowing.
        const Expr key =
            clamp(named, -1, in.key_end / in.entry_keys + 1) * in.entry_keys + held % in.entry_keys;
        return select(
            Halide::cast<uint32_t>(key - in.key_begin) < Halide::cast<uint32_t>(in.key_end - in.key_begin),
            key, absent);
    };

    KeySource source = otherwise;
    source.consecutive = false;
    source.loaded = max(select(in.has_lists(), key_or(entry, in.spare_key), otherwise.loaded), in.key_begin);
    const auto number = [&](const Expr &named) {
        return select(place < in.list_end, key_or(named, in.key_end), in.key_end);
    };
    source.number(j, b) = guarded(in.has_lists(), number(entry), otherwise.key);
    source.key = source.number(j, b);
    const RDom rj(0, key_block, "list_rj");
    source.entry(j, b) = entry;
    source.gaps(b) = 0;
    source.gaps(b) +=
        taken_at(select(in.has_lists() && number(source.entry(j, b)) < in.key_end, 0, 1), j, rj);
    return source;
}

}  // namespace halation::algorithm
