// Maps that widen one shared tile into another, eight elements at a time.
#include "generators/backend/ir/conversion.h"
#include "generators/backend/print/printer.h"

namespace halation::tile {
namespace {

constexpr int kRun = 8;

// The columns from `first` on, and where they come from.
struct Span {
    int first;
    Expr value;  // of a column that counts from the first
    Conversion from;
};

// Two if the value is select(column < constant, a, b). None if it is no widening.
std::vector<Span> spans_of(const Map &map, const Program &program) {
    const Axis &column = map.axes[0];
    std::vector<std::pair<int, Expr>> parts{{0, map.value}};
    const std::optional<Choice> choice = as_choice(map.value);
    if (const auto *less = choice ? choice->condition.as<Halide::Internal::LT>() : nullptr) {
        const auto seam = static_cast<int>(Halide::Internal::as_const_int(less->b).value_or(1));
        if (as_axis(less->a, {column}) == nullptr || seam % kRun != 0) return {};
        const Expr shifted = rewritten(
            with_values(choice->if_false, {{column.name, less->a + seam}}),
            [](const Expr &node) { return node.type() == Halide::Int(32) ? simplified(node) : node; });
        parts = {{0, choice->if_true}, {seam, shifted}};
    }
    std::vector<Span> spans;
    for (const auto &[first, value] : parts) {
        const std::optional<Conversion> from = as_conversion(value, map.axes, program);
        if (!from || as_axis(from->at[0], {column}) == nullptr) return {};
        const Tile &source = from->tile(program);
        if (!source.shared || source.inner != 0 || source.panel_width() == 0 ||
            from->bits > (first == 0 ? 8 : 16))
            return {};
        spans.push_back({first, value, *from});
    }
    return spans;
}

void print_run(Writer &out, const Scope &row, const Map &map, const Span &span) {
    const Axis &column = map.axes[0];
    const Tile &source = span.from.tile(row.program());
    const int bits = span.from.bits, per_word = 32 / bits;
    const std::string start =
        text("(", row.at_register(column, "start").coordinate(column), " - ", span.first, ")");
    out.line("const auto loaded = load_shared<Vector<uint32_t, ", kRun / per_word, ">>(",
             row.shared_address(source, row.coordinate(map.axes[1]),
                                text("uint32_t", start, bits == 4 ? " / 2" : "")),
             ");");
    const Pair pair{source.name,
                    text("loaded.at[2 * w / ", per_word, "]"),
                    text("2 * w % ", per_word),
                    text("2 * w % ", per_word, " + 1"),
                    row.at_coordinate(column, start + " + 2 * w"),
                    row.at_coordinate(column, start + " + 2 * w + 1")};
    out.line("TILE_UNROLL for (int w = 0; w < 4; w++) words.at[w] = ", print_converted(pair, span.value),
             ";");
}

}  // namespace

bool print_widening(Writer &out, const Scope &scope, const Map &map) {
    if (map.axes.size() != 2 || map.value.type().bits() != 16) return false;
    const Axis &column = map.axes[0];
    const std::vector<Span> spans = spans_of(map, scope.program());
    if (spans.empty() || column.layout.run() != kRun || column.layout.offset(1) != 1) return false;
    const Scope row = each_register(out, scope, map.axes, 1, 2);
    along_row(out, "start", column, kRun);
    const Scope here = row.at_register(column, "start");
    out.line("Vector<uint32_t, 4> words;");
    out.open(spans.size() > 1 ? text("if (", here.coordinate(column), " < ", spans[1].first, ")") : "");
    print_run(out, row, map, spans[0]);
    if (spans.size() > 1) {
        out.open_else();
        print_run(out, row, map, spans[1]);
    }
    out.close();
    out.line("store_shared(", here.shared_element(scope.tile(map.tile), map.axes), ", words);");
    return true;
}

}  // namespace halation::tile
