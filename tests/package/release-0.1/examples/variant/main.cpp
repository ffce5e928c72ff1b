// Runs the variant of documents.cpp, and checks it against the same documents as separate requests.
// With --time it also compares its speed with plain causal attention.
#include <chrono>

#include "support.hpp"

namespace {

constexpr int64_t kHeads = 16, kDim = 128;

halation::AttentionArgs causal_attention(example::Device &device, int64_t batch, int64_t length) {
    halation::AttentionArgs args;
    args.layout = HALATION_BSHD;
    args.q = device.random({batch, length, kHeads, kDim}, 1);
    args.k = device.random({batch, length, kHeads, kDim}, 2);
    args.v = device.random({batch, length, kHeads, kDim}, 3);
    args.out = device.bf16({batch, length, kHeads, kDim});
    return args;
}

halation::AttentionArgs with_documents(halation::AttentionArgs args, const halation_tensor &document_starts) {
    args.variant = "documents";
    args.variant_tensors = &document_starts;
    args.variant_tensor_count = 1;
    return args;
}

std::vector<example::Bf16> attend(example::Device &device, const halation::AttentionArgs &args) {
    device.reserve_workspace(args);
    halation::flash_attention(args, device.context);
    std::cout << "ran " << halation::explain(args, device.context).kernel << '\n';
    return device.read(args.out);
}

void check_against_requests(example::Device &device) {
    const std::vector<int32_t> starts{0, 100, 101, 333, 400};
    std::vector<int32_t> of_each_token;
    for (size_t n = 1; n < starts.size(); n++) of_each_token.resize(starts[n], starts[n - 1]);
    const int64_t length = starts.back();
    const halation_tensor document_starts = device.write(device.i32({1, length}), of_each_token);
    const halation::AttentionArgs packed = causal_attention(device, 1, length);

    halation::AttentionArgs apart;
    apart.q = halation::view(packed.q.data, HALATION_BF16, {length, kHeads, kDim});
    apart.k = halation::view(packed.k.data, HALATION_BF16, {length, kHeads, kDim});
    apart.v = halation::view(packed.v.data, HALATION_BF16, {length, kHeads, kDim});
    apart.out = device.bf16({length, kHeads, kDim});
    apart.q_indptr = apart.kv_indptr = device.indices(starts);

    const std::vector<example::Bf16> masked = attend(device, with_documents(packed, document_starts));
    example::expect_close("one sequence and four requests", masked, attend(device, apart));
}

double seconds_for(example::Device &device, const halation::AttentionArgs &args) {
    const int calls = device.is_cuda() ? 20 : 1;
    device.reserve_workspace(args);
    const auto start = std::chrono::steady_clock::now();
    for (int n = 0; n < calls; n++) halation::flash_attention(args, device.context);
    device.synchronize();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / calls;
}

// The two take turns, so that both meet the same clocks and the same neighbours.
void compare_speed(example::Device &device) {
    constexpr int kRounds = 11;
    const int64_t batch = device.is_cuda() ? 4 : 1, length = device.is_cuda() ? 4096 : 2048;
    std::vector<int32_t> of_each_token(batch * length);
    for (size_t n = 0; n < of_each_token.size(); n++)
        of_each_token[n] = static_cast<int32_t>(n % length / 1000 * 1000);
    const halation_tensor document_starts = device.write(device.i32({batch, length}), of_each_token);
    const halation::AttentionArgs plain = causal_attention(device, batch, length);
    std::vector<double> causal, masked;
    for (int round = 0; round < kRounds; round++) {
        causal.push_back(seconds_for(device, plain));
        masked.push_back(seconds_for(device, with_documents(plain, document_starts)));
    }
    for (auto *times : {&causal, &masked}) std::sort(times->begin(), times->end());
    std::cout << "median of " << kRounds << " at batch " << batch << ", length " << length << ": causal "
              << causal[kRounds / 2] * 1e6 << " us, with documents " << masked[kRounds / 2] * 1e6 << " us\n";
}

}  // namespace

int main(int argc, char **argv) {
    return example::run([&](example::Device &device) {
        check_against_requests(device);
        if (argc > 1 && std::string(argv[1]) == "--time") compare_speed(device);
    });
}
