// A 4-bit cache: 32 channels take 18 bytes. Two hold an f16 step, and each of the others two codes.
#include "generators/algorithm/formats/format.h"
#include "generators/registry.h"

namespace {
using namespace Halide;
using namespace halation::algorithm;

Expr decode(const Row &bytes, const Expr &channel, const Widening &how) {
    const Expr group = channel / 32 * 18;
    const Expr step = reinterpret(Float(16), concat_bits({bytes(group), bytes(group + 1)}));
    const Expr code = bytes(group + 2 + channel % 32 / 2) >> cast<uint8_t>(channel % 2 * 4) & 15;
    return cast(how.to, cast<float>(step) * (cast<float>(code) - 8));
}

Expr encode(const Row &channels, const Expr &byte) {
    const Expr first = byte / 18 * 32, place = byte % 18, pair = first + 2 * max(place - 2, 0);
    Expr largest = 1e-3F;
    for (int n = 0; n < 32; n++) largest = max(largest, abs(channels(first + n)));
    const Expr step = cast(Float(16), strict_float(largest / 7));
    const auto code = [&](const Expr &channel) {
        return cast<uint8_t>(clamp(round(strict_float(channels(channel) / cast<float>(step))), -8, 7) + 8);
    };
    return select(place < 2, cast<uint8_t>(reinterpret<uint16_t>(step) >> cast<uint16_t>(place % 2 * 8)),
                  code(pair) | code(pair + 1) << 4);
}

const halation::Registered<CacheFormat> nibbles("nibbles", {/*channels=*/32, /*words=*/18, decode, encode});

}  // namespace
