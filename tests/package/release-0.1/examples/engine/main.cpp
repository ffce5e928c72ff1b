// An engine's loop with continuous batching: requests join as pages come free, prompts run in chunks beside
// other requests' decoding, and each step is one append and one attention call. Random numbers stand in for
// the model. Each finished request is checked against attention over its whole sequence at once.
#include <list>
#include <numeric>

#include "layer.hpp"

namespace engine {
namespace {

using example::Bf16;
constexpr int32_t kQueryRow = kHeads * kDim, kKeyRow = kKvHeads * kDim;

struct Request {
    int32_t prompt, length;  // in tokens; the length counts those that it will generate too
    std::vector<Bf16> q, k, v, out;
    std::vector<int32_t> pages;
    int32_t cached = 0, scheduled = 0;

    Request(int32_t prompt, int32_t generated, unsigned seed)
        : prompt(prompt),
          length(prompt + generated),
          q(example::random_numbers(length * kQueryRow, 3 * seed)),
          k(example::random_numbers(length * kKeyRow, 3 * seed + 1)),
          v(example::random_numbers(length * kKeyRow, 3 * seed + 2)) {}

    size_t pages_needed() const { return (length + kPage - 1) / kPage; }
};

void append_rows(std::vector<Bf16> &to, const std::vector<Bf16> &from, int32_t first, int32_t count,
                 int32_t row) {
    to.insert(to.end(), from.begin() + first * row, from.begin() + (first + count) * row);
}

// Requests are served in the order of arrival, so those that decode come before the newest one's prompt.
Step schedule(std::list<Request> &running) {
    Step step;
    for (Request &request : running) {
        const int32_t first = request.cached;
        const int32_t count = std::min(std::max(request.prompt - first, 1), kTokenBudget - step.tokens());
        request.scheduled = count;
        append_rows(step.q, request.q, first, count, kQueryRow);
        append_rows(step.k, request.k, first, count, kKeyRow);
        append_rows(step.v, request.v, first, count, kKeyRow);
        for (int32_t token = first; token < first + count; token++)
            step.slots.push_back(request.pages[token / kPage] * kPage + token % kPage);
        step.q_indptr.push_back(step.tokens() + count);
        step.kv_lens.push_back(first + count);
        step.block_table.insert(step.block_table.end(), request.pages.begin(), request.pages.end());
        step.block_table.resize(step.kv_lens.size() * kMaxPages, -1);
    }
    return step;
}

void check(example::Device &device, const Request &request) {
    halation::AttentionArgs args;
    args.layout = HALATION_BSHD;
    args.q = device.write(device.bf16({1, request.length, kHeads, kDim}), request.q);
    args.k = device.write(device.bf16({1, request.length, kKvHeads, kDim}), request.k);
    args.v = device.write(device.bf16({1, request.length, kKvHeads, kDim}), request.v);
    args.out = device.bf16({1, request.length, kHeads, kDim});
    device.reserve_workspace(args);
    halation::flash_attention(args, device.context);
    example::expect_close("a request of " + std::to_string(request.length) + " tokens", request.out,
                          device.read(args.out));
}

void serve(example::Device &device) {
    std::list<Request> waiting{{150, 20, 1}, {7, 40, 2},  {64, 5, 3}, {290, 12, 4},
                               {1, 30, 5},   {33, 17, 6}, {100, 1, 7}},
        running;
    std::vector<int32_t> free_pages(kPages);
    std::iota(free_pages.begin(), free_pages.end(), 0);
    Layer layer(device);

    int steps = 0;
    for (; !waiting.empty() || !running.empty(); steps++) {
        while (!waiting.empty() && running.size() < kMaxRunning &&
               waiting.front().pages_needed() <= free_pages.size()) {
            running.splice(running.end(), waiting, waiting.begin());
            const size_t needed = running.back().pages_needed();
            running.back().pages.assign(free_pages.rbegin(),
                                        free_pages.rbegin() + static_cast<ptrdiff_t>(needed));
            free_pages.resize(free_pages.size() - needed);
        }

        const std::vector<Bf16> out = layer.run(schedule(running));

        int32_t first = 0;
        for (Request &request : running) {
            append_rows(request.out, out, first, request.scheduled, kQueryRow);
            first += request.scheduled;
            request.cached += request.scheduled;
            if (request.cached < request.length) continue;
            check(device, request);
            free_pages.insert(free_pages.end(), request.pages.begin(), request.pages.end());
        }
        running.remove_if([](const Request &request) { return request.cached == request.length; });
    }
    std::cout << "served every request in " << steps << " steps\n";
}

}  // namespace
}  // namespace engine

int main() { return example::run(engine::serve); }
