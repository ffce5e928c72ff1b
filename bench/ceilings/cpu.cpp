#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <thread>
#include <vector>

#include "bench/ceilings/ceilings.h"

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

namespace halation::ceilings {
namespace {

// The times, shortest first, of several rounds in which every thread runs `work` at once.
std::vector<double> time_rounds(int threads, const std::function<void(int)> &work) {
    using Clock = std::chrono::steady_clock;
    constexpr int kRounds = 15;
    std::atomic<int> arrivals{0};
    std::array<Clock::time_point, kRounds + 1> marks;
    const auto worker = [&](int thread) {
        for (int round = 0; round <= kRounds; round++) {
            work(thread);
            for (arrivals++; arrivals < (round + 1) * threads;) std::this_thread::yield();
            if (thread == 0) marks.at(round) = Clock::now();
        }
    };
    std::vector<std::thread> others;
    for (int thread = 1; thread < threads; thread++) others.emplace_back(worker, thread);
    worker(0);
    for (std::thread &other : others) other.join();
    std::vector<double> seconds(kRounds);
    for (int round = 0; round < kRounds; round++)
        seconds[round] = std::chrono::duration<double>(marks.at(round + 1) - marks.at(round)).count();
    std::sort(seconds.begin(), seconds.end());
    return seconds;
}

// One core keeps more misses in flight when it follows several streams than when it follows one.
template <int Streams>
void read_lines(const unsigned char *data, size_t lines) {
    using Word = uint64_t __attribute__((vector_size(16), may_alias));
    const size_t length = lines / Streams * 64;
    Word folded{};
    for (size_t at = 0; at < length; at += 64) {
#pragma GCC unroll 8
        for (int stream = 0; stream < Streams; stream++) {
            const auto *line = reinterpret_cast<const Word *>(data + stream * length + at);
            folded ^= (line[0] ^ line[1]) ^ (line[2] ^ line[3]);
        }
    }
    const uint64_t result = folded[0] ^ folded[1];
    asm volatile("" ::"r"(result));
}

// Each of the next functions returns the floating-point operations that it did. Twelve independent
// sums cover the latency of two pipes.
constexpr int kSteps = 1 << 19, kChains = 12;

#if defined(__x86_64__)

double multiply_baseline() {
    for (int step = 0; step < kSteps; step++)
        asm volatile(
            ".irp n,0,1,2,3,4,5\n xorps %%xmm\\n, %%xmm\\n\n mulps %%xmm\\n, %%xmm\\n\n .endr\n"
            ".irp n,6,7,8,9,10,11\n xorps %%xmm\\n, %%xmm\\n\n addps %%xmm\\n, %%xmm\\n\n .endr" ::
                : "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10",
                  "xmm11");
    return 4.0 * kChains * kSteps;
}

// Runs `instruction` on twelve registers of one width, which start as zeros.
#define HALATION_CHAINS(instruction, width)                                                             \
    asm volatile("vzeroall\n mov %0, %%eax\n 1:\n .irp n,0,1,2,3,4,5,6,7,8,9,10,11\n" instruction       \
                 " %%" width "14, %%" width "15, %%" width                                              \
                 "\\n\n .endr\n dec %%eax\n jnz 1b\n vzeroupper" ::"i"(kSteps)                          \
                 : "eax", "cc", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", \
                   "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15")

double multiply_avx2() {
    HALATION_CHAINS("vfmadd231ps", "ymm");
    return 2.0 * 8 * kChains * kSteps;
}

double multiply_avx512() {
    HALATION_CHAINS("vfmadd231ps", "zmm");
    return 2.0 * 16 * kChains * kSteps;
}

double multiply_avx512_bf16() {
    HALATION_CHAINS("vdpbf16ps", "zmm");
    return 2.0 * 32 * kChains * kSteps;
}

// The library has asked the kernel for AMX by the time that it reports this architecture.
__attribute__((target("amx-tile,amx-bf16"))) double multiply_amx() {
    constexpr int kTiles = 8, kRows = 16, kRowBytes = 64, kTileSteps = kSteps / 8;
    std::array<unsigned char, 64> configuration{1};
    for (int tile = 0; tile < kTiles; tile++) {
        configuration.at(16 + 2 * tile) = kRowBytes;
        configuration.at(48 + tile) = kRows;
    }
    // Numbers near 1: zeros would draw less power, and so run at a higher clock than real data.
    std::array<uint16_t, kRows * kRowBytes / 2> operand{};
    for (size_t n = 0; n < operand.size(); n++) operand.at(n) = ((n * 0x9e3779b9U >> 13) & 0x81ff) | 0x3e00;
    asm volatile("" ::"r"(configuration.data()), "r"(operand.data()) : "memory");
    _tile_loadconfig(configuration.data());
    _tile_loadd(4, operand.data(), kRowBytes);
    _tile_loadd(5, operand.data(), kRowBytes);
    for (int step = 0; step < kTileSteps; step++) {
        _tile_dpbf16ps(0, 4, 5);
        _tile_dpbf16ps(1, 4, 5);
        _tile_dpbf16ps(2, 5, 4);
        _tile_dpbf16ps(3, 5, 4);
    }
    _tile_release();
    return 4 * 2.0 * 16 * 16 * 32 * kTileSteps;
}

std::vector<double (*)()> multipliers(const std::string &architecture) {
    if (architecture.find("amx") != std::string::npos) return {multiply_amx};
    // On some CPUs the bf16 instruction is the slower one.
    if (architecture.find("bf16") != std::string::npos) return {multiply_avx512, multiply_avx512_bf16};
    if (architecture.find("avx512") != std::string::npos) return {multiply_avx512};
    return {architecture == "avx2" ? multiply_avx2 : multiply_baseline};
}

#else

constexpr int kNeonChains = 2 * kChains;  // for up to four pipes

double multiply_neon() {
    std::array<float32x4_t, kNeonChains> sums{};
    float32x4_t factor = vdupq_n_f32(0);
    for (int step = 0; step < kSteps; step++)
#pragma GCC unroll 24
        for (float32x4_t &sum : sums) asm volatile("fmla %0.4s, %1.4s, %1.4s" : "+w"(sum) : "w"(factor));
    return 2.0 * 4 * kNeonChains * kSteps;
}

double multiply_neon_bf16() {
    std::array<float32x4_t, kNeonChains> sums{};
    float32x4_t factor = vdupq_n_f32(0);
    for (int step = 0; step < kSteps; step++)
#pragma GCC unroll 24
        for (float32x4_t &sum : sums)
            asm volatile(".arch armv8.2-a+bf16\nbfdot %0.4s, %1.8h, %1.8h" : "+w"(sum) : "w"(factor));
    return 2.0 * 8 * kNeonChains * kSteps;
}

std::vector<double (*)()> multipliers(const std::string &architecture) {
    if (architecture == "neon_bf16") return {multiply_neon, multiply_neon_bf16};
    return {multiply_neon};
}

#endif

}  // namespace

double cpu_read_seconds(const void *data, size_t bytes, int threads) {
    const size_t lines = bytes / 64 / threads;
    const auto median_with = [&](void (*read)(const unsigned char *, size_t)) {
        const std::vector<double> seconds = time_rounds(threads, [&](int thread) {
            read(static_cast<const unsigned char *>(data) + thread * lines * 64, lines);
        });
        return seconds[seconds.size() / 2];
    };
    return std::min(median_with(read_lines<1>), median_with(read_lines<4>));
}

double cpu_peak_flops(const std::string &architecture, int threads) {
    double peak = 0;
    for (const auto multiply : multipliers(architecture)) {
        const double flops = multiply() * threads;
        peak = std::max(peak, flops / time_rounds(threads, [&](int) { multiply(); }).front());
    }
    return peak;
}

}  // namespace halation::ceilings
