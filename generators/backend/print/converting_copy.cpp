// Copies that convert. A warp copies its rows' bytes into the tile, and later converts them in place, so what
// is on its way takes no registers.
//
// A pass is four rows, and a strip is 128 columns, which fill two panels. A strip's bytes wait in the first
// of those. Eight lanes copy one row, since that is one request. Eight lanes convert half a strip of two
// rows, since their stores then fall in all the banks.
#include "generators/backend/ir/conversion.h"
#include "generators/backend/print/copy_printer.h"

namespace halation::tile {
namespace {

constexpr int kStrip = 128, kCacheLineBytes = 128;
constexpr int kRun = 8;          // elements in one store
constexpr int kPiecesAhead = 3;  // that a lane has loaded, and not yet converted
constexpr const char *kConvertedRow = "(lane / 16 * 2 + lane / 4 % 2)",
                     *kConvertedPiece = "(lane / 8 % 2 * 4 + lane % 4)";

int bits_of_part(const CopyPlan &plan) {
    const std::vector<const Call *> calls = calls_in(plan.conversion);
    return std::any_of(calls.begin(), calls.end(),
                       [](const Call *call) { return as_nibble(call) != nullptr; })
               ? 4
               : 8;
}

}  // namespace

std::string CopyPrinter::register_beside(size_t n) const {
    return text(name_, "beside", n, plan_.beside[n].is_of_tile ? "[0][0]" : "[pass][strip]");
}

void CopyPrinter::declare_beside() {
    for (size_t n = 0; n < plan_.beside.size(); n++)
        out_.line(type_name(plan_.beside[n].load.type()), " ", name_, "beside", n, "[", passes(), "][",
                  columns(), "]{};");
}

std::string CopyPrinter::has_pass() const {
    const int rows_of_last = tile_.rows() - (plan_.warps - 1) * plan_.rows;
    return text("(pass * 4 < ", rows_of_last, " || ", in_tile("0"), " < ", tile_.rows(), " - pass * 4)");
}

std::string CopyPrinter::has_column(const std::string &in_strip) const {
    return text("(strip < ", other_axis().extent / kStrip, " || ", in_strip, " < ",
                other_axis().extent % kStrip, ")");
}

// Pinned, it has one register. Else the compiler would keep one for each piece from step to step, and spill
// them.
void CopyPrinter::declare_pinned(const char *name, const std::string &value) {
    out_.line("uint32_t ", name, " = ", value, ";");
    out_.line("pin(", name, ");");
}

std::string CopyPrinter::place_of_bytes(const std::string &row, const std::string &byte) const {
    return text(scope_.stage_of(tile_), " + (", in_tile(row), ") * 128 + ((", byte, ") ^ ", row,
                " % 2 * 64)");
}

std::string CopyPrinter::to_piece() const {
    return text(" + (pass * 4 + strip * ", 2 * tile_.rows(), ") * 128");
}

void CopyPrinter::print_unconverted() {
    const int bytes = other_axis().extent * bits_of_part(plan_) / 8;
    declare_lines();
    // With a short ring the copy cannot start early, but its way to the L2 cache can.
    if (tile_.depth < 3)
        out_.line("TILE_UNROLL for (int n = 0; n < ", line_registers(),
                  "; n++) TILE_UNROLL for (int byte = 0; byte < ", bytes, "; byte += ", kCacheLineBytes,
                  ") prefetch_line(lines[n] + byte);");
    for (size_t n = 0; n < plan_.beside.size(); n++) load_beside(n);
    wait_until_empty();
    copy_bytes();
    out_.line("commit_copies();");
}

void CopyPrinter::load_beside(size_t n) {
    const auto *load = plan_.beside[n].load.as<Call>();
    if (plan_.beside[n].is_of_tile)
        return out_.line(register_beside(n), " = ", at_own_line("0").print(load), ";");
    const Writer::Braces loops(out_);
    out_.open();
    declare_pinned("first_row", kConvertedRow);
    declare_lines_of("starts", load->param, load->args);
    out_.unrolled("pass", passes());
    out_.line("const auto *const start = from_lane(starts[pass * 4 / ", lanes_, "], int(pass * 4 % ", lanes_,
              " + first_row));");
    out_.unrolled("strip", columns());
    const Scope here =
        scope_.at_coordinate(other_axis(), text("minimum(strip * ", kStrip, " + ", kConvertedPiece, " * ",
                                                plan_.piece, ", ", other_axis().extent - 1, "U)"));
    out_.line(register_beside(n), " = load_global<", type_name(load->type), ">(start + ",
              here.offset_in(load->param, load->args, [&](const Expr &index) { return !is_of_line(index); }),
              ");");
}

void CopyPrinter::copy_bytes() {
    const int per_byte = 8 / bits_of_part(plan_), strip_bytes = kStrip / per_byte;
    const int at_once = plan_.buffer.host_alignment() >= 16 ? 16 : 4;
    const Writer::Braces loops(out_);
    declare_pinned("first_row", "lane / 8");
    declare_pinned("bytes", place_of_bytes("lane / 8", text("lane % 8 * ", at_once)));
    out_.unrolled("pass", passes());
    out_.line("const uint32_t row = pass * 4 + first_row;");
    fetch_row_line();
    out_.unrolled("strip", columns());
    out_.unrolled("first", strip_bytes, 8 * at_once);
    out_.line("const uint32_t byte = first + lane % 8 * ", at_once, ";");
    const Scope here = scope_.at_coordinate(other_axis(), text("strip * ", kStrip, " + byte * ", per_byte));
    out_.line("if (", has_pass(), " && byte < ", strip_bytes, " && ", has_column(text("byte * ", per_byte)),
              ") copy_async<", at_once, ">((bytes ^ first)", to_piece(), ", line + (", offset_across("0"),
              " + byte) + strip * ", strip_bytes, ", ", here.print(plan_.where), ");");
}

void CopyPrinter::print_conversion(int later_copies) {
    const int pieces = passes() * columns(), piece_bytes = plan_.piece * bits_of_part(plan_) / 8;
    const std::string type = text("Vector<uint32_t, ", piece_bytes / 4, ">");
    const auto open_piece = [&](const std::string &number) {
        out_.open("if (const int piece = ", number, ", pass = piece / ", columns(), ", strip = piece % ",
                  columns(), "; piece >= 0 && piece < ", pieces, " && ", has_pass(), " && ",
                  has_column(text(kConvertedPiece, " * ", plan_.piece)), ")");
    };
    out_.line("wait_copies<", later_copies, ">();");
    out_.line("sync_warp();");
    declare_pinned("bytes", place_of_bytes(kConvertedRow, text(kConvertedPiece, " * ", piece_bytes)));
    declare_pinned("first_run", scope_.shared_address(tile_, in_tile(kConvertedRow),
                                                      text(kConvertedPiece, " * ", plan_.piece)));
    out_.line(type, " loaded[", pieces, "];");
    out_.unrolled("turn", pieces + kPiecesAhead);
    // The compiler would take a piece that some lanes skip to be live throughout the loop.
    out_.line("if (turn < ", pieces, ") loaded[turn] = {};");
    open_piece("turn");
    out_.line("loaded[piece] = load_shared<", type, ">(bytes", to_piece(), ");");
    out_.close();
    // No lane may overwrite bytes that another has yet to load.
    out_.line("if (turn % ", kPiecesAhead + 1, " == ", kPiecesAhead, ") sync_warp();");
    open_piece(text("turn - ", kPiecesAhead));
    convert_piece();
    out_.close();
    out_.close();
    out_.line("fence_async_proxy();");
    out_.line("sync_warp();");
    out_.line("if (lane == 0) barrier_arrive(", scope_.ring_barrier(tile_, false), ");");
}

void CopyPrinter::convert_piece() {
    const int per_word = 32 / bits_of_part(plan_);
    out_.line("const uint32_t column = strip * ", kStrip, " + ", kConvertedPiece, " * ", plan_.piece, ";");
    Scope here = scope_.at_coordinate(line_axis(), in_tile(text("pass * 4 + ", kConvertedRow)));
    for (size_t n = 0; n < plan_.beside.size(); n++) here = here.with(beside_name(n), register_beside(n));
    Tile loaded;
    loaded.name = kLoaded;
    loaded.type = plan_.buffer.type();
    const Expr value = with_values(plan_.conversion, {{kLoaded, read_tile(loaded, {})}});
    const Pair pair{kLoaded,
                    text("loaded[piece].at[2 * w / ", per_word, "]"),
                    text("2 * w % ", per_word),
                    text("2 * w % ", per_word, " + 1"),
                    here.at_coordinate(other_axis(), "column + 2 * w"),
                    here.at_coordinate(other_axis(), "column + 2 * w + 1")};
    out_.line("Vector<uint32_t, 4> runs[", plan_.piece / kRun, "];");
    out_.line("TILE_UNROLL for (int w = 0; w < ", plan_.piece / 2,
              "; w++) runs[w / 4].at[w % 4] = ", print_converted(pair, value), ";");
    // Four rows on, the swizzle swaps the halves of a row.
    out_.line("TILE_UNROLL for (int run = 0; run < ", plan_.piece / kRun,
              "; run++) store_shared((first_run ^ (run * 16 + pass % 2 * 64))", to_piece(), ", runs[run]);");
}

void print(Writer &out, const Scope &scope, const Convert &convert) {
    out.open();
    CopyPrinter(out, scope, convert).print_conversion(convert.later_copies);
}

}  // namespace halation::tile
