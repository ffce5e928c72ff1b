// One attention layer of an engine. Its tensors have fixed shapes and addresses, and a step changes only
// their contents, so on CUDA one captured graph serves every step.
#pragma once
#include "support.hpp"

namespace engine {

constexpr int32_t kHeads = 8, kKvHeads = 2, kDim = 128;
constexpr int32_t kPage = 16, kPages = 40, kMaxPages = 20;  // in the cache, and for one request
constexpr int32_t kTokenBudget = 64, kMaxRunning = 4;       // in one step
// The last row of the batch is padding: a request without keys, which takes the unused tokens.
constexpr int32_t kBatch = kMaxRunning + 1;

// What the scheduler decided for one step.
struct Step {
    std::vector<example::Bf16> q, k, v;
    std::vector<int32_t> slots, q_indptr{0}, kv_lens, block_table;

    int32_t tokens() const { return q_indptr.back(); }

    void pad() {
        slots.resize(kTokenBudget, -1);
        q_indptr.resize(kBatch, tokens());
        q_indptr.push_back(kTokenBudget);
        kv_lens.resize(kBatch, 0);
    }
};

class Layer {
public:
    explicit Layer(example::Device &device) : device_(device) {
        append_.k = device.bf16({kTokenBudget, kKvHeads, kDim});
        append_.v = device.bf16({kTokenBudget, kKvHeads, kDim});
        append_.slots = device.i32({kTokenBudget});
        attention_.k_cache = append_.k_cache = device.bf16({kPages, kPage, kKvHeads, kDim});
        attention_.v_cache = append_.v_cache = device.bf16({kPages, kPage, kKvHeads, kDim});
        attention_.q = device.random({kTokenBudget, kHeads, kDim}, 0);
        attention_.out = device.bf16({kTokenBudget, kHeads, kDim});
        attention_.q_indptr = device.i32({kBatch + 1});
        attention_.kv_lens = device.i32({kBatch});
        attention_.block_table = device.i32({kBatch, kMaxPages});
        device.reserve_workspace(attention_);
    }

    std::vector<example::Bf16> run(Step step) {
        step.pad();
        device_.write(attention_.q, step.q);
        device_.write(append_.k, step.k);
        device_.write(append_.v, step.v);
        device_.write(append_.slots, step.slots);
        device_.write(attention_.q_indptr, step.q_indptr);
        device_.write(attention_.kv_lens, step.kv_lens);
        device_.write(attention_.block_table, step.block_table);
        if (device_.is_cuda())
            replay();
        else
            launch();
        return device_.read(attention_.out);
    }

private:
    // Chunks of prompts and single decoded tokens go into the same two calls.
    void launch() const {
        halation::append_kv(append_, device_.context);
        halation::paged_attention(attention_, device_.context);
    }

    void replay() {
#ifdef EXAMPLE_HAS_CUDA
        auto *stream = static_cast<cudaStream_t>(device_.context.stream);
        if (!graph_) {
            cudaGraph_t captured = nullptr;
            cudaGraphExec_t ready = nullptr;
            example::check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
            launch();
            example::check(cudaStreamEndCapture(stream, &captured));
            example::check(cudaGraphInstantiateWithFlags(&ready, captured, 0));
            example::check(cudaGraphDestroy(captured));
            graph_.reset(ready, cudaGraphExecDestroy);
            std::cout << "captured the graph that every step replays\n";
        }
        example::check(cudaGraphLaunch(static_cast<cudaGraphExec_t>(graph_.get()), stream));
#endif
    }

    example::Device &device_;
    halation::AppendArgs append_;
    halation::AttentionArgs attention_;
    std::shared_ptr<void> graph_;
};

}  // namespace engine
