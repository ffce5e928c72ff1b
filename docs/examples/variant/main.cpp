// Runs the variant of documents.cpp, and checks it against the same documents as separate requests.
// With --time it also compares their speeds.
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
    constexpr int32_t kDocument = 1024;
    const int64_t documents = device.is_cuda() ? 8 : 2, length = documents * kDocument;
    std::vector<int32_t> of_each_token(length);
    for (int32_t token = 0; token < length; token++) of_each_token[token] = token / kDocument * kDocument;
    const halation_tensor document_starts = device.write(device.i32({1, length}), of_each_token);
    const halation::AttentionArgs requests = causal_attention(device, documents, kDocument),
                                  sequence =
                                      with_documents(causal_attention(device, 1, length), document_starts);
    std::vector<double> apart, packed;
    for (int round = 0; round < kRounds; round++) {
        apart.push_back(seconds_for(device, requests));
        packed.push_back(seconds_for(device, sequence));
    }
    for (auto *times : {&apart, &packed}) std::sort(times->begin(), times->end());
    std::cout << "median of " << kRounds << " for " << documents << " documents: as requests "
              << apart[kRounds / 2] * 1e6 << " us, by the variant " << packed[kRounds / 2] * 1e6 << " us\n";
}

}  // namespace

int main(int argc, char **argv) {
    return example::run([&](example::Device &device) {
        check_against_requests(device);
        if (argc > 1 && std::string(argv[1]) == "--time") compare_speed(device);
    });
}
