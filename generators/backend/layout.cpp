#include "generators/backend/layout.h"

#include <algorithm>

#include "generators/backend/error.h"

namespace halation::tile {

std::string Digit::of(const std::string &index) const {
    if (count == 1) return "0";
    return text(index, divisor > 1 ? text(" / ", divisor) : "", " % ", count,
                stride != 1 ? text(" * ", stride) : "");
}

bool Digit::operator==(const Digit &other) const {
    return count == other.count && (count == 1 || (divisor == other.divisor && stride == other.stride));
}

void AxisLayout::repeat(int count, int stride) {
    if (count == 1) return;
    if (!digits.empty() && digits.back().count * digits.back().stride == stride)
        digits.back().count *= count;
    else
        digits.push_back({registers(), count, stride});
}

int AxisLayout::registers() const { return digits.empty() ? 1 : digits.back().divisor * digits.back().count; }

int AxisLayout::offset(int reg) const {
    int sum = 0;
    for (const Digit &digit : digits) sum += digit.of(reg);
    return sum;
}

std::string AxisLayout::offset(const std::string &reg) const {
    std::string sum;
    for (const Digit &digit : digits) sum += (sum.empty() ? "" : " + ") + digit.of(reg);
    return sum.empty() ? "0" : "(" + sum + ")";
}

int AxisLayout::run() const {
    int longest = 1, highest = 0;
    for (int length = 1; length <= registers(); length++) {
        highest = std::max(highest, offset(length - 1));
        const bool is_power_of_two = (length & (length - 1)) == 0;
        if (is_power_of_two && highest == length - 1 && registers() % length == 0) longest = length;
    }
    return longest;
}

bool AxisLayout::operator==(const AxisLayout &other) const {
    return lane == other.lane && warp == other.warp && digits == other.digits;
}

std::string AxisLayout::describe() const {
    std::string sum;
    for (const std::string &part : {warp.of("warp"), lane.of("lane"), offset("register")})
        if (part != "0") sum += (sum.empty() ? "" : " + ") + part;
    return sum.empty() ? "0" : sum;
}

AxisLayout Fragment::cover(int extent, int interleave, int warp_divisor, int warps) const {
    AxisLayout layout{
        {lane.divisor, lane.count, lane.stride * interleave}, {warp_divisor, warps, extent / warps}, {}};
    layout.repeat(registers, register_stride * interleave);
    layout.repeat(interleave, 1);
    layout.repeat(extent / warps / (size * interleave), size * interleave);
    return layout;
}

const Architecture &Architecture::named(const std::string &name) {
    // NVIDIA's fragments are 8 x 8 blocks: a quad of lanes shares a row, and a lane has two columns.
    const Fragment quad_row{{4, 8, 1}, 1, 0, 8}, quad_columns{{1, 4, 2}, 2, 1, 8};
    const Instruction mma{"mma_16x8x16", 16, 8, 16, quad_row, quad_columns, quad_row, quad_columns};
    const Instruction wgmma{"wgmma", 16, 8, 16, quad_row, quad_columns, quad_row, quad_columns, true};
    // The order of k is free if both operands agree, so the wider MFMA reads as two of the narrower.
    const Fragment sixteen_lanes{{1, 16, 1}, 1, 0, 16}, four_each{{16, 4, 4}, 4, 1, 16};
    const Instruction mfma{"mfma_16x16x16", 16, 16, 16, four_each, sixteen_lanes, sixteen_lanes, four_each};
    const Instruction wide_mfma{"mfma_16x16x32", 16,       16, 32, four_each, sixteen_lanes,
                                sixteen_lanes,   four_each};
    const Fragment alternate_rows{{16, 2, 1}, 8, 2, 16}, all_sixteen{{}, 16, 1, 16};
    const Instruction wmma{"wmma_16x16x16", 16,         16, 16, alternate_rows, sixteen_lanes,
                           sixteen_lanes,   all_sixteen};
    static const std::vector<Architecture> all{
        // sm_80 code also serves sm_86, sm_89 and sm_120, where a block gets 99 KiB.
        {"sm_80", 32, 99 << 10, {mma}, true, false},
        {"sm_90a", 32, 227 << 10, {mma, wgmma}, true, true},
        {"gfx90a", 64, 64 << 10, {mfma}, false, false},
        {"gfx942", 64, 64 << 10, {mfma}, false, false},
        {"gfx950", 64, 160 << 10, {mfma, wide_mfma}, false, false},
        {"gfx1100", 32, 64 << 10, {wmma}, false, false}};
    for (const Architecture &architecture : all)
        if (architecture.name == name) return architecture;
    throw ScheduleError(text("no GPU architecture is named '", name, "'"));
}

const Instruction *Architecture::instruction(const std::string &wanted) const {
    for (const Instruction &candidate : instructions)
        if (candidate.name == wanted) return &candidate;
    return nullptr;
}

}  // namespace halation::tile
