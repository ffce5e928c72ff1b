#include "bench/benchmark/workload.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "bench/support/tensors.h"
#include "bench/support/words.h"

namespace halation::benchmarks {
namespace {

using namespace support;
using namespace stored;
using Words = std::vector<std::string>;

constexpr int64_t kLongest = 1 << 29, kMostRequests = 1 << 20, kMostHeads = 1 << 16;

Words split(const std::string &line, const char *separators) {
    Words words;
    for (size_t start = 0; start < line.size();) {
        const size_t end = std::min(line.find_first_of(separators, start), line.size());
        if (end > start) words.push_back(line.substr(start, end - start));
        start = end + 1;
    }
    return words;
}

struct Listing {
    std::string code, title;
    Words fields;
};

std::vector<Listing> read_listings(const std::string &list) {
    std::vector<Listing> listings;
    for (const std::string &line : split(list, "\n")) {
        const Words words = split(line.substr(0, line.find('#')), " \t\r");
        if (words.empty()) continue;
        const bool titled = words.size() > 1 && words[1].find('=') == std::string::npos;
        listings.push_back(
            {words[0], titled ? words[1] : "", {words.begin() + (titled ? 2 : 1), words.end()}});
    }
    return listings;
}

Listing find_listing(const std::string &name) {
    for (const Listing &listing : read_listings(workload_list()))
        if (lower_case(listing.code) == lower_case(name) || listing.title == lower_case(name)) return listing;
    refuse(in_quotes(name), " is neither a listed workload nor FIELD=VALUE");
}

// "65536+63x512" is one request of 65,536 and 63 of 512.
std::vector<int64_t> parse_lengths(const Option &field) {
    std::vector<int64_t> lengths;
    for (const std::string &term : field.parts('+')) {
        const size_t times = term.find('x');
        const bool repeated = times != std::string::npos;
        lengths.insert(lengths.end(),
                       repeated ? Option{field.name, term.substr(0, times)}.integer(1, kMostRequests) : 1,
                       Option{field.name, repeated ? term.substr(times + 1) : term}.integer(1, kLongest));
    }
    return lengths;
}

// "32/8", or "32" for both.
std::pair<int64_t, int64_t> parse_pair(const Option &field, int64_t most) {
    const Words parts = field.parts('/');
    if (parts.size() > 2) field.must_be("a number, or two with a slash between them");
    return {Option{field.name, parts.front()}.integer(1, most),
            Option{field.name, parts.back()}.integer(1, most)};
}

int32_t parse_type(const Option &field) {
    return field.choice({{"bf16", HALATION_BF16},
                         {"f16", HALATION_F16},
                         {"f32", HALATION_F32},
                         {"e4m3fn", HALATION_F8_E4M3FN},
                         {"e4m3fnuz", HALATION_F8_E4M3FNUZ},
                         {"e5m2", HALATION_F8_E5M2}});
}

class Fields {
public:
    void set(const Option &field) {
        const auto old = find(field.name);
        if (old != fields_.end())
            *old = field;
        else
            fields_.push_back(field);
    }

    Option take(const std::string &name, const std::string &fallback) {
        known_ += (known_.empty() ? "" : ", ") + name;
        const auto found = find(name);
        if (found == fields_.end()) return {name, fallback};
        Option field = *found;
        fields_.erase(found);
        return field;
    }

    void refuse_the_rest() const {
        if (!fields_.empty())
            refuse("a workload has no field ", in_quotes(fields_.front().name), "; the fields are ", known_);
    }

    std::string spelling() const {
        std::string words;
        for (const Option &field : fields_)
            words += (words.empty() ? "" : ",") + field.name + "=" + field.value;
        return words;
    }

private:
    std::vector<Option>::iterator find(const std::string &name) {
        return std::find_if(fields_.begin(), fields_.end(),
                            [&](const Option &field) { return field.name == name; });
    }

