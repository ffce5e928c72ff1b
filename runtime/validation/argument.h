// One tensor argument, with its name. Checks that pass allocate nothing and build no strings.
#pragma once
#include <array>
#include <cstdint>
#include <initializer_list>
#include <ostream>

#include "halation/halation.h"
#include "runtime/abi/features.h"
#include "runtime/error.h"

namespace halation::internal {

template <class... Parts>
[[noreturn]] void refuse(Parts... parts) {
    fail(HALATION_INVALID_ARGUMENT, parts...);
}

// Some of the halation_dtypes. It prints as "bf16, f16 or f32".
struct Types {
    uint32_t bits;

    constexpr bool has(int32_t type) const { return type >= 0 && type < 32 && (bits >> type & 1U) != 0; }
    constexpr Types operator|(Types other) const { return {bits | other.bits}; }
};
std::ostream &operator<<(std::ostream &stream, Types types);

constexpr Types only(int32_t type) { return {1U << type}; }
constexpr Types kQueryTypes = only(HALATION_BF16) | only(HALATION_F16) | only(HALATION_F32);
constexpr Types kIndexTypes = only(HALATION_I32) | only(HALATION_I64);
constexpr Types kFp8Types = only(HALATION_F8_E4M3FN) | only(HALATION_F8_E4M3FNUZ) | only(HALATION_F8_E5M2);

// Prints as "[2, 3]".
struct Shape {
    const int64_t *extents;
    size_t rank;
};
std::ostream &operator<<(std::ostream &stream, Shape shape);

// The queries about a call read shapes only, so they may be made before anything is allocated.
enum class Pointers { required, optional };

// Planning asks which pointers are null, so this stands for an optional one that is. Never read it.
void *unallocated();

// Tensors whose last dimension is not a run of channels, keys or entries may have any stride there.
enum class LastStride { one, any };

// In place of an axis: the view has a dimension that the tensor lacks.
constexpr int kBroadcast = -1;

class Argument {
public:
    Argument(const char *name, const halation_tensor &tensor, Pointers pointers)
        : name_(name), tensor_(tensor), pointers_(pointers) {}

    const char *name() const { return name_; }
    bool present() const { return tensor_.dtype != HALATION_DTYPE_NONE || tensor_.data != nullptr; }
    int32_t type() const { return tensor_.dtype; }
    int32_t rank() const { return tensor_.rank; }
    Shape shape() const { return {tensor_.shape, static_cast<size_t>(tensor_.rank)}; }
    int32_t operator[](int axis) const { return static_cast<int32_t>(tensor_.shape[axis]); }
    int64_t stride(int axis) const { return tensor_.strides[axis]; }
    bool empty() const;
    bool has_one_element() const;
    void *data() const;

    // Makes the other methods safe to call. `form` describes the shape, such as "[T, Hq, D]".
    void expect(Types types, int least_rank, int most_rank, const char *form,
                LastStride last = LastStride::one) const;
    void expect(Types types, Shape shape, const char *form, LastStride last = LastStride::one) const;
    void expect(Types types, std::initializer_list<int64_t> shape, const char *form,
                LastStride last = LastStride::one) const {
        expect(types, Shape{shape.begin(), shape.size()}, form, last);
    }
    void expect_shape(std::initializer_list<int64_t> shape, const char *form) const {
        expect_shape(Shape{shape.begin(), shape.size()}, form);
    }
    // `what` names the extent, such as "head dimension".
    void expect_extent(int axis, int64_t least, int64_t most, const char *what) const;
    // `reason` completes "NAME is given, but ...".
    void expect_absent(const char *reason) const {
        if (present()) refuse(name_, " is given, but ", reason);
    }
    // No two of its elements may share an address, and it may not start where one of the others does.
    void expect_writable(std::initializer_list<const Argument *> others) const;

    // `axes` gives the tensor's axis for each dimension of the view, innermost first.
    template <int Rank>
    View<Rank> view(const std::array<int, Rank> &axes) const {
        View<Rank> view{data(), {}, {}};
        const bool has_elements = !empty();
        for (int n = 0; n < Rank; n++) {
            view.extent[n] = axes[n] == kBroadcast ? 1 : (*this)[axes[n]];
            if (view.extent[n] > 1 && has_elements)
                view.stride[n] = tensor_.strides[axes[n]];
            else if (n == 0 && axes[0] != kBroadcast)
                view.stride[n] = 1;  // kernels take the innermost stride for granted
        }
        return view;
    }

    // Of an I32 or I64 tensor.
    int32_t words_per_entry() const { return type() == HALATION_I64 ? 2 : 1; }
    Indices indices() const { return {static_cast<const int32_t *>(data()), words_per_entry()}; }

private:
    void expect_shape(Shape wanted, const char *form) const;
    void expect_addressable(LastStride last) const;

    const char *name_;
    const halation_tensor &tensor_;
    Pointers pointers_;
};

// For enums and other small ranges. `allowed` lists the values in words.
inline void expect_option(const char *name, int32_t value, int32_t most, const char *allowed) {
    if (value < 0 || value > most) refuse(name, " is ", value, "; it must be ", allowed);
}

}  // namespace halation::internal
