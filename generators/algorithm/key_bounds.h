// Solves a condition for the keys that can meet it, so that kernels need not visit the others.
#pragma once
#include <Halide.h>

namespace halation::algorithm {

// The condition holds just where `first <= key && key <= last && rest`. The bounds are Int(32) and free of
// the key, and are undefined where the condition gives none. For `key / 8 == x && f(key)` they are 8 * x and
// 8 * x + 7, and the rest is f(key).
struct KeyBounds {
    Halide::Expr first, last;
    Halide::Expr rest;  // undefined if the bounds say it all
};

// For keys from 0 to kMaxLength.
KeyBounds solve_for_key(const Halide::Expr &condition, const Halide::Var &key);

}  // namespace halation::algorithm