    std::vector<Option> fields_;
    std::string known_;
};

void read_lengths(Fields &fields, Workload &workload) {
    workload.kv_lens = parse_lengths(fields.take("keys", "4096"));
    const Option q = fields.take("q", "1");
    workload.q_lens = q.value == "all" ? workload.kv_lens : parse_lengths(q);
    const size_t listed = std::max(workload.kv_lens.size(), workload.q_lens.size());
    const size_t batch = fields.take("batch", std::to_string(listed)).integer(1, kMostRequests);
    for (std::vector<int64_t> *lengths : {&workload.q_lens, &workload.kv_lens}) {
        if (lengths->size() == 1) *lengths = std::vector<int64_t>(batch, lengths->front());
        if (lengths->size() != batch) refuse("batch, q and keys must agree on the number of requests");
    }
}

// "128", "192/128" for K and V, or "512+64" for MLA's latent and rope.
void read_widths(Fields &fields, Workload &w) {
    Option dim = fields.take("dim", "128");
    if (dim.value == "mla") dim.value = internal::text(kMlaLatentDim, "+", kMlaRopeDim);
    const Words parts = dim.parts('+');
    if (parts.size() > 2) dim.must_be("a latent's width and a rope's, with one '+' between them");
    w.mla = parts.size() == 2;
    w.rope_is_value = fields.take("rope_is_value", "0").flag() != 0;
    w.v_in_k = fields.take("v_in_k", "0").flag() != 0;
    if (w.mla) {
        w.rope_dim = Option{dim.name, parts[1]}.integer(0, kMlaRopeDim);
        w.key_dim = Option{dim.name, parts[0]}.integer(1, kMlaLatentDim) + w.rope_dim;
        w.value_dim = w.rope_is_value ? w.key_dim : w.latent_dim();
    } else {
        std::tie(w.key_dim, w.value_dim) = parse_pair(dim, kMlaLatentDim + kMlaRopeDim);
    }
    if (w.rope_is_value && w.rope_dim == 0) refuse("rope_is_value needs MLA with a rope, such as dim=448+64");
    if (w.v_in_k && (w.mla || w.value_dim > w.key_dim))
        refuse("v_in_k needs a K at least as wide as V, such as dim=576/512");
}

bool all_equal(const std::vector<int64_t> &lengths) {
    return std::equal(lengths.begin() + 1, lengths.end(), lengths.begin());
}

void read_sparsity(Fields &fields, Workload &w) {
    w.chunk = fields.take("chunk", "0").integer(0, kLongest);
    w.first_keys = fields.take("first", "0").integer(0, kLongest);
    w.mask = fields.take("mask", "none")
                 .choice({{"none", HALATION_DTYPE_NONE},
                          {"bool", HALATION_BOOL},
                          {"bf16", HALATION_BF16},
                          {"f16", HALATION_F16},
                          {"f32", HALATION_F32}});
    if (w.first_keys > 0 && (w.mask == HALATION_DTYPE_NONE || w.chunk > 0))
        refuse("first needs a mask, and no chunk");
    if (w.mask != HALATION_DTYPE_NONE && !(all_equal(w.q_lens) && all_equal(w.kv_lens)))
        refuse("mask needs requests of one length");
    w.listed = fields.take("listed", "0").integer(0, kLongest);
    w.by_slot = fields.take("by_slot", "0").flag() != 0;
    if (w.by_slot && (w.listed == 0 || w.page == 0)) refuse("by_slot needs listed and page");
    w.top_k = static_cast<int32_t>(fields.take("top_k", "0").integer(0, kLongest));
    if (w.top_k == 0) return;
    if (w.page == 0 || w.mla || w.mask != HALATION_DTYPE_NONE || w.listed > 0)
        refuse("top_k needs page, and goes with no mask, list or MLA");
    w.value_dim = 0;
}

Stored parse_stored(const Option &option) {
    const std::map<std::string, Stored> named{{"q8_0", kQ8},
                                              {"q4_0", kQ4},
                                              {"nvfp4", kNvfp4Rows},
                                              {"mxfp4", kMxfp4Rows},
                                              {"e4m3x128", kE4m3By128},
                                              {"e4m3x64", kE4m3By64}};
    if (const auto found = named.find(option.value); found != named.end()) return found->second;
    try {
        return {parse_type(option)};
    } catch (const internal::Failure &) {
        option.must_be(
            "bf16, f16, f32, e4m3fn, e4m3fnuz, e5m2, q8_0, q4_0, nvfp4, mxfp4, e4m3x128 or e4m3x64");
    }
}

void read_formats(Fields &fields, Workload &w) {
    const Option type = fields.take("type", "bf16"), cache = fields.take("cache", type.value);
    w.type = parse_type(type);
    w.k_stored = parse_stored(cache);
    const bool has_wide_rope = w.mla && !w.k_stored.is_plain();
    w.v_stored = has_wide_rope            ? Stored{w.type == HALATION_F32 ? HALATION_BF16 : w.type}
                 : w.values_lie_in_keys() ? w.k_stored
                                          : parse_stored(fields.take("v_cache", cache.value));
    for (const auto &[side, channels] : {std::pair{w.k_stored, w.latent_dim()}, {w.v_stored, w.value_dim}})
        if (const int64_t unit = side.block > 0 ? side.block : side.is_plain() ? 1 : 32; channels % unit != 0)
            refuse("dim has ", channels, " channels, but that cache needs a multiple of ", unit);
    if (!(w.k_stored.is_plain() && w.v_stored.is_plain()) && (w.v_in_k || w.kv_layout == HALATION_KV_BLOCKED))
        refuse("a cache that is packed or has block scales goes with neither v_in_k nor kv_layout=blocked");
}

Workload interpret(const Listing &listing, Fields fields) {
    Workload w;
    w.name = listing.code;
    w.title = listing.title;
    w.description = fields.spelling();
    read_lengths(fields, w);
    std::tie(w.heads, w.kv_heads) = parse_pair(fields.take("heads", "32/8"), kMostHeads);
    read_widths(fields, w);
    if (w.mla) w.kv_heads = 1;
    w.page = fields.take("page", w.mla ? "1" : "0").integer(w.mla ? 1 : 0, kLongest);
    w.csr = fields.take("table", w.page == 1 ? "csr" : "block").choice({{"block", 0}, {"csr", 1}}) != 0;
    w.scales = fields.take("scales", "tensor")
                   .choice({{"tensor", kTensorScales}, {"head", kHeadScales}, {"token", kTokenScales}});
    const bool uniform = all_equal(w.q_lens) && (w.page > 0 || all_equal(w.kv_lens));
    const Option layout = fields.take("layout", uniform && w.page == 0 ? "bshd" : "");
    if (!layout.value.empty()) w.layout = layout.layout();
    if (w.layout && !uniform) refuse("layout needs requests of one length");
    w.kv_layout = fields.take("kv_layout", "nhd").kv_layout();
    if (w.v_in_k && w.kv_layout == HALATION_KV_BLOCKED) refuse("v_in_k needs kv_layout nhd or hnd");
    read_formats(fields, w);
    w.causal = fields.take("causal", "1").flag();
    w.window = fields.take("window", "-1").window();
    w.softcap = fields.take("softcap", "0").number();
    w.sinks = fields.take("sinks", "0").flag() != 0;
    w.alibi = fields.take("alibi", "0").flag() != 0;
    w.lse = fields.take("lse", "0").flag() != 0;
    w.batch_invariant = fields.take("batch_invariant", "0").flag();
    w.chunk_invariant = fields.take("chunk_invariant", "0").flag();
    read_sparsity(fields, w);
    fields.refuse_the_rest();
    return w;
}

// Within its chunk too.
int64_t first_in_window(const Workload &w, int64_t position) {
    return std::max(
        {int64_t{0}, w.window < 0 ? 0 : position - w.window, w.chunk > 0 ? position / w.chunk * w.chunk : 0});
}

Fields fields_of(const Listing &listing) {
    Fields fields;
    for (const Option &field : read_options(listing.fields)) fields.set(field);
    return fields;
}

}  // namespace

bool Workload::sees(int64_t position, int64_t key) const {
    return (causal == 0 || key <= position) &&
           (key >= first_in_window(*this, position) || key < first_keys) &&
           (chunk == 0 || key / chunk == position / chunk);
}

int64_t Workload::visible_keys(int64_t request) const {
    const int64_t keys = kv_lens[request], tokens = q_lens[request];
    const int64_t seen = std::min(keys, keys - first_in_window(*this, keys - tokens) + first_keys);
    return listed > 0 ? std::min(seen, tokens * listed) : seen;
}

int64_t Workload::cache_bytes() const {
    int64_t keys = 0;
    for (int64_t request = 0; request < batch(); request++) keys += visible_keys(request);
    const auto bytes_of = [&](const Stored &side, int64_t channels, bool has_scale) {
        return side.bytes_of(channels) + (has_scale && side.is_quantized() && scales == kTokenScales ? 4 : 0);
    };
    return keys * kv_heads *
           (bytes_of(k_stored, latent_dim(), true) +
            bytes_of(v_stored, values_lie_in_keys() ? rope_dim : value_dim, !values_lie_in_keys()));
}

double Workload::flops() const {
    double pairs = 0;
    for (int64_t request = 0; request < batch(); request++) {
        const int64_t keys = kv_lens[request];
        for (int64_t position = keys - q_lens[request]; position < keys; position++) {
            const int64_t first = std::max<int64_t>(first_in_window(*this, position) - first_keys, 0);
            const int64_t last = chunk > 0 ? std::min(position / chunk * chunk + chunk, keys) : keys;
            // Half of the diagonal counts, which gives the customary S^2 / 2 for causal prefill.
            const double end = causal != 0 ? static_cast<double>(position) + 0.5 : static_cast<double>(last);
            pairs += std::clamp(end - static_cast<double>(first), 0.0,
                                static_cast<double>(listed > 0 ? listed : keys));
        }
    }
    return 2 * pairs * static_cast<double>(heads * (key_dim + value_dim));
}

std::vector<Workload> parse_workloads(const std::string &specification) {
    Words words = split(specification, " ,");
    Listing start{"custom", "", {}};
    if (!words.empty() && words.front().find('=') == std::string::npos) {
        start = find_listing(words.front());
        words.erase(words.begin());
        if (!words.empty()) start = {start.code + "+", "", start.fields};  // the title may no longer be true
    }
    std::vector<Fields> variants{fields_of(start)};
    for (const Option &field : read_options(words)) {
        std::vector<Fields> product;
        for (Fields &variant : variants) {
            for (const std::string &value : field.parts(':')) {
                variant.set({field.name, value});
                product.push_back(variant);
            }
        }
        variants = std::move(product);
    }
    std::vector<Workload> workloads;
    workloads.reserve(variants.size());
    for (const Fields &variant : variants) workloads.push_back(interpret(start, variant));
    return workloads;
}

std::vector<Workload> listed_workloads(const std::string &list) {
    std::vector<Workload> workloads;
    for (const Listing &listing : read_listings(list))
        workloads.push_back(interpret(listing, fields_of(listing)));
    return workloads;
}

}  // namespace halation::benchmarks
