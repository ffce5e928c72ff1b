// Shards one long request's cache over MPI ranks. Each rank attends to its own pages, and rank 0 joins the
// results with merge states. It then checks them against one rank that holds every page.
//   mpiexec -n 2 ./mpi
#include <mpi.h>

#include <numeric>

#include "support.hpp"

namespace {

using example::Bf16;
constexpr int32_t kHeads = 8, kKvHeads = 2, kDim = 128, kPage = 16, kLength = 10001;

struct State {
    std::vector<Bf16> out;
    std::vector<float> lse;
};

// The newest token's attention to pages `rank`, `rank + ranks`, and so on. It sees every key, so the order
// of the pages does not matter, and only the last one can be short.
State attend_to_shard(example::Device &device, int rank, int ranks) {
    std::vector<Bf16> keys, values;
    int32_t pages = 0, length = 0;
    for (int32_t page = rank; page * kPage < kLength; page += ranks, pages++) {
        const std::vector<Bf16> both = example::random_numbers(2 * kPage * kKvHeads * kDim, page + 1);
        const auto middle = both.begin() + kPage * kKvHeads * kDim;
        keys.insert(keys.end(), both.begin(), middle);
        values.insert(values.end(), middle, both.end());
        length += std::min(kPage, kLength - page * kPage);
    }
    std::vector<int32_t> table(pages);
    std::iota(table.begin(), table.end(), 0);

    halation::AttentionArgs args;
    args.q = device.random({1, kHeads, kDim}, 0);
    args.k_cache = device.write(device.bf16({pages, kPage, kKvHeads, kDim}), keys);
    args.v_cache = device.write(device.bf16({pages, kPage, kKvHeads, kDim}), values);
    args.block_table = device.write(device.i32({1, pages}), table);
    args.kv_lens = device.indices({length});
    args.out = device.bf16({1, kHeads, kDim});
    args.lse = device.tensor<float>(HALATION_F32, {1, kHeads});
    device.reserve_workspace(args);
    halation::paged_attention(args, device.context);
    return {device.read(args.out), device.read<float>(args.lse)};
}

void attend_together(example::Device &device) {
    int rank = 0, ranks = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    const State own = attend_to_shard(device, rank, ranks);

    State all{std::vector<Bf16>(ranks * own.out.size()), std::vector<float>(ranks * own.lse.size())};
    MPI_Gather(own.out.data(), kHeads * kDim, MPI_UINT16_T, all.out.data(), kHeads * kDim, MPI_UINT16_T, 0,
               MPI_COMM_WORLD);
    MPI_Gather(own.lse.data(), kHeads, MPI_FLOAT, all.lse.data(), kHeads, MPI_FLOAT, 0, MPI_COMM_WORLD);
    if (rank != 0) return;

    halation::MergeArgs merge;
    merge.outs = device.write(device.bf16({ranks, 1, kHeads, kDim}), all.out);
    merge.lses = device.write(device.tensor<float>(HALATION_F32, {ranks, 1, kHeads}), all.lse);
    merge.out = device.bf16({1, kHeads, kDim});
    halation::merge_states(merge, device.context);
    example::expect_close(std::to_string(ranks) + " ranks and one", device.read(merge.out),
                          attend_to_shard(device, 0, 1).out);
}

}  // namespace

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    const int status = example::run(attend_together);
    if (status != 0) MPI_Abort(MPI_COMM_WORLD, status);
    MPI_Finalize();
    return status;
}
