#include "unified_cache.h"

#include <algorithm>
#include <vector>

namespace halation::ggml {
namespace {

constexpr uint16_t kHidden = 0xfc00;  // -inf in f16
constexpr int kTokenAxis = 2, kKeyAxis = 3;

// One token's row of the mask. Most of it hides other sequences' keys, so it is searched in spans.
class Row {
public:
    Row(const halation_tensor &mask, int64_t token)
        : bits_(static_cast<const uint16_t *>(mask.data) + token * mask.strides[kTokenAxis]),
          keys_(static_cast<int32_t>(mask.shape[kKeyAxis])) {}

    bool hides(int32_t key) const { return bits_[key] == kHidden; }

    // -1 if it sees none.
    int32_t last_seen() const {
        int32_t end = keys_;
        while (end >= kSpan && hides_span(end - kSpan)) end -= kSpan;
        while (end > 0 && hides(end - 1)) end--;
        return end - 1;
    }

    // Returns how many keys it sees, and notes whether it adds anything to their logits.
    int32_t list_seen(int32_t *list, bool &has_bias) const {
        int32_t count = 0;
        uint16_t biases = 0;
        for (int32_t start = 0; start < keys_; start += kSpan) {
            if (start + kSpan <= keys_ && hides_span(start)) continue;
            for (int32_t key = start; key < std::min(start + kSpan, keys_); key++) {
                list[count] = key;
                count += hides(key) ? 0 : 1;
                biases |= hides(key) ? 0 : bits_[key];
            }
        }
        has_bias |= biases != 0;
        return count;
    }

private:
    static constexpr int32_t kSpan = 32;

    bool hides_span(int32_t start) const {
        uint16_t differences = 0;
        for (int32_t n = 0; n < kSpan; n++) differences |= bits_[start + n] ^ kHidden;
        return differences == 0;
    }

    const uint16_t *bits_;
    int32_t keys_;
};

// Where each sequence's tokens start, and then where the last one's end. A token continues a sequence if it
// sees the last key of the token before it. A wrong guess costs only time.
std::vector<int64_t> sequence_starts(const halation_tensor &mask) {
    std::vector<int64_t> starts{0};
    for (int64_t token = 1; token < mask.shape[kTokenAxis]; token++) {
        const int32_t key = Row(mask, token - 1).last_seen();
        if (key >= 0 && Row(mask, token).hides(key)) starts.push_back(token);
    }
    starts.push_back(mask.shape[kTokenAxis]);
    return starts;
}

AttentionArgs narrowed(AttentionArgs args, int64_t begin, int64_t end) {
    for (halation_tensor *tensor : {&args.q, &args.out, &args.mask}) {
        const int64_t element = tensor->dtype == HALATION_F32 ? 4 : 2;
        tensor->data = static_cast<char *>(tensor->data) + begin * tensor->strides[kTokenAxis] * element;
        tensor->shape[kTokenAxis] = end - begin;
    }
    return args;
}

// Sequences that decode together take turns in the cache, so no block of keys is one's own. Lists skip the
// rest.
void attend_by_lists(AttentionArgs args, const Context &context) {
    const int64_t tokens = args.mask.shape[kTokenAxis], keys = args.mask.shape[kKeyAxis];
    thread_local std::vector<int32_t> lists;
    lists.resize(std::max<size_t>(lists.size(), tokens * keys));
    std::vector<int32_t> lengths;
    bool has_bias = false;
    for (int64_t token = 0; token < tokens; token++)
        lengths.push_back(Row(args.mask, token).list_seen(&lists[token * keys], has_bias));

    const int64_t longest = std::max(1, *std::max_element(lengths.begin(), lengths.end()));
    args.key_lists = view(lists.data(), HALATION_I32, {tokens, 1, longest}, {keys, keys, 1});
    args.key_list_lens = view(lengths.data(), HALATION_I32, {tokens});
    if (!has_bias) args.mask = {};
    flash_attention(args, context);
}

}  // namespace

void attend_by_sequence(const AttentionArgs &args, const Context &context) {
    const std::vector<int64_t> starts = sequence_starts(args.mask);
    const size_t sequences = starts.size() - 1;
    const auto decodes = [&](size_t n) {
        return sequences > 1 && n < sequences && starts[n + 1] - starts[n] == 1;
    };
    for (size_t first = 0, end = 1; first < sequences; first = end++) {
        while (decodes(first) && decodes(end)) end++;
        const AttentionArgs part = narrowed(args, starts[first], starts[end]);
        if (decodes(first))
            attend_by_lists(part, context);
        else
            flash_attention(part, context);
    }
}

}  // namespace halation::ggml
