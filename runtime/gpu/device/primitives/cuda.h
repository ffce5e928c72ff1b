// NVIDIA's instructions, from sm_80 on. Shared memory is addressed by 32-bit numbers.
#pragma once

#define TILE_DEVICE __device__ __forceinline__
#define TILE_UNROLL _Pragma("unroll")
#define TILE_UNROLL_BY(n) _Pragma(TILE_STRING(unroll n))
#define TILE_STRING(text) #text
// Opens the definition of an entry point, whose one parameter is named `arguments`.
#define TILE_KERNEL(name, Arguments, threads, resident_ctas)                   \
    extern "C" __global__ __launch_bounds__(threads, resident_ctas) void name( \
        const __grid_constant__ Arguments arguments)

namespace halation::tile {

constexpr int kWarpSize = 32;
constexpr int kBankBytes = 128;  // all the banks of shared memory, side by side

// ---- Threads ----

TILE_DEVICE int thread_index() { return threadIdx.x; }
TILE_DEVICE int cta_index() { return blockIdx.x; }
TILE_DEVICE int cta_count() { return gridDim.x; }

// All the lanes of a warp take part in these.
TILE_DEVICE uint32_t shuffle(uint32_t x, int lane) { return __shfl_sync(~0U, x, lane); }
TILE_DEVICE uint32_t shuffle_xor(uint32_t x, int mask) { return __shfl_xor_sync(~0U, x, mask); }
TILE_DEVICE uint64_t lanes_where(bool condition) { return __ballot_sync(~0U, condition); }
// `x`, but `value` in one lane. The compiler would turn a chain of plain selects into a table on the stack.
TILE_DEVICE uint32_t write_lane(uint32_t x, int lane, uint32_t value) {
    asm("{ .reg .pred p; setp.eq.s32 p, %1, %2; selp.b32 %0, %3, %0, p; }"
        : "+r"(x)
        : "r"(thread_index() & (kWarpSize - 1)), "r"(lane), "r"(value));
    return x;
}
// `uniform` tells the compiler that every lane holds the same value. `read_lane` is a shuffle from one
// constant lane, which it knows the same of. Ampere's assembler believes that only of a reduction.
#if __CUDA_ARCH__ < 900
TILE_DEVICE uint32_t uniform(uint32_t x) { return __reduce_or_sync(~0U, x); }
TILE_DEVICE uint32_t read_lane(uint32_t x, int lane) { return uniform(write_lane(0, lane, x)); }
#else
TILE_DEVICE uint32_t uniform(uint32_t x) { return shuffle(x, 0); }
TILE_DEVICE uint32_t read_lane(uint32_t x, int lane) { return shuffle(x, lane); }
#endif
// The same for a struct, where a chip has registers that its lanes share.
template <class T>
TILE_DEVICE T in_scalar_registers(T value) {
    return value;
}
// Orders shared and global accesses among the lanes. Shuffles and ballots do not.
TILE_DEVICE void sync_warp() { __syncwarp(); }
TILE_DEVICE void sync_cta() { __syncthreads(); }
// Barriers 1 to 15, for `threads` threads in whole warps.
TILE_DEVICE void sync_named(int id, int threads) {
    asm volatile("bar.sync %0, %1;" ::"r"(id), "r"(threads) : "memory");
}
TILE_DEVICE void arrive_named(int id, int threads) {
    asm volatile("bar.arrive %0, %1;" ::"r"(id), "r"(threads) : "memory");
}

// A zero that no compiler can see. Grids have one dimension.
TILE_DEVICE uint32_t hidden_zero() { return gridDim.y - 1; }

// ---- Memory ----

TILE_DEVICE uint32_t shared_base() {
    extern __shared__ __align__(1024) unsigned char dynamic_shared[];
    return uint32_t(__cvta_generic_to_shared(dynamic_shared));
}
// The compiler would move a struct of ours a member at a time, so accesses go through its own types.
template <int Bytes>
struct Access;
template <>
struct Access<1> {
    using Type = uint8_t;
};
template <>
struct Access<2> {
    using Type = uint16_t;
};
template <>
struct Access<4> {
    using Type = uint32_t;
};
template <>
struct Access<8> {
    using Type = uint2;
};
template <>
struct Access<16> {
    using Type = uint4;
};

template <class T>
TILE_DEVICE T load_generic(const void *address) {
    const auto bits = *static_cast<const typename Access<sizeof(T)>::Type *>(address);
    T value;
    __builtin_memcpy(&value, &bits, sizeof value);
    return value;
}
template <class T>
TILE_DEVICE T load_shared(uint32_t address) {
    return load_generic<T>(__cvta_shared_to_generic(address));
}
template <class T>
TILE_DEVICE T load_global(const void *address) {
    __builtin_assume(__isGlobal(address));
    return load_generic<T>(address);
}
template <class T>
TILE_DEVICE void store_shared(uint32_t address, T value) {
    typename Access<sizeof(T)>::Type bits;
    __builtin_memcpy(&bits, &value, sizeof bits);
    *static_cast<decltype(bits) *>(__cvta_shared_to_generic(address)) = bits;
}
template <class T>
TILE_DEVICE void store_global(void *address, T value) {
    typename Access<sizeof(T)>::Type bits;
    __builtin_memcpy(&bits, &value, sizeof bits);
    __stwb(static_cast<decltype(bits) *>(address), bits);
}

// Adds 1 to a word of shared memory, atomically.
TILE_DEVICE void count_shared(uint32_t address) {
    atomicAdd(static_cast<uint32_t *>(__cvta_shared_to_generic(address)), 1U);
}

// Starts a copy of 4 or 16 aligned bytes. If not `present` it writes zeros and reads nothing.
template <int Bytes>
TILE_DEVICE void copy_async(uint32_t to, const void *from, bool present) {
    if constexpr (Bytes == 16)
        asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(to), "l"(from),
                     "r"(present ? 16 : 0)
                     : "memory");
    else
        asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(to), "l"(from), "r"(present ? 4 : 0)
                     : "memory");
}
// The policy for what is streamed: it is the first to leave the L2 cache.
TILE_DEVICE uint64_t evict_first() {
    uint64_t policy;
    asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
    return policy;
}
// The same copy for whole lines, under such a policy.
template <int Bytes>
TILE_DEVICE void copy_async(uint32_t to, const void *from, bool present, uint64_t policy) {
    static_assert(Bytes == 16);
    asm volatile("cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, %2, %3;" ::"r"(to), "l"(from),
                 "r"(present ? 16 : 0), "l"(policy)
                 : "memory");
}
TILE_DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }
// Waits until at most Pending of this thread's committed groups are unfinished.
template <int Pending>
TILE_DEVICE void wait_copies() {
    asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

// ---- Barriers in shared memory: 8 bytes each ----

TILE_DEVICE void barrier_init(uint32_t barrier, int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}
TILE_DEVICE void barrier_arrive(uint32_t barrier) {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}
// Makes the phase wait for this thread's earlier copy_async calls too. It is not an arrival.
TILE_DEVICE void barrier_track_copies(uint32_t barrier) {
    asm volatile("cp.async.mbarrier.arrive.shared::cta.b64 [%0];" ::"r"(barrier) : "memory");
}
// Waits while the barrier's current phase has this parity. A new barrier is in phase 0.
TILE_DEVICE void barrier_wait(uint32_t barrier, uint32_t parity) {
#if __CUDA_ARCH__ >= 900
    asm volatile(
        "{ .reg .pred done;\n"
        "again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
        "@!done bra again; }" ::"r"(barrier),
        "r"(parity)
        : "memory");
#else
    // Ampere's test returns at once, so a warp sleeps between two.
    asm volatile(
        "{ .reg .pred done;\n"
        "again: mbarrier.test_wait.parity.shared::cta.b64 done, [%0], %1;\n"
        "@!done nanosleep.u32 20;\n"
        "@!done bra again; }" ::"r"(barrier),
        "r"(parity)
        : "memory");
#endif
}

// ---- Between CTAs and launches ----

TILE_DEVICE uint64_t atomic_add(uint64_t *word, uint64_t value) {
    // The compiler would pool an atomicAdd over the warp, and wait for its result at once.
    asm volatile("atom.relaxed.gpu.global.add.u64 %0, [%1], %0;" : "+l"(value) : "l"(word) : "memory");
    return value;
}
TILE_DEVICE uint64_t atomic_compare_exchange(uint64_t *word, uint64_t expected, uint64_t value) {
    return atomicCAS(reinterpret_cast<unsigned long long *>(word), expected, value);
}
TILE_DEVICE uint64_t atomic_load(const uint64_t *word) {
    uint64_t value;
    asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];" : "=l"(value) : "l"(word) : "memory");
    return value;
}
TILE_DEVICE void atomic_store(uint64_t *word, uint64_t value) {
    asm volatile("st.relaxed.gpu.global.u64 [%0], %1;" ::"l"(word), "l"(value) : "memory");
}
// Acquires and releases at the scope of the device.
TILE_DEVICE void fence_device() { asm volatile("fence.acq_rel.gpu;" ::: "memory"); }
// Only acquires, so it need not wait for this thread's stores.
TILE_DEVICE void acquire_device() {
#if __CUDA_ARCH__ >= 900 && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1208
    asm volatile("fence.acquire.gpu;" ::: "memory");
#else
    fence_device();
#endif
}
// Between two polls of a word that another CTA will change.
TILE_DEVICE void pause_polling() { __nanosleep(20); }

