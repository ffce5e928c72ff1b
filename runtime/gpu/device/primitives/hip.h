// AMD's instructions, through clang's builtins alone, so that no ROCm header is needed.
// cuda.h says what each primitive promises.
#pragma once

#define TILE_DEVICE __attribute__((device, always_inline)) inline
#define TILE_UNROLL _Pragma("unroll")
#define TILE_UNROLL_BY(n) _Pragma(TILE_STRING(unroll n))
#define TILE_STRING(text) #text
#define TILE_KERNEL(name, Arguments, threads, resident_ctas)                                              \
    extern "C"                                                                                            \
        __attribute__((global, amdgpu_flat_work_group_size(threads, threads),                             \
                       amdgpu_waves_per_eu(halation::tile::waves_per_simd(threads, resident_ctas)))) void \
        name(const Arguments arguments)

namespace halation::tile {

#if defined(__GFX11__) || defined(__GFX12__)
#define TILE_RDNA
#endif

#if defined(TILE_RDNA)
constexpr int kWarpSize = 32;
#else
constexpr int kWarpSize = 64;
#endif
#if defined(__gfx950__)
constexpr int kBankBytes = 256;
#else
constexpr int kBankBytes = 128;
#endif

// A processor (a compute unit, or on RDNA a pair of them) has four SIMDs.
constexpr int waves_per_simd(int threads, int resident_ctas) {
    return (threads / kWarpSize * resident_ctas + 3) / 4;
}

// ---- Threads ----

// Hiding the value keeps the compiler from computing every address that depends on it at the kernel's start,
// and holding them all in registers until its end.
TILE_DEVICE int thread_index() {
    uint32_t index = __builtin_amdgcn_workitem_id_x();
    asm volatile("" : "+v"(index));
    __builtin_assume(index < 1024);
    return int(index);
}
TILE_DEVICE int cta_index() { return int(__builtin_amdgcn_workgroup_id_x()); }
TILE_DEVICE int cta_count() {
    return int(__builtin_amdgcn_grid_size_x() / __builtin_amdgcn_workgroup_size_x());
}

TILE_DEVICE uint32_t shuffle(uint32_t x, int lane) {
    if (__builtin_constant_p(lane)) return uint32_t(__builtin_amdgcn_readlane(int(x), lane % kWarpSize));
    return uint32_t(__builtin_amdgcn_ds_bpermute(lane * 4, int(x)));
}
TILE_DEVICE uint32_t shuffle_xor(uint32_t x, int mask) {
#if defined(TILE_RDNA)
    if (__builtin_constant_p(mask) && mask == 16)
        return __builtin_amdgcn_permlanex16(x, x, 0x76543210, 0xFEDCBA98, false, false);
#endif
    return shuffle(x, int(__builtin_amdgcn_workitem_id_x() % kWarpSize) ^ mask);
}
TILE_DEVICE uint64_t lanes_where(bool condition) {
#if __clang_major__ < 16
    constexpr int kNotEqual = 33;
    return __builtin_amdgcn_uicmp(condition, 0, kNotEqual);
#elif defined(TILE_RDNA)
    return __builtin_amdgcn_ballot_w32(condition);
#else
    return __builtin_amdgcn_ballot_w64(condition);
#endif
}
TILE_DEVICE uint32_t write_lane(uint32_t x, int lane, uint32_t value) {
    uint32_t word = thread_index() % kWarpSize == lane ? value : x;
    asm("" : "+v"(word));
    return word;
}
TILE_DEVICE uint32_t read_lane(uint32_t x, int lane) { return shuffle(x, lane); }
TILE_DEVICE uint32_t uniform(uint32_t x) { return uint32_t(__builtin_amdgcn_readfirstlane(int(x))); }
template <class T>
TILE_DEVICE T in_scalar_registers(T value) {
    uint32_t words[sizeof(T) / 4];
    __builtin_memcpy(words, &value, sizeof value);
    for (uint32_t &word : words) word = uniform(word);
    __builtin_memcpy(&value, words, sizeof value);
    return value;
}
TILE_DEVICE void sync_warp() {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
    __builtin_amdgcn_wave_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}
TILE_DEVICE void sync_cta() {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

// ---- Memory ----

extern __attribute__((shared, aligned(1024))) unsigned char dynamic_shared[];

template <class T, int Count>
using Native = T __attribute__((ext_vector_type(Count)));
// The compiler would take a struct of ours apart, so accesses go through its own types.
template <class T, bool InWords = sizeof(T) >= 4>
struct Access {
    using Type = Native<uint32_t, sizeof(T) / 4>;
};
template <class T>
struct Access<T, false> {
    using Type = T;
};
template <class T>
using Bits = typename Access<T>::Type;

TILE_DEVICE uint32_t shared_base() { return 0; }
template <class T>
TILE_DEVICE T load_shared(uint32_t address) {
    return __builtin_bit_cast(T, *reinterpret_cast<const Bits<T> *>(dynamic_shared + address));
}
template <class T>
TILE_DEVICE void store_shared(uint32_t address, T value) {
    *reinterpret_cast<Bits<T> *>(dynamic_shared + address) = __builtin_bit_cast(Bits<T>, value);
}
TILE_DEVICE void count_shared(uint32_t address) {
    constexpr int kWorkgroupScope = 3;
    // Of a cast, the compiler would not believe that it is aligned.
    auto *word = reinterpret_cast<uint32_t *>(dynamic_shared + address);
    __hip_atomic_fetch_add(word, 1U, __ATOMIC_RELAXED, kWorkgroupScope);
}
// Naming the address space keeps a pointer that came through a shuffle from becoming a flat access.
template <class T>
TILE_DEVICE T load_global(const void *address) {
    return __builtin_bit_cast(
        T, *(const Bits<T> *)(const __attribute__((address_space(1))) Bits<T> *)uint64_t(address));
}
template <class T>
TILE_DEVICE void store_global(void *address, T value) {
    *(Bits<T> *)(__attribute__((address_space(1))) Bits<T> *)uint64_t(address) =
        __builtin_bit_cast(Bits<T>, value);
}

// No lane can start a copy of its own, so this is done at once. An absent piece is read from
// here rather than skipped, because after a branch each load would be waited for before the next began.
static __attribute__((device)) const Vector<uint32_t, 4> kAbsentPiece{};
template <int Bytes>
TILE_DEVICE void copy_async(uint32_t to, const void *from, bool present) {
    using Piece = Vector<uint32_t, Bytes / 4>;
    store_shared(to, load_global<Piece>(present ? from : &kAbsentPiece));
}
TILE_DEVICE void commit_copies() {}
template <int Pending>
TILE_DEVICE void wait_copies() {}

#if defined(__gfx950__)
// Starts a copy of 16 bytes in every lane, straight to LDS. Each lane's `to` must follow the one before.
// With the builtin, the compiler would wait for it at the next read of any tile.
TILE_DEVICE void copy_direct(uint32_t to, const void *from, bool present) {
    asm volatile("s_mov_b32 m0, %0\n s_nop 0\n global_load_lds_dwordx4 %1, off" ::"s"(uniform(to)),
                 "v"(present ? from : &kAbsentPiece)
                 : "memory", "m0");
}
// Waits for all of those, and for the reads of LDS that the next would overwrite.
TILE_DEVICE void wait_direct_copies() { asm volatile("s_waitcnt vmcnt(0) lgkmcnt(0)" ::: "memory"); }

// Each 16 lanes read 4 rows of 16 elements of 16 bits, and each gets a column. Lane l gives the address of
// row l % 16 / 4, from column l % 4 * 4 on.
TILE_DEVICE Vector<uint32_t, 2> load_transposed(uint32_t address) {
    using Column = __attribute__((address_space(3))) Native<int16_t, 4>;
    return __builtin_bit_cast(Vector<uint32_t, 2>,
                              __builtin_amdgcn_ds_read_tr16_b64_v4i16((Column *)(dynamic_shared + address)));
}
#endif

// ---- Between CTAs and launches ----

constexpr int kAgentScope = 4;  // __HIP_MEMORY_SCOPE_AGENT

TILE_DEVICE uint64_t atomic_add(uint64_t *word, uint64_t value) {
    return __hip_atomic_fetch_add(word, value, __ATOMIC_RELAXED, kAgentScope);
}
TILE_DEVICE uint64_t atomic_compare_exchange(uint64_t *word, uint64_t expected, uint64_t value) {
    __hip_atomic_compare_exchange_strong(word, &expected, value, __ATOMIC_RELAXED, __ATOMIC_RELAXED,
                                         kAgentScope);
    return expected;
}
TILE_DEVICE uint64_t atomic_load(const uint64_t *word) {
    return __hip_atomic_load(word, __ATOMIC_RELAXED, kAgentScope);
}
TILE_DEVICE void atomic_store(uint64_t *word, uint64_t value) {
    __hip_atomic_store(word, value, __ATOMIC_RELAXED, kAgentScope);
}
TILE_DEVICE void fence_device() { __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "agent"); }
TILE_DEVICE void pause_polling() { __builtin_amdgcn_s_sleep(1); }
TILE_DEVICE void acquire_device() { __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "agent"); }
TILE_DEVICE void wait_for_earlier_launches() {}
TILE_DEVICE void allow_next_launch() {}

