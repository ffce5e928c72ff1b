// ggml's q8_0 and q4_0. A group of 32 channels is an f16 step, and then a code for each. Encoding rounds
// where ggml's reference code does, so that the bytes are the same.
#include "generators/algorithm/spec.h"

namespace halation::algorithm {
using namespace Halide;

namespace {

constexpr int kGroup = 32, kStepBytes = 2;
constexpr int kQ8Bytes = kStepBytes + kGroup, kQ4Bytes = kStepBytes + kGroup / 2;

Expr step_at(const Row &bytes, const Expr &start) {
    const Row of_step = [&](const Expr &byte) { return bytes(start + byte); };
    return as_bytes(plain_format(Float(16))).decode(of_step, 0, {Float(32)});
}

// The largest magnitude in a group, or a NaN if it has one.
Expr reach_of(const Row &channels, const Expr &first) {
    Expr bits = 0;
    for (int n = 0; n < kGroup; n++) bits = max(bits, magnitude_bits(channels(first + n)));
    return reinterpret<float>(bits);
}

// The same with the sign of the first channel that has it. Of zeros it is +0.
Expr extreme_of(const Row &channels, const Expr &first) {
    // A channel's rank is its magnitude, then how early it comes, and last its sign.
    Expr rank = cast<uint64_t>(2 * kGroup);
    for (int n = 0; n < kGroup; n++) {
        const Expr bits = cast<uint64_t>(reinterpret<uint32_t>(channels(first + n)));
        rank = max(rank, bits << 33 | 2 * (kGroup - 1 - n) | bits >> 31);
    }
    return reinterpret<float>(cast<uint32_t>(rank >> 33 | rank << 31));
}

// A channel in steps. ggml multiplies by the reciprocal of the step before that is rounded to f16.
Expr in_steps(const Expr &x, const Expr &step) {
    const Expr reciprocal = strict_float(1 / step);
    return select(magnitude_bits(reciprocal) < kInfinityBits, strict_float(x * reciprocal), 0.F);
}

// Byte `place` of a group, given the code that it would hold past the step.
Expr step_or(const Expr &code, const Expr &step, const Expr &place) {
    const Row only = [&](const Expr & /*channel*/) { return step; };
    return select(place < kStepBytes, as_bytes(plain_format(Float(16))).encode(only, place),
                  cast<uint8_t>(code));
}

Expr decode_q8(const Row &bytes, const Expr &channel, const Widening &how) {
    const Expr start = channel / kGroup * kQ8Bytes;
    return cast(how.to,
                step_at(bytes, start) * f32(cast<int8_t>(bytes(start + kStepBytes + channel % kGroup))));
}

Expr encode_q8(const Row &channels, const Expr &byte) {
    const Expr first = byte / kQ8Bytes * kGroup, place = byte % kQ8Bytes;
    const Expr step = strict_float(reach_of(channels, first) / 127);
    const Expr x = in_steps(channels(first + max(place - kStepBytes, 0)), step);
    // The float below a half makes ties, and only ties, go away from zero.
    return step_or(cast<int>(strict_float(x + select(x < 0, -0.49999997F, 0.49999997F))), step, place);
}

// Byte n holds channel n in its low half, and channel n + 16 in its high half.
Expr decode_q4(const Row &bytes, const Expr &channel, const Widening &how) {
    const Expr start = channel / kGroup * kQ4Bytes, byte = bytes(start + kStepBytes + channel % 16);
    const Expr code = cast<uint32_t>(byte) >> cast<uint32_t>(channel % kGroup / 16 * 4) & 15;
    // Both products are exact. Strictness keeps the second apart, so that a group makes it once.
    const Expr step = step_at(bytes, start);
    return cast(how.to, step * f32(cast<int>(code)) + strict_float(step * -8));
}

Expr encode_q4(const Row &channels, const Expr &byte) {
    const Expr first = byte / kQ4Bytes * kGroup, place = byte % kQ4Bytes,
               low = first + max(place - kStepBytes, 0);
    const Expr step = strict_float(extreme_of(channels, first) / -8);
    const auto code = [&](const Expr &channel) {
        return min(cast<int>(strict_float(in_steps(channels(channel), step) + 8.5F)), 15);
    };
    return step_or(code(low) | code(low + 16) << 4, step, place);
}

}  // namespace

// With compute_scales, steps are at most 1.
CacheFormat q8_0_format() { return {kGroup, kQ8Bytes, decode_q8, encode_q8, 127.F}; }
CacheFormat q4_0_format() { return {kGroup, kQ4Bytes, decode_q4, encode_q4, 8.F}; }

}  // namespace halation::algorithm
