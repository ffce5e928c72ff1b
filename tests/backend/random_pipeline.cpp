#include "tests/backend/random_pipeline.h"

#include <numeric>

#include "tests/backend/random_values.h"

namespace halation::tile::tests {
using namespace Halide;

namespace {

constexpr int kSmall = Dice::kSmall, kMostSteps = 4;
constexpr int kLargestTerm = 1 << 13;  // a thousand of these add up exactly in an f32
// Tiles that read each other's registers must lie alike. Any tile may read a shared one.
constexpr int kShared = -1;

// A tile, as a Func of (x, y), or in the loop of (x, y, n). Either extent may be 1.
struct Node {
    Func f;
    int width, height;
    int family;   // tiles whose layouts come from the same spread or matmul
    int largest;  // of its values' sizes
    bool in_loop;

    Expr at(const Expr &column, const Expr &row, const Expr &step = n) const {
        return in_loop ? f(column, row, step) : f(column, row);
    }
};

class Drawer {
public:
    Drawer(Sketch &sketch, uint32_t seed) : s_(sketch), dice_(seed) {}

    void draw() {
        with_matmuls_ = dice_.one_in(2);
        s_.tiles.warps = with_matmuls_ ? dice_.any({1, 2, 4, 4}) : dice_.any({1, 1, 2, 4});
        s_.steps.set(dice_.from(0, kMostSteps));
        add_stages();
        if (dice_.one_in(2)) {
            add_loop();
            for (int count = dice_.below(3); count > 0; count--) add_stage();
        }
        store(nodes_.back());
        for (int count = dice_.below(3); count > 0; count--) store(dice_.any(nodes_));
    }

private:
    Sketch &s_;
    Dice dice_;
    std::vector<Node> nodes_;
    std::vector<Func> loop_stages_;
    int names_ = 0, families_ = 0;
    bool with_matmuls_ = false, in_loop_ = false;
    int ring_ = 1;
    bool async_ = false;

    // ---- Tiles ----

    Node define(const Expr &value, int width, int height, int family, int largest) {
        Func f(text("tile_", names_++, "_"));
        (in_loop_ ? f(x, y, n) : f(x, y)) = value;
        f.compute_root().bound(x, 0, width).bound(y, 0, height);
        if (family == kShared) f.store_in(MemoryType::GPUShared);
        if (family == kShared && dice_.one_in(4)) f.reorder_storage(y, x);
        if (in_loop_) loop_stages_.push_back(f);
        return {f, width, height, family, largest, in_loop_};
    }

    static FuncRef element(const Node &node, const Expr &column, const Expr &row) {
        return node.in_loop ? node.f(column, row, n) : node.f(column, row);
    }

    // An element of a new input, for a tile of this shape.
    Expr load(Type type, int width, int height) {
        const int first = dice_.any({0, 0, 0, 16, 3}), spare = dice_.any({0, 0, 16, 1}),
                  rows = height * kMostSteps;
        const Expr row = in_loop_ ? y + n * height : y;
        if (dice_.one_in(8)) return s_.input(type, rows, width)(row, x);
        const ImageParam matrix = s_.input(type, first + width + spare, rows);
        if (dice_.one_in(6))
            return matrix(first + x, clamp(s_.input(Int(32), rows, 1, -2, rows + 2)(row, 0), 0, rows - 1));
        if (dice_.one_in(6))
            return select(dice_.one_in(2) ? x < 16 : row % 3 != 1, matrix(first + x, row), cast(type, 0));
        return matrix(first + x, row);
    }

    Node add_shared_input(Type type, int width, int height) {
        const Expr value = load(type, width, height);
        Node node = define(value, width, height, kShared, 8);
        if (in_loop_ && ring_ > 1) node.f.ring_buffer(ring_);
        if (in_loop_ && async_) node.f.async();
        if (dice_.one_in(6)) s_.tiles.cut_into_panels(node.f, dice_.any({16, 32, 64}));
        if (dice_.one_in(6)) s_.tiles.stream(node.f);
        if (in_loop_ && ring_ == 0) s_.tiles.copy_with(node.f, CopyEngine::registers);
        return nodes_.emplace_back(node);
    }

