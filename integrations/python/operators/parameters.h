// An operator's parameters are the fields of a struct of the C API, under the same names. One table of them
// gives both the operator's schema and the reading of its arguments.
#pragma once

#include <torch/csrc/stable/library.h>

#include <array>
#include <stdexcept>
#include <string>

#include "call.h"

namespace halation::pytorch {

enum class Kind {
    packed,    // a tensor that is read, and copied first if its last stride is not 1
    in_place,  // one that is read where it lies: a cache, or one that may have any strides
    written,
    integer,
    length,  // an integer that torch.compile may leave symbolic
    real,
    optional_real  // with an integer field that says whether it was given
};

template <class Args>
struct Parameter {
    constexpr Parameter(const char *name, halation_tensor Args::*field, Kind kind = Kind::packed)
        : name(name), kind(kind), tensor(field) {}
    constexpr Parameter(const char *name, int32_t Args::*field, Kind kind = Kind::integer)
        : name(name), kind(kind), integer(field) {}
    constexpr Parameter(const char *name, float Args::*field, int32_t Args::*is_given = nullptr)
        : name(name), kind(is_given ? Kind::optional_real : Kind::real), integer(is_given), real(field) {}

    // As a schema spells it, with the C API's default.
    std::string declaration() const {
        const Args defaults;
        const std::string field = name;
        switch (kind) {
            case Kind::written:
                return "Tensor(" + field + "!)? " + field + "=None";
            case Kind::integer:
                return "int " + field + "=" + std::to_string(defaults.*integer);
            case Kind::length:
                return "SymInt " + field + "=" + std::to_string(defaults.*integer);
            case Kind::real:
                return "float " + field + "=0.0";
            case Kind::optional_real:
                return "float? " + field + "=None";
            default:
                return "Tensor? " + field + "=None";
        }
    }

    void read_number(StableIValue given, Args &args) const {
        using torch::stable::detail::to;
        if (kind == Kind::real) {
            args.*real = static_cast<float>(to<double>(given));
        } else if (kind == Kind::optional_real) {
            const auto value = to<std::optional<double>>(given);
            args.*real = static_cast<float>(value.value_or(0));
            args.*integer = value.has_value();
        } else {
            const auto value = to<int64_t>(given);
            args.*integer = static_cast<int32_t>(value);
            if (args.*integer != value)
                throw std::runtime_error(std::string(name) + " is " + std::to_string(value) +
                                         "; it must fit 32 bits");
        }
    }

    const char *name;
    Kind kind;
    halation_tensor Args::*tensor = nullptr;
    int32_t Args::*integer = nullptr;
    float Args::*real = nullptr;
};

// Such as "(Tensor? outs=None, Tensor(out!)? out=None, int lse_base=0)".
template <class Args>
std::string declare(const Parameter<Args> *begin, const Parameter<Args> *end) {
    std::string list;
    for (const Parameter<Args> *parameter = begin; parameter != end; parameter++)
        list += (list.empty() ? "" : ", ") + parameter->declaration();
    return "(" + list + ")";
}

// The stack holds the first `count` parameters, and the rest keep their defaults.
template <class Args, size_t kMost>
Args read_arguments(const std::array<Parameter<Args>, kMost> &parameters, const StableIValue *stack,
                    size_t count, Call &call) {
    // The stack's tensors are ours to free, so take them all before anything can throw.
    std::array<std::optional<Tensor>, kMost> tensors;
    for (size_t n = 0; n < count; n++)
        if (parameters[n].tensor) tensors[n] = torch::stable::detail::to<std::optional<Tensor>>(stack[n]);

    Args args;
    for (size_t n = 0; n < count; n++) {
        const Parameter<Args> &parameter = parameters[n];
        if (!parameter.tensor)
            parameter.read_number(stack[n], args);
        else if (tensors[n] && parameter.kind == Kind::packed)
            args.*parameter.tensor = call.view_packed(parameter.name, std::move(*tensors[n]));
        else if (tensors[n])
            args.*parameter.tensor = call.view(parameter.name, std::move(*tensors[n]));
    }
    return args;
}

}  // namespace halation::pytorch
