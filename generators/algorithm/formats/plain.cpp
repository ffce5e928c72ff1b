#include "generators/algorithm/formats/format.h"

namespace halation::algorithm {
using Halide::Expr;

CacheFormat plain_format(Halide::Type type) {
    CacheFormat format;
    format.word_type = type;
    format.decode = [](const Row &words, const Expr &channel, const Widening &how) {
        return cast(how.to, words(channel));
    };
    format.encode = [](const Row &channels, const Expr &word) { return channels(word); };
    return format;
}

}  // namespace halation::algorithm