    void add_spread_input() {
        const int all = s_.architecture.warp_size, lanes = dice_.any({4, 8, 16, all}),
                  vector = dice_.any({1, 2, 2, 4, 8, 3, 6});
        const int row_lanes = dice_.one_in(3) ? 1 : std::min(all / lanes, 4),
                  warps = dice_.one_in(4) ? 1 : s_.tiles.warps;
        const bool warps_take_columns = lanes * vector * warps <= 128 && dice_.one_in(2);
        const int width =
            lanes * vector * (warps_take_columns ? warps : 1) * (lanes * vector <= 64 ? dice_.from(1, 2) : 1);
        const int height = row_lanes * (warps_take_columns ? 1 : warps) * dice_.from(1, 2);
        const Expr value = load(dice_.type_for(8), width, height);
        const Node node = nodes_.emplace_back(define(value, width, height, families_++, 8));
        s_.tiles.spread(node.f, x, {lanes, vector, 1, warps_take_columns ? warps : 1});
        s_.tiles.spread(node.f, y, {row_lanes, 1, lanes, warps_take_columns ? 1 : warps});
    }

    // ---- Reads ----

    // An index below `extent`, from a variable below `range`. Unless it is `wild`, a thread usually holds it.
    Expr index(const Expr &variable, int range, int extent, bool wild) {
        if (extent == 1) return 0;
        const int shift = dice_.below(extent);
        if (wild)
            return dice_.any<Expr>({(variable + shift) % extent, (variable + extent / 2) % extent, shift,
                                    variable / 2 % extent, extent - 1 - variable % extent,
                                    min(variable * 3, extent - 1)});
        if (range > extent)
            return range % extent == 0 && !dice_.one_in(4) ? variable / (range / extent) : variable % extent;
        return variable + dice_.any({0, extent - range});
    }

    Expr read(const Node &node, const Expr &column, const Expr &row, int width, int height) {
        const bool wild = dice_.one_in(node.family == kShared ? 2 : 12);
        if (node.family == kShared && dice_.one_in(6)) {
            const Expr chosen = s_.input(Int(32), width, 1, 0, node.height - 1)(column, 0);
            return node.at(index(row, height, node.width, true), clamp(chosen, 0, node.height - 1));
        }
        const Expr across = index(column, width, node.width, wild);
        return node.at(across, index(row, height, node.height, wild && node.family == kShared));
    }

    // A small number that reads `first`, and then whatever may go with it.
    Expr number_from(const Node &first, const Expr &column, const Expr &row, int width, int height) {
        std::vector<Node> readable;
        std::copy_if(nodes_.begin(), nodes_.end(), std::back_inserter(readable),
                     [&](const Node &node) { return node.family == kShared || node.family == first.family; });
        int leaves = 0;
        return dice_.small_number(dice_.below(4), [&]() -> Expr {
            if (leaves++ == 0)
                return first.width == width && first.height == height
                           ? first.at(column, row)
                           : read(first, column, row, width, height);
            if (dice_.one_in(4))
                return dice_.any<Expr>({column, row, s_.steps, in_loop_ ? Expr(n) : Expr(5)});
            return read(dice_.any(readable), column, row, width, height);
        });
    }

    // Mostly a recent one, so that the outputs need most of the tiles.
    Node parent() { return dice_.one_in(3) ? dice_.any(nodes_) : nodes_.back(); }

    // ---- Stages ----

    void add_stages() {
        with_matmuls_ ? add_matmul() : add_spread_input();
        for (int count = dice_.from(in_loop_ ? 0 : 1, 4); count > 0; count--) add_stage();
    }

    void add_stage() {
        const int kind = dice_.below(10);
        if (kind < 5) return add_map();
        if (kind < 8) return add_reduction();
        if (kind == 8 && with_matmuls_) return add_matmul();
        const Node last = nodes_.back();
        const int height = dice_.any({1, 4, 16});
        add_shared_input(height == 1 ? Float(32) : dice_.type_for(8), dice_.any({16, 32, 24}), height);
        nodes_.push_back(last);
    }

    void add_map() {
        const Node from = parent();
        const int width = from.width, height = from.height, low = dice_.below(width),
                  high = dice_.from(low, width);
        Expr value = number_from(from, x, y, width, height);
        int largest = kSmall;
        if (from.largest < kLargestTerm / 4 && dice_.one_in(2)) {
            // The forms that the passes and the printer look for.
            const Expr own = f32(from.at(x, y));
            value =
                dice_.any<Expr>({own, own * 2 + f32(value), select(low - y <= x && x <= high + y, own, -7.F),
                                 select(s_.steps > 1, own, f32(value)), select(y % 2 == 0, 0.F, own)});
            largest = from.largest * 3 + kSmall;
        }
        const Type type = dice_.type_for(largest);
        const bool shared = from.family == kShared || (width * height <= 2048 && dice_.one_in(4));
        const Node node = define(cast(type, value), width, height, shared ? kShared : from.family, largest);
        if (dice_.one_in(4))
            update_a_part(node, from);
        else if (as_choice(node.f.value()) && width > 1 && dice_.one_in(2))
            s_.tiles.usually_true(node.f);
        nodes_.push_back(node);
    }

