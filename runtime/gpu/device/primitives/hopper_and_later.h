// The instructions that came with Hopper, and that Blackwell has too.
#pragma once

namespace halation::tile {

// ---- Barriers and fences ----

// Arrives, and makes the phase wait for this many more bytes of bulk copies.
TILE_DEVICE void barrier_arrive_expecting(uint32_t barrier, uint32_t bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
                 : "memory");
}
// Orders ordinary accesses to shared memory with those of wgmma and of bulk copies.
TILE_DEVICE void fence_async_proxy() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// The reader's half of that, for writes that a barrier has seen finish. The full fence would also wait
// for this thread's stores to global memory; this one costs no instruction.
TILE_DEVICE void acquire_async_proxy() {
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1208
    asm volatile("fence.proxy.async::generic.acquire.sync_restrict::shared::cluster.cluster;" ::: "memory");
#else
    fence_async_proxy();
#endif
}

// ---- The bulk copy engine ----

// True in one lane of the warp. The assembler knows that, and gives what follows uniform operands directly.
TILE_DEVICE bool is_elected() {
    uint32_t elected = 0;
    asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }" : "=r"(elected));
    return elected != 0;
}

// For sm_120 the assembler makes a call of a copy that may go to another CTA of a cluster. The other form
// needs CUDA 12.8.
#if __CUDA_ARCH__ >= 1000
#define TILE_COPY_BOX "cp.async.bulk.tensor.5d.shared::cta.global.tile.mbarrier::complete_tx::bytes"
#else
#define TILE_COPY_BOX "cp.async.bulk.tensor.5d.shared::cluster.global.tile.mbarrier::complete_tx::bytes"
#endif
// Copies one box of a 5-dimensional tensor map, and counts its bytes on the barrier.
TILE_DEVICE void copy_box(uint32_t to, const void *map, uint32_t barrier, int c0, int c1, int c2, int c3,
                          int c4) {
    asm volatile(TILE_COPY_BOX " [%0], [%1, {%3, %4, %5, %6, %7}], [%2];" ::"r"(to), "l"(map), "r"(barrier),
                 "r"(c0), "r"(c1), "r"(c2), "r"(c3), "r"(c4)
                 : "memory");
}
// The same under a cache policy.
TILE_DEVICE void copy_box(uint32_t to, const void *map, uint32_t barrier, int c0, int c1, int c2, int c3,
                          int c4, uint64_t policy) {
    asm volatile(TILE_COPY_BOX ".L2::cache_hint [%0], [%1, {%3, %4, %5, %6, %7}], [%2], %8;" ::"r"(to),
                 "l"(map), "r"(barrier), "r"(c0), "r"(c1), "r"(c2), "r"(c3), "r"(c4), "l"(policy)
                 : "memory");
}
#undef TILE_COPY_BOX
TILE_DEVICE void prefetch_map(const void *map) { asm volatile("prefetch.tensormap [%0];" ::"l"(map)); }

// Brings a line into the L2 cache. The address need not be valid.
TILE_DEVICE void prefetch_line(const void *address) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

// ---- Matrices in shared memory ----

// The reverse of load_matrices<false>.
TILE_DEVICE void store_matrices(uint32_t address, const Vector<uint32_t, 4> &words) {
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(address),
                 "r"(words.at[0]), "r"(words.at[1]), "r"(words.at[2]), "r"(words.at[3])
                 : "memory");
}

// ---- Arithmetic ----

// Two bytes of a word, in e4m3fn, as a pair of 16-bit floats: those of a half, or every other one. The first
// argument only names the type.
TILE_DEVICE uint32_t from_e4m3(f16, uint32_t word, int low, int high) {
    // The instruction takes either half of a register, so both pairs of a word share one permutation.
    const bool are_neighbours = high == low + 1;
    uint16_t halves[2];
    asm("mov.b32 {%0, %1}, %2;"
        : "=h"(halves[0]), "=h"(halves[1])
        : "r"(are_neighbours ? word : __byte_perm(word, 0, 0x3120)));
    asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(word) : "h"(halves[are_neighbours ? low / 2 : low]));
    return word;
}
// The way to bf16 is through f16 and f32. Calls for the same word share its two conversions to f16.
TILE_DEVICE uint32_t from_e4m3(bf16, uint32_t word, int low, int high) {
    const auto widened = [&](int byte) {
        const uint32_t pair = from_e4m3(f16{}, word, byte / 2 * 2, byte / 2 * 2 + 1);
        return __float_as_uint(to_float(f16{uint16_t(pair >> byte % 2 * 16)}));
    };
    return __byte_perm(widened(low), widened(high), 0x7632);
}

// ---- Warpgroups ----

template <int Registers>
TILE_DEVICE void grow_registers() {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Registers));
}
template <int Registers>
TILE_DEVICE void shrink_registers() {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Registers));
}

// Keeps the compiler from moving a register's reads and writes across this place, such as a wgmma's start or
// end.
TILE_DEVICE void pin(float &x) { asm volatile("" : "+f"(x)::"memory"); }
TILE_DEVICE void pin(uint32_t &x) { asm volatile("" : "+r"(x)::"memory"); }

}  // namespace halation::tile
