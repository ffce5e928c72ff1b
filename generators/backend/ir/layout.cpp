#include "generators/backend/ir/layout.h"

#include <algorithm>

#include "generators/backend/error.h"

namespace halation::tile {

std::string Digit::of(const std::string &index) const {
    if (count == 1) return "0";
    return text(index, divisor > 1 ? text(" / ", divisor) : "", " % ", count,
                stride != 1 ? text(" * ", stride) : "");
}

bool Digit::overlaps(const Digit &other) const {
    return count > 1 && other.count > 1 && divisor < other.divisor * other.count &&
           other.divisor < divisor * count;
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

int AxisLayout::run(int most) const {
    int longest = 1;
    for (int length = 2; length <= most && registers() % length == 0; length *= 2) {
        bool is_run =
            (lane.count == 1 || lane.stride % length == 0) && (warp.count == 1 || warp.stride % length == 0);
        for (int reg = 0; reg < registers(); reg++) {
            const int start = offset(reg / length * length), within = offset(reg % length);
            is_run = is_run && start % length == 0 && within < length && offset(reg) == start + within;
        }
        if (is_run) longest = length;
    }
    return longest;
}

bool AxisLayout::is_in_quads() const {
    return run() == 2 && lane == Digit{1, 4, 2} && registers() % 8 == 0 && digits.size() == 2 &&
           digits[1].stride == 8;
}

bool AxisLayout::is_whole() const { return lane.count == 1 && warp.count == 1 && digits.size() <= 1; }

std::optional<AxisLayout> AxisLayout::part(int unit, int count) const {
    bool cuts_cleanly = true;
    const auto cut = [&](const Digit &digit) {
        const int end = digit.stride * digit.count;
        const int low = std::max(digit.stride, unit), high = std::min(end, unit * count);
        if (low >= high) return Digit{};
        cuts_cleanly &= low % digit.stride == 0 && low % unit == 0 && high % low == 0 && end % high == 0;
        return Digit{digit.divisor * (low / digit.stride), high / low, low / unit};
    };
    AxisLayout layout{cut(lane), cut(warp), {}};
    for (const Digit &digit : digits) layout.repeat(cut(digit).count, cut(digit).stride);
    return cuts_cleanly && layout.covers(count) ? std::optional(layout) : std::nullopt;
}

bool AxisLayout::covers(int extent) const {
    std::vector<Digit> all = digits;
    all.insert(all.end(), {lane, warp});
    std::sort(all.begin(), all.end(), [](const Digit &a, const Digit &b) { return a.stride < b.stride; });
    int covered = 1;
    for (const Digit &digit : all) {
        if (digit.count > 1 && digit.stride != covered) return false;
        covered *= digit.count;
    }
    return covered == extent;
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

}  // namespace halation::tile