    void update_a_part(const Node &node, const Node &from) {
        const int first = dice_.below(node.width);
        RDom r(first, dice_.from(1, node.width - first), "r");
        if (dice_.one_in(3)) r.where((r + y) % 3 != 0);
        const Expr value = cast(node.f.type(), number_from(from, r, y, node.width, node.height));
        element(node, r, y) = dice_.one_in(2) ? value : max(node.at(r, y), value);
    }

    // Along either dimension, over all of it, a slice of it, or each of its groups.
    void add_reduction() {
        const Node from = parent();
        const bool along_x = from.height == 1 || !dice_.one_in(3);
        const int extent = along_x ? from.width : from.height,
                  group = std::gcd(extent, dice_.any({2, 4, 16, 32}));
        const int form = dice_.below(4), first = form == 0 ? dice_.below(extent) : 0,
                  groups = form == 1 ? extent / group : 1;
        RDom r(first, form == 0 ? dice_.from(1, extent - first) : extent / groups, "r");
        if (dice_.one_in(6)) r.where(r % 3 != 0);
        const Expr place = groups > 1 ? (along_x ? x : y) * group + r : Expr(r);
        const Expr column = along_x ? place : x, row = along_x ? y : place;
        const Type type = dice_.any({Float(32), Float(32), Int(32)});
        const bool is_plain = from.largest <= kSmall && dice_.one_in(2);
        const Expr term = cast(
            type, is_plain ? from.at(column, row) : number_from(from, column, row, from.width, from.height));
        const bool shared = from.family == kShared || dice_.one_in(6);
        const Node node =
            define(cast(type, dice_.any({0, 0, 3})), along_x ? groups : from.width,
                   along_x ? from.height : groups, shared ? kShared : from.family, kSmall * (extent + 1));
        const Expr own = node.at(x, y);
        element(node, x, y) =
            dice_.any<Expr>({own + term, own + term, own - term, max(own, term), min(own, term)});
        nodes_.push_back(node);
    }

    // A 16-bit factor of k and `outer`: in shared memory, in registers, converted from bytes, or computed.
    std::function<Expr(Expr, Expr)> operand(Type type, int depth, int extent) {
        const int form = std::max(dice_.from(-2, 5), 0);
        const bool transposed = dice_.one_in(4);
        const Node last = nodes_.empty() ? Node{} : nodes_.back();
        if (form == 0 && last.width == depth && last.height == extent && last.family != kShared) {
            const Expr value = cast(type, number_from(last, x, y, depth, extent));
            const Node node = define(value, depth, extent, dice_.any({kShared, last.family}), kSmall);
            return [node](const Expr &along, const Expr &outer) { return node.at(along, outer); };
        }
        const Type stored = form == 1 ? Int(8) : form == 2 ? dice_.type_for(8) : type;
        const int width = transposed ? extent : depth, height = transposed ? depth : extent;
        Node node = form == 3 && !transposed
                        ? define(load(type, width, height), width, height, families_++, 8)
                        : add_shared_input(stored, width, height);
        if (form == 4 && !transposed) node = define(node.at(x, y), width, height, families_++, 8);
        const int turn = form == 2 ? dice_.below(depth) : 0;
        return [=](const Expr &along, const Expr &outer) {
            const Expr turned = turn > 0 ? (along + turn) % depth : along;
            const Expr value = transposed ? node.at(outer, turned) : node.at(turned, outer);
            return cast(type, form == 2 ? f32(value) * f32(outer % 3) : value);
        };
    }

