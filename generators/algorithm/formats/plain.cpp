#include "generators/algorithm/formats/format.h"

namespace halation::algorithm {
using Halide::Expr;

CacheFormat plain_format(Halide::Type type) {
    CacheFormat format;
    format.word_type = type;
    format.decode = [](const Row &words, const Expr &channel, const Widening &how) {
        return cast(how.to, words(channel));
    };
    format.encode = [=](const Row &channels, const Expr &word) { return cast(type, channels(word)); };
    return format;
}

CacheFormat as_bytes(const CacheFormat &format) {
    const int size = format.word_type.bytes();
    if (size == 1) return format;
    const Halide::Type bits = Halide::UInt(8 * size);
    CacheFormat bytes{format.channels, format.words * size, nullptr, nullptr};
    bytes.decode = [=](const Row &row, const Expr &channel, const Widening &how) {
        const Row words = [&](const Expr &word) {
            Expr joined = cast(bits, row(word * size));
            for (int n = 1; n < size; n++) joined = joined | cast(bits, row(word * size + n)) << 8 * n;
            return reinterpret(format.word_type, joined);
        };
        return format.decode(words, channel, how);
    };
    bytes.encode = [=](const Row &channels, const Expr &byte) {
        return Halide::cast<uint8_t>(reinterpret(bits, format.encode(channels, byte / size)) >>
                                     cast(bits, byte % size * 8));
    };
    return bytes;
}

}  // namespace halation::algorithm
