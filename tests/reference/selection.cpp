#include "tests/reference/selection.h"

#include <algorithm>
#include <cmath>

#include "runtime/error.h"

namespace halation::reference {

std::string selection_fault(const Attention &attention, int64_t request, int64_t token, const float *weights,
                            const std::vector<int32_t> &chosen) {
    // A key that is left out may pass one that is chosen by this much of the largest sum of magnitudes.
    constexpr double kTolerance = 2e-3;
    const auto keys = static_cast<size_t>(attention.kv_len(request));
    std::vector<double> scores(keys), sizes(keys);
    std::vector<bool> left_out(keys);
    for (int64_t head = 0; head < attention.heads(); head++) {
        const std::vector<double> products = attention.products({request, token, head});
        for (size_t key = 0; key < keys; key++) {
            const double term = weights[head] * std::max(products[key], 0.0);
            scores[key] += term;
            sizes[key] += std::abs(term);
            left_out[key] = !std::isinf(products[key]);
        }
    }
    const std::string list = internal::text("the list of request ", request, ", token ", token);
    const size_t wanted = std::min<size_t>(std::count(left_out.begin(), left_out.end(), true), chosen.size());
    double least = INFINITY;
    for (size_t n = 0; n < chosen.size(); n++) {
        const auto key = static_cast<size_t>(chosen[n]);
        if (n < wanted ? key >= keys || !left_out[key] : chosen[n] != -1)
            return internal::text(list, " has ", chosen[n], " at ", n, "; it needs ", wanted,
                                  " different visible keys, and then -1");
        if (n >= wanted) continue;
        left_out[key] = false;
        least = std::min(least, scores[key]);
    }
    const double largest = keys > 0 ? *std::max_element(sizes.begin(), sizes.end()) : 0;
    for (size_t key = 0; key < keys; key++)
        if (left_out[key] && !(scores[key] <= least + kTolerance * largest))
            return internal::text(list, " lacks key ", key, ", which scores ", scores[key],
                                  ", and has one that scores ", least);
    return "";
}

}  // namespace halation::reference