    void add_matmul() {
        const int warps = s_.tiles.warps;
        Instruction instruction = dice_.any(s_.architecture.instructions);
        if ((instruction.asynchronous && warps != 4) || instruction.takes_e4m3())
            instruction = s_.architecture.instructions.front();
        Matmul how{instruction.name, 1, 4, 1};
        int depth = 64;
        if (!instruction.asynchronous) {
            depth = dice_.any({32, 64});
            how = {instruction.name, dice_.below(2), std::gcd(warps, dice_.any({1, 2, 4}))};
            how.warps_n = dice_.one_in(4) ? 1 : std::min(warps / how.warps_m, 2);
            int &twice = *dice_.any(
                {&how.interleave_m, &how.interleave_n, &how.interleave_k, &how.widen_k, &how.chains});
            if (dice_.one_in(2) && (&twice != &how.interleave_m || how.warps_m < 4)) twice = 2;
        }
        const int m = 16 * how.warps_m * how.interleave_m,
                  columns = 16 * how.warps_n * std::max(how.interleave_n, dice_.from(1, 2));
        const int width = how.m_dimension == 1 ? columns : m, height = how.m_dimension == 1 ? m : columns;
        const Type type = dice_.any({BFloat(16), Float(16)});
        const auto left = operand(type, depth, height), right = operand(type, depth, width);
        const RDom r(0, depth, "r");
        const Node node =
            define(dice_.one_in(4) ? f32(x - y) : 0.F, width, height, families_++, kSmall * kSmall * 65);
        element(node, x, y) += f32(left(r, y)) * f32(right(r, x));
        s_.tiles.tile_matmul(node.f, how);
        nodes_.push_back(node);
    }

    // ---- The loop ----

    void add_scan() {
        const Node from = parent();
        const RDom step(0, s_.steps, "step");
        const Expr term = Internal::graph_substitute(n.name(), Expr(step),
                                                     number_from(from, x, y, from.width, from.height));
        const Node node = define(-3, from.width, from.height, from.family, kSmall);
        node.f(x, y, step) = max(node.f(x, y, step - 1), term);
        s_.tiles.carry(node.f);
        nodes_.push_back(
            define(node.f(x, y, n) - node.f(x, y, n - 1), from.width, from.height, from.family, 2 * kSmall));
    }

    Node fold(const Node &from, const RDom &step) {
        const Expr term = f32(from.at(x, y, step));
        Node node = define(dice_.any({0.F, 0.F, 2.F}), from.width, from.height, from.family,
                           from.largest * (kMostSteps + 1));
        const Expr own = node.f(x, y);
        node.f(x, y) = dice_.any<Expr>({own + term, own * f32((y + step) % 3 - 1) + term, max(own, term)});
        node.f.update().reorder(x, y, step);
        return node;
    }

    void add_loop() {
        const std::vector<Node> outside = nodes_;
        in_loop_ = true;
        async_ = s_.architecture.has(kSharedBarriers) && s_.tiles.warps == 4 && dice_.one_in(2);
        ring_ = dice_.any({1, 1, 2, async_ ? 2 : 0});
        add_stages();
        if (nodes_.back().family != kShared && dice_.one_in(3)) add_scan();
        const Node last = nodes_.back(), other = dice_.any(nodes_);
        in_loop_ = false;
        nodes_ = outside;
        if (dice_.one_in(4)) {
            const RDom r(0, last.width, 0, last.height, 0, s_.steps, "r");
            const Func output = s_.output(last.f.type(), last.width, last.height * kMostSteps);
            output(r.x, r.y + r.z * dice_.any({last.height, 1})) = last.at(r.x, r.y, r.z);
            for (Func stage : loop_stages_) stage.compute_at(output, r.z);
            return;
        }
        const RDom step(0, s_.steps, "step");
        Node first = fold(last, step);
        for (Func stage : loop_stages_) stage.compute_at(first.f, step);
        if (async_ && dice_.one_in(2)) s_.tiles.delay(first.f);
        nodes_.push_back(first);
        if (!other.in_loop || !dice_.one_in(2)) return;
        Node second = fold(other, step);
        second.f.update().compute_with(first.f.update(), step);
        store(first);
        nodes_.push_back(second);
    }

    // ---- Outputs ----

    void store(const Node &node) {
        const int first = dice_.one_in(3) ? dice_.below(node.width) : 0;
        const int count = first > 0 || dice_.one_in(4) ? dice_.from(1, node.width - first) : node.width;
        RDom r(first, count, 0, node.height, "r");
        if (dice_.one_in(4))
            r.where(dice_.any<Expr>({r.y != 1, r.x % 5 != 0, s_.steps > 1, node.at(r.x, r.y) > 0}));
        const Type type = node.largest <= kSmall && dice_.one_in(2) ? dice_.type_for(kSmall) : node.f.type();
        const Expr value = cast(type, node.at(r.x, r.y));
        if (dice_.one_in(6))
            s_.output(type, node.height, node.width)(r.y, r.x) = value;
        else
            s_.output(type, node.width + 16, node.height)(r.x + dice_.any({0, 0, 16, 1}), r.y) = value;
    }
};

}  // namespace

void draw_pipeline(Sketch &sketch, uint32_t seed) { Drawer(sketch, seed).draw(); }

}  // namespace halation::tile::tests
