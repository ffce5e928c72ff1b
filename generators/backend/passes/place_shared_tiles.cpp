#include "generators/backend/passes/passes.h"

namespace halation::tile {

void place_shared_tiles(Program &program, int reserved) {
    std::vector<Tile *> shared;
    for (auto &[name, tile] : program.tiles)
        if (tile.shared && tile.host.empty()) shared.push_back(&tile);
    // A swizzle repeats every 8 rows and must start on such a boundary. Widest first wastes nothing.
    std::stable_sort(shared.begin(), shared.end(),
                     [](const Tile *a, const Tile *b) { return a->panel_width() > b->panel_width(); });
    int end = 0;
    const Tile *largest = nullptr;
    for (Tile *tile : shared) {
        const int alignment = std::max(16, 8 * tile->panel_width());
        tile->offset = (end + alignment - 1) / alignment * alignment;
        end = tile->offset + tile->stage_bytes() * tile->depth;
        if (largest == nullptr || tile->stage_bytes() * tile->depth > largest->stage_bytes() * largest->depth)
            largest = tile;
    }
    for (Tile *tile : shared) {
        tile->barriers = end;
        if (tile->from_producer) end += 2 * 8 * tile->depth;
    }
    for (auto &[name, tile] : program.tiles)
        if (const auto host = program.tiles.find(tile.host); host != program.tiles.end())
            tile.offset = host->second.offset + host->second.stage_bytes() * (host->second.depth - 1);
    constexpr int kMostStoreRuns = 4;
    // The scratch for stores must not cost the processor a resident CTA, each of which takes a KiB more than
    // its own.
    const int room = (program.architecture->shared_bytes + 1024) / program.directives.resident_blocks - 1024;
    if (program.has_producer() && program.architecture->has(kMatrixStores)) {
        const int run_bytes = program.directives.warps * kStoreRunBytes;
        program.store_scratch = (end + 127) / 128 * 128;
        program.store_runs =
            std::clamp((room - reserved - program.store_scratch) / run_bytes, 0, kMostStoreRuns);
        if (program.store_runs > 0) end = program.store_scratch + program.store_runs * run_bytes;
    }
    program.shared_bytes = end;
    program.stage = Stage::placed;
    if (largest != nullptr && end + reserved > program.architecture->shared_bytes)
        refuse(largest->func, "its ring of ", largest->depth, " takes ",
               largest->stage_bytes() * largest->depth, " bytes, and all tiles need ", end + reserved,
               " bytes of shared memory, but ", program.architecture->name, " has ",
               program.architecture->shared_bytes);
}

}  // namespace halation::tile
