// Counts the passes that a warp's accesses make over the banks of shared memory.
#pragma once
#include <array>
#include <cstdint>
#include <map>
#include <vector>

#include "tests/simulator/chip.h"
#include "tests/simulator/simulator.h"

namespace halation::simulator {

class BankCounter {
public:
    BankCounter(const Chip &chip, Counts &counts) : chip_(chip), counts_(counts) {}

    // Lanes run one after another, so the nth access of each at one place in the code is one instruction.
    void note(const void *place, int lane, uint32_t address, uint32_t bytes, bool writes);
    // Counts what was noted. Call it when the warp's lanes are all at the same point.
    void settle();

private:
    struct Place {
        uint32_t bytes = 0;
        bool writes = false;
        std::array<std::vector<uint32_t>, 64> addresses;  // by lane
    };
    void count(const Place &place, size_t instruction);

    const Chip &chip_;
    Counts &counts_;
    std::map<const void *, Place> places_;
};

}  // namespace halation::simulator
