// The device primitives, for the host. primitives.h includes this as TILE_HOST_PRIMITIVES. The build
// defines TILE_SIMULATED as the architecture's name in quotes, and TILE_SIMULATED_<name>. Each
// architecture gets only the instructions that it has.
#pragma once
#include "tests/simulator/instructions.h"

// The tag keeps the linker from merging one architecture's inline functions with another's.
#define TILE_DEVICE __attribute__((abi_tag(TILE_SIMULATED))) inline
#define TILE_UNROLL
#define TILE_UNROLL_BY(n)
// NOLINTBEGIN(bugprone-macro-parentheses): Arguments is a type
#define TILE_KERNEL(name, Arguments, threads, resident_ctas)                           \
    static void name##_body(const Arguments &arguments);                               \
    extern "C" void name##_simulated(const void *arguments) {                          \
        ::halation::simulator::instructions::check_launch(threads, sizeof(Arguments)); \
        name##_body(*static_cast<const Arguments *>(arguments));                       \
    }                                                                                  \
    static void name##_body([[maybe_unused]] const Arguments &arguments)
// NOLINTEND(bugprone-macro-parentheses)

// Inlining these gives each access its own return address, by which bank conflicts are counted.
#define TILE_ACCESS __attribute__((always_inline)) TILE_DEVICE

#if defined(TILE_SIMULATED_sm_90a) || defined(TILE_SIMULATED_sm_100) || defined(TILE_SIMULATED_sm_120)
#define TILE_HOPPER_OR_LATER
#endif

