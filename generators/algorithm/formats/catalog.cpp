#include "generators/algorithm/formats/catalog.h"

namespace halation::algorithm {
using namespace Halide;
using internal::Storage;

namespace {

using Choices = std::vector<std::pair<int, CacheFormat>>;

// The format whose number is `which`, or else the last.
CacheFormat one_of(const Expr &which, const Choices &choices) {
    const auto choose = [=](const std::function<Expr(const CacheFormat &)> &part) {
        Expr chosen = part(as_bytes(choices.back().second));
        for (auto choice = choices.rbegin() + 1; choice != choices.rend(); ++choice)
            chosen = guarded(which == choice->first, part(as_bytes(choice->second)), chosen);
        return chosen;
    };
    CacheFormat format;
    format.decode = [=](const Row &bytes, const Expr &channel, const Widening &how) {
        return choose([&](const CacheFormat &one) { return one.decode(bytes, channel, how); });
    };
    format.encode = [=](const Row &channels, const Expr &byte) {
        return choose([&](const CacheFormat &one) { return one.encode(channels, byte); });
    };
    format.largest = choose([](const CacheFormat &one) { return one.largest; });
    return format;
}

}  // namespace

// Two underscores stand for the dot, which Halide keeps for itself.
FormatInputs::FormatInputs(const std::string &field)
    : storage(field + "__storage"),
      scale_type(field + "__scale_type"),
      blocks(field + "__blocks"),
      block_channels(field + "__block_channels"),
      per_block(field + "__per_block"),
      fp8{Param<int>(field + "__fp8_fraction_bits"), Param<int>(field + "__fp8_bias"),
          Param<float>(field + "__fp8_largest"), Param<int>(field + "__fp8_nan_mask"),
          Param<int>(field + "__fp8_nan_code")} {}

const FormatInputs &FormatInputs::of_keys() {
    static const FormatInputs inputs("k_format");
    return inputs;
}

const FormatInputs &FormatInputs::of_values() {
    static const FormatInputs inputs("v_format");
    return inputs;
}

const FormatInputs &FormatInputs::of_source() {
    static const FormatInputs inputs("from_format");
    return inputs;
}

CacheFormat elements_of(Storage storage, const FormatInputs &given) {
    switch (storage) {
        case Storage::bf16:
            return plain_format(BFloat(16));
        case Storage::f16:
            return plain_format(Float(16));
        case Storage::f32:
            return plain_format(Float(32));
        case Storage::fp8:
            return fp8_format(given.fp8, false);
        case Storage::scaled_e4m3:
            return fp8_format(Fp8Kind::e4m3fn(), true);
        case Storage::e2m1:
            return e2m1_format();
        case Storage::q8_0:
            return q8_0_format();
        default:
            return q4_0_format();
    }
}

CacheFormat scale_format_of(int32_t type) {
    if (type == HALATION_F8_E4M3FN) return fp8_format(Fp8Kind::e4m3fn(), true);
    return type == HALATION_F8_E8M0 ? e8m0_format() : plain_format(Float(32));
}

CacheFormat any_scale_format(const FormatInputs &given) {
    Choices choices;
    for (const int32_t type : internal::kBlockScaleTypes) choices.emplace_back(type, scale_format_of(type));
    return one_of(given.scale_type, choices);
}

CacheFormat any_format(const FormatInputs &given, const Row &scale_of) {
    Choices choices;
    for (int n = internal::kStorages; n-- > 0;) {
        const CacheFormat elements = elements_of(Storage{n}, given);
        choices.emplace_back(n, takes_block_scales(Storage{n}) ? in_blocks(elements, scale_of) : elements);
    }
    return one_of(given.storage, choices);
}

CacheFormat any_half_format(const FormatInputs &given) {
    return one_of(given.storage,
                  {{static_cast<int>(Storage::f16), plain_format(Float(16))}, {0, plain_format(BFloat(16))}});
}

}  // namespace halation::algorithm
