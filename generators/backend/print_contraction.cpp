// Contractions, on instructions that read registers and on wgmma.
#include <numeric>

#include "generators/backend/operand_reader.h"

namespace halation::tile {
namespace {

Matmul matmul_of(const Printer &out, const Op &op) {
    return out.program.tiles.at(op.tile).directives.matmul.value_or(Matmul{});
}

void zero_accumulator(Printer &out, const Op &op) {
    const Printer::Block loops(out);
    out.each_register(op.axes, 0, 2);
    out.line(out.element(op.tile, op.axes), " = 0;");
}

std::string chain_element(Printer &out, const Op &op, const std::string &chain) {
    return "chains" + chain + out.element(op.tile, op.axes).substr(array_name(op.tile).size());
}

// For each run of k, one operand is read whole and the other streams past it in small pieces.
void print_products(Printer &out, const Op &op, int chains) {
    const Instruction &instruction = *op.instruction;
    const auto registers_in = [](const Fragment &fragment, int size) {
        return size / fragment.size * fragment.registers;
    };
    const int a_outer = registers_in(instruction.operand_outer, instruction.m),
              b_outer = registers_in(instruction.operand_outer, instruction.n);
    const int c_m = registers_in(instruction.result_m, instruction.m),
              c_n = registers_in(instruction.result_n, instruction.n);
    const int step_words = registers_in(instruction.operand_k, instruction.k) / 2;
    OperandReader a(out, op.a), b(out, op.b);
    const int words = std::lcm(step_words, std::lcm(a.least_words(), b.least_words()));
    const bool streams_a = op.a.outer.registers() > op.b.outer.registers();
    const int a_piece = streams_a ? std::lcm(a_outer, a.least_outer()) : op.a.outer.registers();
    const int b_piece = streams_a ? op.b.outer.registers() : std::lcm(b_outer, b.least_outer());

    const std::string chain = text("[(k / ", step_words, " + s) % ", chains, "]");
    const Printer::Block loops(out);
    if (instruction.operand_k.lane.count == 1) {
        // Each lane reads every k, from so many addresses that keeping them between steps would spill.
        out.open();
        out.line("const uint32_t lane = lane_index();");
    }
    out.open("TILE_UNROLL for (int k = 0; k < ", op.a.k.registers() / 2, "; k += ", words, ")");
    (streams_a ? b : a).read(streams_a ? "b" : "a", streams_a ? b_piece : a_piece, words, "0", "k");
    out.open("TILE_UNROLL for (int piece = 0; piece < ", (streams_a ? op.a : op.b).outer.registers(),
             "; piece += ", streams_a ? a_piece : b_piece, ")");
    (streams_a ? a : b).read(streams_a ? "a" : "b", streams_a ? a_piece : b_piece, words, "piece", "k");
    out.unrolled("s", words / step_words);
    out.unrolled("m", a_piece / a_outer);
    out.unrolled("n", b_piece / b_outer);

    const auto fragment = [&](const char *name, const char *index, int outer) {
        std::string list;
        for (int n = 0; n < outer * step_words; n++)
            list += text(n > 0 ? ", " : "", name, "[", index, " * ", outer, " + ", n / step_words, "][s * ",
                         step_words, " + ", n % step_words, "]");
        return text("const uint32_t ", name, "_words[] = {", list, "};");
    };
    out.line(fragment("a", "m", a_outer));
    out.line(fragment("b", "n", b_outer));
    const int m_dimension = matmul_of(out, op).m_dimension;
    out.at_register(op.axes[m_dimension],
                    text("(m", streams_a ? text(" + piece / ", a_outer) : "", ") * ", c_m, " + e / ", c_n));
    out.at_register(op.axes[1 - m_dimension],
                    text("(n", streams_a ? "" : text(" + piece / ", b_outer), ") * ", c_n, " + e % ", c_n));
    const std::string each = text("TILE_UNROLL for (int e = 0; e < ", c_m * c_n, "; e++) "),
                      sum = chains > 1 ? chain_element(out, op, chain) : out.element(op.tile, op.axes);
    out.line("float c[", c_m * c_n, "];");
    out.line(each, "c[e] = ", sum, ";");
    out.line(instruction.name, "(", type_name(op.a.value.type()), "{}, c, a_words, b_words);");
    out.line(each, sum, " = c[e];");
}

// An operand that may be converted in two ways is settled once, around all the products.
void print_settled_products(Printer &out, const Op &op, int chains) {
    for (Operand Op::*side : {&Op::a, &Op::b}) {
        const std::optional<Choice> choice = as_choice((op.*side).value);
        if (!choice || !is_scalar(choice->condition, op.axes)) continue;
        const Printer::Block block(out);
        Op settled = op;
        out.open("if (", out.print(choice->condition), ")");
        (settled.*side).value = choice->if_true;
        print_settled_products(out, settled, chains);
        out.close(" else");
        out.open();
        (settled.*side).value = choice->if_false;
        return print_settled_products(out, settled, chains);
    }
    print_products(out, op, chains);
}

void print_synchronous(Printer &out, const Op &op) {
    const int chains = matmul_of(out, op).chains;
    if (op.overwrite) zero_accumulator(out, op);
    if (chains <= 1) return print_settled_products(out, op, 1);
    const Printer::Block block(out);
    out.open();
    out.line("float chains[", chains, "][", op.axes[1].layout.registers(), "][",
             op.axes[0].layout.registers(), "] = {};");
    print_settled_products(out, op, chains);
    out.unrolled("chain", chains);
    out.each_register(op.axes, 0, 2);
    out.line(out.element(op.tile, op.axes), " += ", chain_element(out, op, "[chain]"), ";");
}

void pin_registers(Printer &out, const Op &op) {
    for (const std::string &name : {op.tile, op.a.tile}) {
        const Tile &tile = out.program.tiles.at(name);
        if (tile.shared) continue;
        const Printer::Block loops(out);
        out.unrolled("r1", tile.layout[1].registers());
        out.unrolled("r0", tile.layout[0].registers() / (tile.packed ? 2 : 1));
        out.line("pin(", array_name(name), "[r1][r0]);");
    }
}

bool is_transposed(const Program &program, const Operand &operand) {
    return operand.k_dimension != program.tiles.at(operand.tile).inner;
}

std::string wgmma_name(const Program &program, const Op &op) {
    return text("wgmma<", type_name(op.a.value.type()), ", ", op.b.outer.registers() * 8, ", ",
                is_transposed(program, op.b) ? "true" : "false", ">");
}

// Declares the descriptor of the warpgroup's part, and returns the expression for its k-th 16 columns.
std::string describe_operand(Printer &out, const Operand &operand, const char *name,
                             const std::string &first) {
    const Tile &tile = out.program.tiles.at(operand.tile);
    const int panel_bytes = tile.rows() * 128;
    const bool transposed = is_transposed(out.program, operand);
    const std::string start =
        transposed ? text("(", first, ") / 64 * ", panel_bytes) : text("(", first, ") * 128");
    out.line("const uint64_t ", name, " = matrix_descriptor(", out.stage_of(tile), " + ", start, ", ",
             transposed ? panel_bytes : 16, ");");
    return text("advanced(", name, ", ",
                transposed ? "k * 16 * 128" : text("k / 4 * ", panel_bytes, " + k % 4 * 32"), ")");
}

void print_asynchronous(Printer &out, const Op &op) {
    const Printer::Block block(out);
    out.open();
    const bool a_is_shared = out.program.tiles.at(op.a.tile).shared;
    const std::string a =
        a_is_shared ? describe_operand(out, op.a, "a", op.a.outer.warp.of("(warp / 4 * 4)")) : "a";
    const std::string b = describe_operand(out, op.b, "b", op.b.outer.warp.of("warp"));
    pin_registers(out, op);
    out.line("wgmma_fence();");
    out.unrolled("k", op.axes[2].extent / 16);
    const std::string words = array_name(op.a.tile);
    if (!a_is_shared)
        out.line("const uint32_t a[] = {", words, "[0][2 * k], ", words, "[0][2 * k + 1], ", words,
                 "[1][2 * k], ", words, "[1][2 * k + 1]};");
    out.line(wgmma_name(out.program, op), "(", array_name(op.tile), ", ", a, ", ", b, ", ",
             op.overwrite ? "k > 0" : "true", ");");
    out.close();
    out.line("wgmma_commit();");
}

}  // namespace

void print_contraction(Printer &out, const Op &op) {
    (op.instruction->asynchronous ? print_asynchronous : print_synchronous)(out, op);
}

void print_matrix_wait(Printer &out, const Op &op) {
    out.line("wgmma_wait<", op.count, ">();");
    std::set<std::string> pinned;
    for (const Op &finished : op.retired)
        if (pinned.insert(finished.tile).second) pin_registers(out, finished);
}

std::string wgmma_definition(const Program &program, const Op &op) {
    const int sums = op.b.outer.registers() * 4;
    const bool a_is_shared = program.tiles.at(op.a.tile).shared;
    std::string slots, outputs;
    for (int n = 0; n < sums; n++) {
        slots += text(n > 0 ? ", %" : "%", n);
        outputs += text(n > 0 ? ", " : "", "\"+f\"(c[", n / 2 % 2, "][", n / 4 * 2 + n % 2, "])");
    }
    const std::string type = type_name(op.a.value.type());
    const std::string a_slots =
        a_is_shared ? text("%", sums + 2)
                    : text("{%", sums + 2, ", %", sums + 4, ", %", sums + 3, ", %", sums + 5, "}");
    const std::string guard =
        text("TILE_WGMMA_", type, "_", sums * 2, "_", a_is_shared, is_transposed(program, op.b));
    return text(
        "#if defined(__CUDACC__) && !defined(", guard, ")\n#define ", guard,
        "\ntemplate <>\nTILE_DEVICE void ", wgmma_name(program, op), "(float (&c)[2][", sums / 2, "], ",
        a_is_shared ? "uint64_t a" : "const uint32_t (&a)[4]", ", uint64_t b, bool accumulate) {\n",
        "  asm volatile(\"{ .reg .pred add; setp.ne.b32 add, %", sums + 1,
        ", 0; wgmma.mma_async.sync.aligned.m64n", sums * 2, "k16.f32.", type, ".", type, " {", slots, "}, ",
        a_slots, ", %", sums, ", add, 1, 1, ", a_is_shared ? "0, " : "", is_transposed(program, op.b),
        "; }\"\n      : ", outputs, "\n      : \"l\"(b), \"r\"(int(accumulate)), ",
        a_is_shared ? R"("l"(a))" : R"("r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]))", ");\n}\n#endif\n");
}

}  // namespace halation::tile
