#include "runtime/validation/argument.h"

#include <algorithm>
#include <cstdlib>
#include <limits>

namespace halation::internal {
namespace {

// Indexed by halation_dtype.
constexpr std::array<const char *, kTypeCount> kTypeNames{"none",      "bf16",        "f16",     "f32",
                                                          "f8_e4m3fn", "f8_e4m3fnuz", "f8_e5m2", "i32",
                                                          "i64",       "bool",        "u8",      "f8_e8m0"};

// Far more elements than any address space has, and far from overflowing an offset in bytes.
constexpr int64_t kMostSpan = int64_t{1} << 56;

}  // namespace

std::ostream &operator<<(std::ostream &stream, Types types) {
    int left = __builtin_popcount(types.bits);
    for (int32_t type = 0; type < kTypeCount; type++) {
        if (!types.has(type)) continue;
        stream << kTypeNames[type];
        if (--left > 0) stream << (left > 1 ? ", " : " or ");
    }
    return stream;
}

std::ostream &operator<<(std::ostream &stream, Shape shape) {
    stream << '[';
    for (size_t n = 0; n < shape.rank; n++) stream << (n > 0 ? ", " : "") << shape.extents[n];
    return stream << ']';
}

bool Argument::empty() const {
    for (int n = 0; n < rank(); n++)
        if (tensor_.shape[n] == 0) return true;
    return false;
}

bool Argument::has_one_element() const {
    return std::all_of(tensor_.shape, tensor_.shape + rank(), [](int64_t extent) { return extent == 1; });
}

void *unallocated() {
    alignas(256) static char stand_in;
    return &stand_in;
}

void *Argument::data() const {
    return tensor_.data == nullptr && pointers_ == Pointers::optional && present() ? unallocated()
                                                                                   : tensor_.data;
}

void Argument::expect(Types types, int least_rank, int most_rank, const char *form, LastStride last) const {
    if (!present()) refuse(name_, " is missing; it must be ", form, " of type ", types);
    if (type() < 0 || type() >= kTypeCount)
        refuse(name_, " has dtype ", type(), ", which is no halation_dtype; it must be ", types);
    if (!types.has(type())) refuse(name_, " has type ", only(type()), "; it must be ", types);
    if (rank() < 0 || rank() > HALATION_MAX_RANK) refuse(name_, " has rank ", rank(), "; it must be ", form);
    if (rank() < least_rank || rank() > most_rank)
        refuse(name_, " has shape ", shape(), ", of rank ", rank(), "; it must be ", form);
    for (int n = 0; n < rank(); n++)
        if (tensor_.shape[n] < 0 || tensor_.shape[n] > std::numeric_limits<int32_t>::max())
            refuse(name_, " has shape ", shape(), "; each extent must be 0 to 2147483647");
    if (!empty()) expect_addressable(last);
}

void Argument::expect_addressable(LastStride last) const {
    const Shape strides{tensor_.strides, shape().rank};
    if (data() == nullptr) refuse(name_, " has shape ", shape(), ", but its data is NULL");
    if ((reinterpret_cast<intptr_t>(data()) & (element_bytes(type()) - 1)) != 0)
        refuse(name_, " has its data at ", data(), "; ", only(type()), " data must be aligned to ",
               element_bytes(type()), " bytes");
    if (last == LastStride::one && rank() > 0 && (*this)[rank() - 1] > 1 && tensor_.strides[rank() - 1] != 1)
        refuse(name_, " has strides ", strides, "; the last stride must be 1");
    for (int n = 0; n < rank(); n++) {
        int64_t reach = 0;
        if (__builtin_mul_overflow(tensor_.shape[n] - 1, tensor_.strides[n], &reach) || reach > kMostSpan ||
            reach < -kMostSpan)
            refuse(name_, " has shape ", shape(), " and strides ", strides,
                   ", whose offsets overflow; they must stay within 2^56 elements");
    }
}

void Argument::expect(Types types, Shape shape, const char *form, LastStride last) const {
    expect(types, static_cast<int>(shape.rank), static_cast<int>(shape.rank), form, last);
    expect_shape(shape, form);
}

void Argument::expect_shape(Shape wanted, const char *form) const {
    bool same = wanted.rank == shape().rank;
    for (size_t n = 0; same && n < wanted.rank; n++) same = wanted.extents[n] == tensor_.shape[n];
    if (!same) refuse(name_, " has shape ", shape(), "; it must be ", form, ", here ", wanted);
}

void Argument::expect_extent(int axis, int64_t least, int64_t most, const char *what) const {
    if ((*this)[axis] < least || (*this)[axis] > most)
        refuse(name_, " has shape ", shape(), ", so its ", what, " is ", (*this)[axis], "; it must be ",
               least, " to ", most);
}

void Argument::expect_writable(std::initializer_list<const Argument *> others) const {
    if (empty()) return;
    // Each stride must step over all that the smaller strides reach.
    for (int n = 0; n < rank(); n++) {
        if ((*this)[n] == 1) continue;
        const int64_t step = std::abs(tensor_.strides[n]);
        int64_t reach = 0;
        for (int m = 0; m < rank(); m++)
            if (m != n && (*this)[m] > 1 && std::abs(tensor_.strides[m]) <= step)
                reach += (tensor_.shape[m] - 1) * std::abs(tensor_.strides[m]);
        if (reach >= step)
            refuse(name_, " has shape ", shape(), " and strides ", Shape{tensor_.strides, shape().rank},
                   ", so it may overlap itself; a tensor that is written must not");
    }
    for (const Argument *other : others)
        if (tensor_.data != nullptr && other->tensor_.data == tensor_.data && !other->empty())
            refuse(name_, " has the same data as ", other->name_,
                   "; a tensor that is written must not overlap another");
}

}  // namespace halation::internal