namespace halation::tile {

namespace simulated = simulator::instructions;
using namespace simulated::common;

#if defined(TILE_SIMULATED_gfx90a) || defined(TILE_SIMULATED_gfx942) || defined(TILE_SIMULATED_gfx950)
constexpr int kWarpSize = 64;
#else
constexpr int kWarpSize = 32;
#endif
#if defined(TILE_SIMULATED_gfx950)
constexpr int kBankBytes = 256;
#else
constexpr int kBankBytes = 128;
#endif

constexpr simulated::Element element_of(bf16) { return simulated::Element::bf16; }
constexpr simulated::Element element_of(f16) { return simulated::Element::f16; }
constexpr simulated::Element element_of(e4m3) { return simulated::Element::e4m3; }

TILE_DEVICE uint32_t read_lane(uint32_t x, int lane) { return shuffle(x, lane); }
TILE_DEVICE uint32_t write_lane(uint32_t x, int lane, uint32_t value) {
    return thread_index() % kWarpSize == lane ? value : x;
}
template <class T>
TILE_DEVICE T in_scalar_registers(T value) {
    simulated::check_uniform(&value, sizeof value);
    return value;
}
template <class T>
TILE_ACCESS T load_shared(uint32_t address) {
    T value;
    simulated::read_shared(&value, address, sizeof(T), alignof(T));
    return value;
}
template <class T>
TILE_ACCESS void store_shared(uint32_t address, T value) {
    simulated::write_shared(address, &value, sizeof(T), alignof(T));
}
template <class T>
TILE_DEVICE T load_global(const void *address) {
    T value;
    simulated::read_global(&value, address, sizeof(T), alignof(T));
    return value;
}
template <class T>
TILE_DEVICE void store_global(void *address, T value) {
    simulated::write_global(address, &value, sizeof(T), alignof(T));
}
template <int Bytes>
TILE_ACCESS void copy_async(uint32_t to, const void *from, bool present) {
    static_assert(Bytes == 4 || Bytes == 16);
    simulated::start_copy(to, from, Bytes, present);
}
template <int Bytes>
TILE_ACCESS void copy_async(uint32_t to, const void *from, bool present, uint64_t /*policy*/) {
    copy_async<Bytes>(to, from, present);
}
template <int Pending>
TILE_DEVICE void wait_copies() {
    simulated::finish_copies(Pending);
}

template <class T>
TILE_DEVICE float to_float(T x) {
    return simulated::widen(element_of(x), x.bits);
}
template <class T>
TILE_DEVICE uint32_t round_pair(T type, float low, float high) {
    return simulated::narrow_pair(element_of(type), low, high);
}
template <class T>
TILE_DEVICE uint32_t multiply_pairs(T type, uint32_t a, uint32_t b) {
    return simulated::multiply_halves(element_of(type), a, b);
}

#define TILE_CONVERSION(name, from)                                                                \
    template <class T>                                                                             \
    TILE_DEVICE uint32_t name(T type, uint32_t word, int low, int high) {                          \
        return simulated::widen_pair(simulated::Element::from, element_of(type), word, low, high); \
    }
#if defined(TILE_HOPPER_OR_LATER) || defined(TILE_SIMULATED_gfx950) || defined(TILE_SIMULATED_gfx12)
TILE_CONVERSION(from_e4m3, e4m3)
#endif
#if defined(TILE_SIMULATED_gfx950)
TILE_CONVERSION(from_e2m1, e2m1)
#elif defined(TILE_SIMULATED_gfx942)
TILE_CONVERSION(from_e4m3fnuz, e4m3fnuz)
#endif
#undef TILE_CONVERSION

#define TILE_MATRIX(name, instruction, c_count, words)                           \
    template <class T>                                                           \
    TILE_DEVICE void name(T type, float(&c)[c_count], const uint32_t(&a)[words], \
                          const uint32_t(&b)[words]) {                           \
        simulated::instruction(element_of(type), c, a, b);                       \
    }

#if defined(TILE_SIMULATED_gfx11) || defined(TILE_SIMULATED_gfx1100)
TILE_MATRIX(wmma_16x16x16, wmma_rdna3, 8, 8)
#elif defined(TILE_SIMULATED_gfx12)
TILE_MATRIX(wmma_16x16x16, wmma_rdna4, 8, 4)
#elif defined(TILE_SIMULATED_gfx90a)
TILE_MATRIX(mfma_16x16x16, mfma_m16n16k16, 4, 2)
#elif defined(TILE_SIMULATED_gfx942)
TILE_MATRIX(mfma_16x16x16, mfma_m16n16k16, 4, 2)
TILE_DEVICE void mfma_e4m3(e4m3 /*type*/, float (&c)[4], const uint32_t (&a)[2], const uint32_t (&b)[2]) {
    const uint32_t left[] = {halves_in_fnuz(a[0]), halves_in_fnuz(a[1])},
                   right[] = {halves_in_fnuz(b[0]), halves_in_fnuz(b[1])};
    simulated::mfma_m16n16k32(simulated::Element::e4m3fnuz, c, left, right);
}
#elif defined(TILE_SIMULATED_gfx950)
TILE_MATRIX(mfma_16x16x16, mfma_m16n16k16, 4, 2)
TILE_MATRIX(mfma_16x16x32, mfma_m16n16k32, 4, 4)
TILE_MATRIX(mfma_e4m3, mfma_m16n16k32, 4, 2)
TILE_ACCESS void copy_direct(uint32_t to, const void *from, bool present) {
    simulated::start_direct_copy(to, from, present);
}
TILE_DEVICE void wait_direct_copies() { simulated::finish_direct_copies(); }
TILE_ACCESS Vector<uint32_t, 2> load_transposed(uint32_t address) {
    auto words = load_shared<Vector<uint32_t, 2> >(address);
    simulated::transpose_reads(words.at);
    return words;
}
#else

using namespace simulated::nvidia;

template <bool Transposed>
TILE_DEVICE void load_matrices(uint32_t (&r)[4], uint32_t address) {
    simulated::ldmatrix(r, address, Transposed);
}
template <class T>
TILE_DEVICE void mma_16x8x16(T type, float (&c)[4], const uint32_t (&a)[4], const uint32_t (&b)[2]) {
    const uint32_t listed[] = {a[0], a[2], a[1], a[3]};
    simulated::mma_m16n8k16(element_of(type), c, listed, b);
}

#endif
#undef TILE_MATRIX

#if defined(TILE_HOPPER_OR_LATER)

using namespace simulated::hopper_and_later;

TILE_DEVICE void prefetch_line(const void * /*address*/) {}

// Which lane the card elects is its own choice.
TILE_DEVICE bool is_elected() { return thread_index() % kWarpSize == 5; }

TILE_ACCESS void store_matrices(uint32_t address, const Vector<uint32_t, 4> &words) {
    Vector<uint32_t, 4> row{};
    simulated::gather_matrix_rows(row.at, words.at);
    store_shared(address, row);
}
template <int Registers>
TILE_DEVICE void grow_registers() {
    static_assert(Registers % 8 == 0 && Registers >= 24 && Registers <= 256);
}
template <int Registers>
TILE_DEVICE void shrink_registers() {
    grow_registers<Registers>();
}
TILE_DEVICE void pin(float & /*x*/) {}
TILE_DEVICE void pin(uint32_t & /*x*/) {}

#endif
#if defined(TILE_SIMULATED_sm_90a)

using namespace simulated::hopper;

template <int Pending>
TILE_DEVICE void wgmma_wait() {
    simulated::finish_wgmmas(Pending);
}
template <class T, int N, bool TransposedB>
TILE_DEVICE void wgmma(float (*c)[N / 4], uint64_t a, uint64_t b, bool accumulate) {
    simulated::Wgmma operands{element_of(T{}), N, TransposedB, accumulate, c[0], nullptr, a, b};
    simulated::start_wgmma(operands);
}
template <class T, int N, bool TransposedB>
TILE_DEVICE void wgmma(float (*c)[N / 4], const uint32_t (&a)[4], uint64_t b, bool accumulate) {
    const uint32_t listed[] = {a[0], a[2], a[1], a[3]};
    simulated::Wgmma operands{element_of(T{}), N, TransposedB, accumulate, c[0], listed, 0, b};
    simulated::start_wgmma(operands);
}

#endif

}  // namespace halation::tile
