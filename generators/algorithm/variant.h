// A variant of attention: a mask or a change to the logits, with tensors of its own.
#pragma once
#include <Halide.h>

#include <functional>
#include <vector>

namespace halation::algorithm {

// One (query, key) pair.
struct Site {
    Halide::Expr request, head;
    Halide::Expr token;     // the query's number within its request
    Halide::Expr position;  // the query's place among the keys
    Halide::Expr key;
    std::vector<Halide::ImageParam> tensors;

    // An element of one of the variant's tensors, innermost index first. Indices are clamped to its shape.
    Halide::Expr read(size_t tensor, std::vector<Halide::Expr> indices) const {
        const Halide::ImageParam &source = tensors.at(tensor);
        for (size_t n = 0; n < indices.size(); n++)
            indices[n] = Halide::clamp(indices[n], 0, source.dim(static_cast<int>(n)).extent() - 1);
        indices.resize(source.dimensions(), 0);
        return source(indices);
    }
};

struct Variant {
    std::vector<Halide::Type> tensor_types;
    // Either may be empty. They apply after the built-in options.
    std::function<Halide::Expr(const Site &)> visible;
    std::function<Halide::Expr(const Halide::Expr &logit, const Site &)> logit;
};

}  // namespace halation::algorithm
