// Copies that convert. A lane loads a piece's bytes some passes ahead, and stores its 16-bit elements.
#include "generators/backend/ir/conversion.h"
#include "generators/backend/print/copy_printer.h"

namespace halation::tile {
namespace {

// That hold loads in flight. With more, the computing warps would have too few.
constexpr int kLoadedRegisters = 32;
constexpr int kCacheLineBytes = 128;

int bits_of_part(const CopyPlan &plan) {
    const std::vector<const Call *> calls = calls_in(plan.conversion);
    return std::any_of(calls.begin(), calls.end(),
                       [](const Call *call) { return as_nibble(call) != nullptr; })
               ? 4
               : 8;
}

}  // namespace

void CopyPrinter::print_conversion() {
    const int bits = bits_of_part(plan_), words = plan_.piece * bits / 32,
              bytes = other_axis().extent * bits / 8;
    const int ahead = std::clamp(
        kLoadedRegisters / (columns() * words + static_cast<int>(plan_.beside.size()) * columns() / 2), 1,
        passes());
    declare_lines();
    out_.line("Vector<uint32_t, ", words, "> loaded[", passes(), "][", columns(), "];");
    for (size_t n = 0; n < plan_.beside.size(); n++) {
        const auto *load = plan_.beside[n].as<Call>();
        declare_lines_of(text("lines", n), load->param, load->args);
        out_.line(type_name(load->type), " beside", n, "[", passes(), "][", columns(), "];");
    }
    // The later passes then wait only for the cache.
    out_.line("TILE_UNROLL for (int n = 0; n < ", line_registers(),
              "; n++) TILE_UNROLL for (int byte = 0; byte < ", bytes, "; byte += ", kCacheLineBytes,
              ") prefetch_line(lines[n] + byte);");
    {
        const Writer::Braces loop(out_);
        out_.unrolled("turn", passes() + ahead);
        out_.open("if (const int pass = turn; pass < ", passes(), ")");
        load_pass();
        out_.close();
        out_.open("if (turn == ", ahead, ")");
        wait_until_empty();
        out_.close();
        out_.open("if (const int pass = turn - ", ahead, "; pass >= 0)");
        convert_pass();
    }
    out_.line("fence_async_proxy();");
    out_.line("sync_warp();");
    out_.line("if (lane == 0) barrier_arrive(", scope_.ring_barrier(tile_, false), ");");
}

void CopyPrinter::load_pass() {
    const Writer::Braces loop(out_);
    out_.line("const uint32_t row = pass * ", rows_at_once(), " + lane / ", plan_.lanes_in_row, ";");
    const auto line_in = [&](const std::string &lines) {
        return text("from_lane(", lines, "[pass * ", rows_at_once(), " / ", lanes_, "], int(row % ", lanes_,
                    "))");
    };
    out_.line("const auto *const line = ", line_in("lines"), ";");
    for (size_t n = 0; n < plan_.beside.size(); n++)
        out_.line("const auto *const line", n, " = ", line_in(text("lines", n)), ";");
    // A quotient of the column then shows which pieces share it.
    Axis along = other_axis();
    along.layout =
        Fragment{{1, plan_.lanes_in_row, plan_.piece}, plan_.piece, 1, plan_.lanes_in_row * plan_.piece}
            .cover(along.extent, 1, 1, 1);
    out_.unrolled("c", columns());
    const Scope here = scope_.at_register(along, text("c * ", plan_.piece));
    const auto across = [&](const Expr &index) { return !is_of_line(index); };
    const std::string piece = text("Vector<uint32_t, ", plan_.piece * bits_of_part(plan_) / 32, ">");
    out_.line("loaded[pass][c] = ", here.print(plan_.where), " ? load_global<", piece, ">(line + ",
              here.offset_in(plan_.buffer, plan_.at, across), ") : ", piece, "{};");
    for (size_t n = 0; n < plan_.beside.size(); n++) {
        const auto *load = plan_.beside[n].as<Call>();
        out_.line("beside", n, "[pass][c] = load_global<", type_name(load->type), ">(line", n, " + ",
                  here.offset_in(load->param, load->args, across), ");");
    }
}

void CopyPrinter::convert_pass() {
    const Writer::Braces loop(out_);
    out_.line("const uint32_t row = pass * ", rows_at_once(), " + lane / ", plan_.lanes_in_row, ";");
    out_.unrolled("c", columns());
    out_.line("const uint32_t column = (c * ", plan_.lanes_in_row, " + lane % ", plan_.lanes_in_row, ") * ",
              plan_.piece, ";");
    Scope here = scope_.at_coordinate(line_axis(), in_tile("row"));
    for (size_t n = 0; n < plan_.beside.size(); n++)
        here = here.with(beside_name(n), text("beside", n, "[pass][c]"));
    Tile loaded;
    loaded.name = kLoaded;
    loaded.type = plan_.buffer.type();
    const Expr value = with_values(plan_.conversion, {{kLoaded, read_tile(loaded, {})}});
    const int per_word = 32 / bits_of_part(plan_);
    const Pair pair{kLoaded,
                    text("loaded[pass][c].at[2 * w / ", per_word, "]"),
                    text("2 * w % ", per_word),
                    text("2 * w % ", per_word, " + 1"),
                    here.at_coordinate(other_axis(), "column + 2 * w"),
                    here.at_coordinate(other_axis(), "column + 2 * w + 1")};
    out_.line("Vector<uint32_t, 4> words;");
    out_.line("TILE_UNROLL for (int w = 0; w < 4; w++) words.at[w] = ", print_converted(pair, value), ";");
    out_.line(overshoots() ? text("if (", in_tile("row"), " < ", tile_.rows(), ") ") : "", "store_shared(",
              scope_.shared_address(tile_, in_tile("row"), column_in_tile()), ", words);");
}

}  // namespace halation::tile
