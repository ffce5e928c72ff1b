// What a GPU schedule says beyond Halide's own directives. Of those, the back end honours:
//   compute_root, compute_at, compute_with, reorder   which tiles exist, and in which loop
//   store_in(MemoryType::GPUShared)                   a tile in shared memory; else it is in registers
//   reorder_storage                                   which dimension of a shared tile is contiguous
//   ring_buffer(n)                                    n copies of a shared tile, filled ahead of their use
//   async()                                           warp specialization: a producer warpgroup fills it
#pragma once
#include <Halide.h>

#include <map>
#include <optional>
#include <string>

#include "generators/backend/targets/architecture.h"

namespace halation::tile {

// 2^x on the special function unit.
Halide::Expr exp2(const Halide::Expr &x);

// tanh on the same unit, on chips with kPreciseTanh.
Halide::Expr native_tanh(const Halide::Expr &x);

// A byte of e4m3fn or e4m3fnuz, or a nibble_of e2m1, as a 16-bit float. Each is for the chips that convert
// it themselves. The factors of a matrix instruction for e4m3 are written with the first, on any chip.
Halide::Expr from_e4m3(const Halide::Expr &byte, Halide::Type to);
Halide::Expr from_e4m3fnuz(const Halide::Expr &byte, Halide::Type to);
Halide::Expr from_e2m1(const Halide::Expr &nibble, Halide::Type to);

// The low half of a byte, or if `which` is 1 the high half, in 16 bits. A matrix instruction can read
// nibble_of(tile(k / 2, ..), k % 2) where it lies, two at a time.
Halide::Expr nibble_of(const Halide::Expr &byte, const Halide::Expr &which);

// A Func's name without the suffix that Halide adds to make it unique.
std::string plain_name(const std::string &name);

// How a sum of products of two tiles runs on matrix instructions.
struct Matmul {
    std::string instruction;
    int m_dimension = 1;           // which of the Func's first two dimensions is the instruction's m
    int warps_m = 1, warps_n = 1;  // if the CTA has a multiple of these, the others repeat the work
    // See Fragment::cover. The contiguous dimension of a tile of bytes needs 2, and of nibbles 4.
    int interleave_m = 1, interleave_n = 1, interleave_k = 1;
    // Joins this many fragments along k, so that a lane holds that many times the consecutive elements.
    // Any order of k gives the same sum, and this one lets it read both operands in wider pieces.
    int widen_k = 1;
    // The operand in registers lies as a WMMA's result does, with alternate k in the two halves of the warp.
    // They trade, since that instruction wants every k in both.
    bool k_in_halves = false;
    // Sums k in this many separate chains, for a warp with too few results to hide the instruction's latency.
    int chains = 1;
    // This many grids along m do the same work before n moves on, to match a product with more warps along m.
    int repeats = 1;
};

// How one dimension of a register tile that no Matmul touches is dealt to threads.
struct Spread {
    int lanes = 1;
    int vector = 1;     // consecutive elements in each lane
    int lane_step = 1;  // the distance between those lanes
    int warps = 1;
};

struct Speculation {
    std::string witness;
    float limit;
    // The tries write operands to registers of their own, and so need not wait for a delayed contraction.
    bool spare_registers;
    // If not 0, the limit is on each sum of this many terms, and not on a thread's whole part.
    int witness_terms = 0;
    // The scan's first step looks at every term, and not at a sample. For a limit with little room.
    bool seeds_in_full = false;
    // With a witness of at most this, the step as written would leave the scan unchanged too. It is the limit
    // while rows_are_independent.
    float exact_limit = 0;
};

enum class CopyEngine {
    // cp.async; a plain load and store on chips that lack it. With async, the Func may also widen an input's
    // bytes or nibbles to 16 bits.
    asynchronous,
    registers,  // loaded during the iteration before, and stored when its turn comes
    bulk,       // boxes of rows by the bulk copy engine (TMA); rows that do not form boxes go asynchronously
    // The same for a tile that is a single box, whose rows may run over several dimensions of the input.
    one_box,
    // On chips with kDirectLoads: as asynchronous, but a warp moves 8 rows of 128 bytes at once. It needs a
    // ring of 2.
    direct,
};

inline bool is_bulk(CopyEngine engine) { return engine == CopyEngine::bulk || engine == CopyEngine::one_box; }

class Directives {
public:
    int warps = 1;            // that compute
    int resident_blocks = 1;  // CTAs on one processor; it bounds the registers of a thread
    int producer_registers = 56;
    // Where nothing goes in bulk, all the producer's copying warps take part in each of the loop's copies.
    bool divides_gathers = false;
    // With no ring and no producer: what the first contractions read is copied while the rest of the step
    // runs, and what the rest reads while they do.
    bool staggers_copies = false;
    // What follows the loop works out its indices again, where a compiler would keep them in registers.
    bool recomputes_indices = false;
    // Ping-pong: warpgroups start their matrix instructions in turn, so one's other work hides behind
    // another's.
    bool take_turns = false;
    // One row can fail the try of its whole warp, which changes the others' rounding. While this scalar
    // holds, a try stands only if it gives the bits of the step as written.
    Halide::Expr rows_are_independent = Halide::Internal::const_false();