// ---- Arithmetic ----

TILE_DEVICE uint32_t shift_by_multiplying(uint32_t x, uint32_t by) { return x << by; }
TILE_DEVICE float float_minimum(float a, float b) { return __builtin_fminf(a, b); }
TILE_DEVICE float float_maximum(float a, float b) { return __builtin_fmaxf(a, b); }
TILE_DEVICE float float_abs(float x) { return __builtin_fabsf(x); }
TILE_DEVICE float round_even(float x) { return __builtin_rintf(x); }
TILE_DEVICE double round_even(double x) { return __builtin_rint(x); }
TILE_DEVICE float square_root(float x) { return __builtin_sqrtf(x); }
TILE_DEVICE double square_root(double x) { return __builtin_sqrt(x); }
template <class T>
TILE_DEVICE T multiply_unfused(T a, T b) {
#pragma clang fp contract(off)
    return a * b;
}
TILE_DEVICE float divide_exactly(float a, float b) { return a / b; }
#if __has_builtin(__builtin_amdgcn_exp2f)
TILE_DEVICE float fast_exp2(float x) { return __builtin_amdgcn_exp2f(x); }
TILE_DEVICE float fast_log2(float x) { return __builtin_amdgcn_logf(x); }
#else
TILE_DEVICE float fast_exp2(float x) { return __builtin_exp2f(x); }
TILE_DEVICE float fast_log2(float x) { return __builtin_log2f(x); }
#endif
TILE_DEVICE float reciprocal(float x) { return __builtin_amdgcn_rcpf(x); }

