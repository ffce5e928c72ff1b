// Stores to outputs.
#include "generators/backend/print/printer.h"

namespace halation::tile {
namespace {

class StorePrinter {
public:
    // Opens the loops over rows and runs, and declares each row's address and condition outside the latter.
    StorePrinter(Writer &out, const Scope &scope, const Store &store, int run, const char *variable = "start")
        : out_(out), store_(store), row_(each_register(out, scope, store.axes, 1, store.axes.size())) {
        const auto is_of_row = std::not_fn(is_of_column_);
        out.line("auto *const row = ", row_.data_of(store.buffer, true), " + ",
                 row_.offset_in(store.buffer, store.at, is_of_row), ";");
        out.line("const bool row_is_wanted = (", is_first_holder(scope.program(), store.axes), ") & ",
                 row_.print(conjuncts(store.where, is_of_row)), ";");
        if (!store.axes.empty()) along_row(out, variable, store.axes[0], run);
    }

    void print_element() const {
        const Scope here = store_.axes.empty() ? row_ : row_.at_register(store_.axes[0], "start");
        print_store(here, here.offset_in(store_.buffer, store_.at, is_of_column_), here.print(store_.value));
    }

    void print_vectors(int width) const {
        const AxisLayout &layout = store_.axes[0].layout;
        for (int first = 0; first < layout.run(); first += width)
            print_piece(layout.warp.of("warp") + " + " + layout.lane.of("lane"),
                        layout.offset(text("(start + ", register_at(layout, first), ")")),
                        vector_of(row_, store_.value, store_.axes[0], first, width));
    }

    // A quad of lanes holds 8 neighbours, two each. Four such groups change places, and each lane stores one.
    void print_by_quads() const {
        declare_words(out_, row_, store_.value, store_.axes[0]);
        out_.line("transpose_quad(words);");
        print_words();
    }

    // The same through shared memory, `runs` times four groups at once. The loop along the row is over
    // `batch`.
    void print_through_scratch(int runs) const {
        const Program &program = row_.program();
        const std::string run = text("shared + ", program.store_scratch, " + (warp * ", program.store_runs,
                                     " + (start - batch) / 8) * ", kStoreRunBytes);
        for (const bool reloads : {false, true}) {
            out_.line("sync_warp();");
            const Writer::Braces loop(out_);
            out_.open("TILE_UNROLL for (int start = batch; start < minimum(batch + ", 8 * runs, ", ",
                      store_.axes[0].layout.registers(), "); start += 8)");
            if (reloads) {
                out_.line("const auto words = load_shared<Vector<uint32_t, 4>>(", run,
                          " + quad_load_offset(lane));");
                print_words();
            } else {
                declare_words(out_, row_, store_.value, store_.axes[0]);
                out_.line("store_matrices(", run, " + quad_store_offset(lane), words);");
            }
        }
    }

private:
    Writer &out_;
    const Store &store_;
    const Scope row_;
    const std::function<bool(const Expr &)> is_of_column_ = [this](const Expr &e) {
        return !store_.axes.empty() && uses(e, store_.axes[0]);
    };

    void print_words() const {
        const AxisLayout &layout = store_.axes[0].layout;
        print_piece(layout.warp.of("warp") + " + lane % 4 * 8", layout.offset("start"), "words");
    }

    void print_store(const Scope &here, const std::string &offset, const std::string &value) const {
        out_.line("if (row_is_wanted & ", here.print(conjuncts(store_.where, is_of_column_)),
                  ") store_global(row + ", offset, ", ", value, ");");
    }

    // With the register's part of the column spelt out, the compiler folds it into the instruction.
    void print_piece(const std::string &of_thread, const std::string &of_register,
                     const std::string &value) const {
        const Axis &axis = store_.axes[0];
        const std::string offset =
            row_.at_coordinate(axis, of_thread).offset_in(store_.buffer, store_.at, is_of_column_);
        print_store(row_.at_coordinate(axis, of_thread + " + " + of_register),
                    text(offset, " + (", of_register, ")"), value);
    }
};

// By quads, the value is computed whether or not it is wanted, so it may read only its own registers.
bool goes_by_quads(const Store &store, const Scope &scope) {
    const std::vector<const Call *> reads = tile_reads(store.value);
    const auto may_stray = [&](const Call *read) {
        const Tile &tile = scope.tile(tile_name(read));
        for (size_t n = 0; n < read->args.size(); n++)
            if (const Axis *axis = as_axis(read->args[n], store.axes);
                axis == nullptr || axis->extent > tile.extents[n])
                return true;
        return false;
    };
    return store.value.type().bits() == 16 && store.axes[0].layout.is_in_quads() &&
           tile_reads(store.where).empty() && !loads(store.value) &&
           std::none_of(reads.begin(), reads.end(), may_stray);
}

void print_rows(Writer &out, const Scope &scope, const Store &store) {
    const int width = access_width(store.axes, store.buffer, store.at, store.where);
    if (width == 1) return StorePrinter(out, scope, store, 1).print_element();
    if (const int runs = scope.program().store_runs; runs > 0 && goes_by_quads(store, scope))
        return StorePrinter(out, scope, store, 8 * runs, "batch").print_through_scratch(runs);
    if (goes_by_quads(store, scope)) return StorePrinter(out, scope, store, 8).print_by_quads();
    StorePrinter(out, scope, store, store.axes[0].layout.run()).print_vectors(width);
}

}  // namespace

void print(Writer &out, const Scope &scope, const Store &store) {
    // What holds for a whole step is tested once. The vendors' compilers would test it for each row.
    const auto is_of_step = [&](const Expr &condition) {
        const auto is_used = [&](const Axis &axis) { return uses(condition, axis); };
        return Halide::Internal::expr_uses_var(condition, "step") &&
               std::none_of(store.axes.begin(), store.axes.end(), is_used);
    };
    Store rest = store;
    if (const Expr of_step = conjuncts(store.where, is_of_step); Halide::Internal::is_const_one(of_step)) {
        out.open();
    } else {
        out.open("if (", scope.print(of_step), ")");
        rest.where = conjuncts(store.where, std::not_fn(is_of_step));
    }
    print_rows(out, scope, rest);
}

}  // namespace halation::tile