// With an early start, nothing may touch global memory before this.
TILE_DEVICE void wait_for_earlier_launches() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}
TILE_DEVICE void allow_next_launch() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// ---- Arithmetic ----

TILE_DEVICE float float_minimum(float a, float b) { return fminf(a, b); }
TILE_DEVICE float float_maximum(float a, float b) { return fmaxf(a, b); }
TILE_DEVICE float float_abs(float x) { return fabsf(x); }
TILE_DEVICE float round_even(float x) { return rintf(x); }
TILE_DEVICE double round_even(double x) { return rint(x); }
TILE_DEVICE float square_root(float x) { return __fsqrt_rn(x); }
TILE_DEVICE double square_root(double x) { return __dsqrt_rn(x); }
// A product that is rounded before any addition.
TILE_DEVICE float multiply_unfused(float a, float b) { return __fmul_rn(a, b); }
TILE_DEVICE double multiply_unfused(double a, double b) { return __dmul_rn(a, b); }
TILE_DEVICE float divide_exactly(float a, float b) { return __fdiv_rn(a, b); }
// These three are good to about 2 units in the last place, and flush subnormals.
TILE_DEVICE float fast_exp2(float x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}
TILE_DEVICE float fast_log2(float x) {
    asm("lg2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}
TILE_DEVICE float reciprocal(float x) {
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

TILE_DEVICE float to_float(bf16 x) { return __uint_as_float(uint32_t{x.bits} << 16); }
TILE_DEVICE float to_float(f16 x) {
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
    return wide;
}
// The first argument of these only names the type.
TILE_DEVICE uint32_t round_pair(bf16, float low, float high) {
    uint32_t pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}
TILE_DEVICE uint32_t round_pair(f16, float low, float high) {
    uint32_t pair;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}
// Keeps subnormals.
TILE_DEVICE uint32_t multiply_pairs(bf16, uint32_t a, uint32_t b) {
    asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(0x80008000));
    return a;
}
TILE_DEVICE uint32_t multiply_pairs(f16, uint32_t a, uint32_t b) {
    asm("mul.rn.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    return a;
}
// x << by. The unit that shifts also masks and permutes, while the multiplier has time to spare.
TILE_DEVICE uint32_t shift_by_multiplying(uint32_t x, uint32_t by) {
    uint32_t factor;
    asm("bmsk.clamp.b32 %0, %1, 1;" : "=r"(factor) : "r"(by));  // which hides that it is a power of two
    return x * factor;
}
// Two bytes of a word, each sign-extended to 16 bits.
TILE_DEVICE uint32_t extend_bytes(uint32_t word, int low, int high) {
    asm("prmt.b32 %0, %0, 0, %1;" : "+r"(word) : "r"(0x8080 | low * 0x11 | high * 0x1100));
    return word;
}
// All ones in each half where the two agree. Their halves must be below 256.
TILE_DEVICE uint32_t equal_halves(uint32_t a, uint32_t b) {
    asm("set.eq.u32.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    return a;
}

// ---- Tensor cores ----

// Four 8 x 8 matrices of 16-bit elements. Lane l gives the address of row l % 8 of matrix l / 8.
template <bool Transposed>
TILE_DEVICE void load_matrices(uint32_t (&r)[4], uint32_t address) {
    if constexpr (Transposed)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
                     : "r"(address)
                     : "memory");
    else
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
                     : "r"(address)
                     : "memory");
}

// c += a b. Arrays are [outer][k] for operands and [m][n] for c, flattened: so a[1] and a[2] are in
// the opposite order to PTX's.
#define TILE_MMA(Type, ptx_type)                                                                     \
    TILE_DEVICE void mma_16x8x16(Type, float(&c)[4], const uint32_t(&a)[4], const uint32_t(&b)[2]) { \
        asm("mma.sync.aligned.m16n8k16.row.col.f32." ptx_type "." ptx_type                           \
            ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                   \
            : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                                         \
            : "r"(a[0]), "r"(a[2]), "r"(a[1]), "r"(a[3]), "r"(b[0]), "r"(b[1]));                     \
    }
TILE_MMA(bf16, "bf16")
TILE_MMA(f16, "f16")
#undef TILE_MMA

}  // namespace halation::tile

#if __CUDA_ARCH__ >= 900
#include "runtime/gpu/device/primitives/hopper_and_later.h"
#endif
#if __CUDA_ARCH__ == 900
#include "runtime/gpu/device/primitives/hopper.h"
#endif