TILE_DEVICE float to_float(bf16 x) { return __builtin_bit_cast(float, uint32_t{x.bits} << 16); }
TILE_DEVICE float to_float(f16 x) { return __builtin_bit_cast(_Float16, x.bits); }
TILE_DEVICE uint32_t round_pair(bf16, float low, float high) {
#if defined(__gfx950__)
    return __builtin_bit_cast(uint32_t,
                              __builtin_convertvector((Native<float, 2>{low, high}), Native<__bf16, 2>));
#else
    const auto rounded = [](float x) {
        const auto bits = __builtin_bit_cast(uint32_t, x);
        return x != x ? 0x7FC00000 : bits + 0x7FFF + (bits >> 16 & 1);
    };
    return __builtin_amdgcn_perm(rounded(high), rounded(low), 0x07060302);
#endif
}
TILE_DEVICE uint32_t round_pair(f16, float low, float high) {
    return __builtin_bit_cast(uint32_t, Native<_Float16, 2>{_Float16(low), _Float16(high)});
}
TILE_DEVICE uint32_t multiply_pairs(bf16, uint32_t a, uint32_t b) {
    const auto half = [](uint32_t pair, int which) { return to_float(bf16{uint16_t(pair >> 16 * which)}); };
    const float low = half(a, 0) * half(b, 0), high = half(a, 1) * half(b, 1);
    // Rounding takes ten instructions, and a factor that the compiler knows to be a power of two needs none.
    const bool is_exact = (b & 0x007F007F) == 0;
    if (__builtin_constant_p(is_exact) && is_exact)
        return __builtin_amdgcn_perm(__builtin_bit_cast(uint32_t, high), __builtin_bit_cast(uint32_t, low),
                                     0x07060302);
    return round_pair(bf16{}, low, high);
}
TILE_DEVICE uint32_t multiply_pairs(f16, uint32_t a, uint32_t b) {
    using Pair = Native<_Float16, 2>;
    return __builtin_bit_cast(uint32_t, __builtin_bit_cast(Pair, a) * __builtin_bit_cast(Pair, b));
}
TILE_DEVICE uint32_t extend_bytes(uint32_t word, int low, int high) {
    const uint32_t on_top =
        low == 0 && high == 2 ? word << 8 : __builtin_amdgcn_perm(0, word, high << 24 | low << 8);
    return __builtin_bit_cast(uint32_t, __builtin_bit_cast(Native<int16_t, 2>, on_top) >> 8);
}
TILE_DEVICE uint32_t equal_halves(uint32_t a, uint32_t b) {
    using Pair = Native<int16_t, 2>;
    return __builtin_bit_cast(uint32_t, (__builtin_bit_cast(Pair, a ^ b) - Pair{1, 1}) >> 15);
}