    // Computes a scan f(.., r) = g(f(.., r - 1), ..) one step in each iteration of its consumer's loop.
    void carry(const Halide::Func &scan) { of(scan).carried = true; }
    void tile_matmul(const Halide::Func &sum, const Matmul &how) { of(sum).matmul = how; }
    void spread(const Halide::Func &f, const Halide::Var &dimension, const Spread &how);
    // For bulk copies, a box is `box_rows` steps along dimension 1 of a 5-dimensional input. Only its two
    // ends are checked, so this promises that rows whose ends are that far apart are all consecutive.
    // CopyEngine::one_box promises the same of the tile's first and last rows.
    void copy_with(const Halide::Func &f, CopyEngine engine, int box_rows = 0);
    // Nothing will read a copy's source again soon, so it is the first to leave the L2 cache.
    void stream(const Halide::Func &f) { stream_if(f, Halide::Internal::const_true()); }
    // The same while a scalar condition holds.
    void stream_if(const Halide::Func &f, const Halide::Expr &condition) { of(f).streamed = condition; }
    // In a copy's source, each 16, 32 or 64 bytes of a row are followed by the next row's. The shared tile
    // then lies the same way, since an asynchronous copy makes a request for each pair of lines that it
    // joins.
    void cut_into_panels(const Halide::Func &f, int bytes);
    // Fills a shared tile of two dimensions in a loop that is not unrolled, with a warp to each row. f may
    // read no tile that is in registers.
    void keep_rolled(const Halide::Func &f) { of(f).rolled = true; }
    // Runs a fold's update one iteration late, behind the next iteration's first matrix instructions.
    void delay(const Halide::Func &fold) { of(fold).delayed = true; }
    // f is a select whose condition mostly holds over a warp's whole part: test that first.
    void usually_true(const Halide::Func &f) { of(f).usually_true = true; }
    // A fold multiplies each row by a factor that is mostly 1: test that first.
    void usually_unscaled(const Halide::Func &fold) { of(fold).usually_unscaled = true; }
    // Computes (x - row) * scalar in f as one fused multiply-add, where the rounding of row * scalar is
    // too small to matter.
    void fuse_offset(const Halide::Func &f) { of(f).fused_offset = true; }
    // f's f32 divisions are rounded correctly, as a CPU's are. Others multiply by an approximate reciprocal.
    void divide_exactly(const Halide::Func &f) { of(f).exact_division = true; }

    // First tries each step with a carried scan left as it was, which spares all that only feeds the scan.
    // The try stands if no thread's part of the sum `witness` exceeds `limit`; otherwise its warp does the
    // step again as written, and tries no more until a step leaves the scan unchanged. The schedule promises
    // that the scan's value then changes only rounding.
    void speculate(const Halide::Func &scan, const Halide::Func &witness, float limit, bool spare_registers) {
        of(scan).speculation = {plain_name(witness.name()), limit, spare_registers};
    }
    void speculate(const Halide::Func &scan, const Speculation &how) { of(scan).speculation = how; }

    // Only the first `count` warps compute f inside the loop. The others get what they need of it through
    // shared memory.
    void only_on_warps(const Halide::Func &f, int count) { of(f).only_warps = count; }

    struct OfFunc {
        int only_warps = 0;
        bool carried = false, delayed = false, usually_true = false, usually_unscaled = false,
             fused_offset = false, exact_division = false, rolled = false;
        Halide::Expr streamed;
        std::optional<Speculation> speculation;
        std::optional<Matmul> matmul;
        std::map<int, Spread> spreads;  // by dimension
        CopyEngine engine = CopyEngine::asynchronous;
        int box_rows = 0, widest_panel = 128;
    };
    OfFunc find(const std::string &name) const;

private:
    OfFunc &of(const Halide::Func &f) { return funcs_[plain_name(f.name())]; }
    std::map<std::string, OfFunc> funcs_;
};

}  // namespace halation::tile
