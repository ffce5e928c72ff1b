// Whether our declaration of a vendor's function is called exactly as the vendor's own is.
#pragma once
#include <type_traits>

namespace halation::tests {

// What travels in a general register. A device address is an integer in CUDA and a pointer in HIP.
template <class T>
constexpr bool kIsWord = std::is_integral_v<T> || std::is_enum_v<T> || std::is_pointer_v<T>;

// Our handles and opaque structs are void *, and our enums are int.
template <class Ours, class Theirs>
constexpr bool same_abi() {
    if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>) {
        using Pointee = std::remove_pointer_t<Ours>;
        if constexpr (std::is_void_v<Pointee>)
            return true;
        else
            return same_abi<Pointee, std::remove_pointer_t<Theirs>>();
    } else {
        return sizeof(Ours) == sizeof(Theirs) && kIsWord<Ours> == kIsWord<Theirs> &&
               std::is_class_v<Ours> == std::is_class_v<Theirs>;
    }
}

template <class OurResult, class... Ours, class TheirResult, class... Theirs>
constexpr bool same_call(OurResult (* /*ours*/)(Ours...), TheirResult (* /*theirs*/)(Theirs...)) {
    if constexpr (sizeof...(Ours) == sizeof...(Theirs))
        return same_abi<OurResult, TheirResult>() && (same_abi<Ours, Theirs>() && ...);
    else
        return false;
}

// Expanding the symbol shows whether the header redirects it to a newer version.
#define EXPANDED_SYMBOL(symbol) #symbol
#define EXPECT_SAME_FUNCTION(name, symbol, Type)                                                        \
    EXPECT_TRUE(halation::tests::same_call(Pointer<Type>{}, static_cast<decltype(&(symbol))>(nullptr))) \
        << #symbol;                                                                                     \
    EXPECT_STREQ(#symbol, EXPANDED_SYMBOL(symbol));

}  // namespace halation::tests
