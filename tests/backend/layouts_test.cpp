// Which thread holds which element.
#include <gmock/gmock.h>

#include "generators/backend/targets/architecture.h"

namespace halation::tile {
namespace {

TEST(Layouts, EveryInstructionsResultCoversItsTileOnce) {
    for (const Architecture &architecture : Architecture::all()) {
        for (const Instruction &instruction : architecture.instructions)
            for (const int interleave : {1, 2}) {
                const AxisLayout m = instruction.result_m.cover(64, interleave, 1, 2),
                                 n = instruction.result_n.cover(64, interleave, 2, 2);
                std::map<std::pair<int, int>, int> holders;
                for (int thread = 0; thread < 4 * architecture.warp_size; thread++) {
                    const auto start = [&](const AxisLayout &axis) {
                        return axis.warp.of(thread / architecture.warp_size) +
                               axis.lane.of(thread % architecture.warp_size);
                    };
                    for (int reg = 0; reg < m.registers() * n.registers(); reg++)
                        holders[{start(m) + m.offset(reg / n.registers()),
                                 start(n) + n.offset(reg % n.registers())}]++;
                }
                EXPECT_EQ(holders.size(), 64 * 64) << instruction.name;
                EXPECT_THAT(holders,
                            testing::Each(testing::Pair(testing::Pair(testing::Lt(64), testing::Lt(64)), 1)))
                    << instruction.name;
            }
    }
}

// The worked example of ir/layout.h.
TEST(Layouts, APartTakesSomeOfTheDigits) {
    const AxisLayout columns = Architecture::named("sm_80").instructions[0].result_n.cover(16, 1, 1, 1);
    EXPECT_EQ(columns.lane.of(5) + columns.offset(3), 11);
    const auto described = [&](int unit, int count) {
        const std::optional<AxisLayout> part = columns.part(unit, count);
        return part ? part->describe() : "none";
    };
    EXPECT_EQ(described(8, 2), "(register % 2)");
    EXPECT_EQ(described(1, 4), "lane % 2 * 2 + (register % 2)");
    EXPECT_EQ(described(4, 4), "lane / 2 % 2 + (register % 2 * 2)");
    EXPECT_EQ(described(3, 2), "none");
}

TEST(Layouts, ARunIsAlignedInEveryThread) {
    const Fragment six_each{{1, 8, 6}, 6, 1, 48};
    EXPECT_EQ(six_each.cover(96, 1, 1, 1).run(), 2);
}

}  // namespace
}  // namespace halation::tile
