#include "tests/simulator/bank_conflicts.h"

#include <algorithm>
#include <set>

namespace halation::simulator {
namespace {

// Lanes can conflict only within a pass. A pass serves as many neighbours as fill the banks, except in
// AMD's 16-byte reads, which mix quads of lanes from the two halves of each 32.
int pass_of(const Chip &chip, int lane, uint32_t bytes, bool writes, uint32_t banks) {
    if (chip.is_nvidia() || writes || bytes < 16) return lane / int(banks * 4 / std::max(bytes, 4U));
    constexpr std::array<int, 8> kOf32Banks = {0, 1, 2, 3, 1, 0, 3, 2};
    constexpr std::array<int, 8> kOf64Banks = {0, 1, 1, 0, 1, 0, 0, 1};
    return lane / 32 * 4 + (banks == 32 ? kOf32Banks : kOf64Banks)[size_t(lane % 32 / 4)];
}

}  // namespace

void BankCounter::note(const void *place, int lane, uint32_t address, uint32_t bytes, bool writes) {
    Place &noted = places_[place];
    noted.bytes = bytes;
    noted.writes = writes;
    noted.addresses[size_t(lane)].push_back(address);
}

void BankCounter::settle() {
    for (const auto &[where, place] : places_) {
        size_t instructions = 0;
        for (const auto &of_lane : place.addresses) instructions = std::max(instructions, of_lane.size());
        for (size_t instruction = 0; instruction < instructions; instruction++) count(place, instruction);
    }
    places_.clear();
}

void BankCounter::count(const Place &place, size_t instruction) {
    const uint32_t banks = chip_.family == Family::cdna4 && !place.writes && place.bytes >= 8 ? 64 : 32;
    std::map<int, std::set<uint32_t>> words_by_pass;
    for (int lane = 0; lane < chip_.warp_size; lane++) {
        const std::vector<uint32_t> &addresses = place.addresses[size_t(lane)];
        if (instruction >= addresses.size()) continue;
        std::set<uint32_t> &words = words_by_pass[pass_of(chip_, lane, place.bytes, place.writes, banks)];
        for (uint32_t byte = 0; byte < place.bytes; byte += 4)
            words.insert((addresses[instruction] + byte) / 4);
    }
    for (const auto &[pass, words] : words_by_pass) {
        std::array<int, 64> depth{};
        for (const uint32_t word : words) depth[word % banks]++;
        counts_.shared_passes++;
        counts_.conflict_passes += *std::max_element(depth.begin(), depth.end()) - 1;
    }
}

}  // namespace halation::simulator