// ---- Matrix cores: c += a b, with operands in packed pairs and in the hardware's order ----

#define TILE_MATRIX(name, Type, Element, builtin, c_count, words, ...)                                      \
    TILE_DEVICE void name(Type, float(&c)[c_count], const uint32_t(&a)[words], const uint32_t(&b)[words]) { \
        Native<float, c_count> sum;                                                                         \
        Native<uint32_t, words> left, right;                                                                \
        for (int n = 0; n < (c_count); n++) sum[n] = c[n];                                                  \
        for (int n = 0; n < (words); n++) left[n] = a[n], right[n] = b[n];                                  \
        using Operand = Native<Element, 2 * (words)>;                                                       \
        sum = builtin(__builtin_bit_cast(Operand, left), __builtin_bit_cast(Operand, right), __VA_ARGS__);  \
        for (int n = 0; n < (c_count); n++) c[n] = sum[n];                                                  \
    }

#if defined(__GFX11__)
TILE_MATRIX(wmma_16x16x16, bf16, int16_t, __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32, 8, 8, sum)
TILE_MATRIX(wmma_16x16x16, f16, _Float16, __builtin_amdgcn_wmma_f32_16x16x16_f16_w32, 8, 8, sum)
#elif defined(__GFX12__)
TILE_MATRIX(wmma_16x16x16, bf16, int16_t, __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12, 8, 4, sum)
TILE_MATRIX(wmma_16x16x16, f16, _Float16, __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12, 8, 4, sum)
#else
TILE_MATRIX(mfma_16x16x16, bf16, int16_t, __builtin_amdgcn_mfma_f32_16x16x16bf16_1k, 4, 2, sum, 0, 0, 0)
TILE_MATRIX(mfma_16x16x16, f16, _Float16, __builtin_amdgcn_mfma_f32_16x16x16f16, 4, 2, sum, 0, 0, 0)
#endif
#if defined(__gfx950__)
TILE_MATRIX(mfma_16x16x32, bf16, __bf16, __builtin_amdgcn_mfma_f32_16x16x32_bf16, 4, 4, sum, 0, 0, 0)
TILE_MATRIX(mfma_16x16x32, f16, _Float16, __builtin_amdgcn_mfma_f32_16x16x32_f16, 4, 4, sum, 0, 0, 0)
#endif
#undef TILE_MATRIX

}  // namespace halation::tile

#if defined(__gfx942__) || defined(__gfx950__) || defined(__GFX12__)
#include "runtime/gpu/device/primitives/amdgpu_fp8.h"
#endif
