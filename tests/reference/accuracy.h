// Holds results to the accuracy that docs/api.md promises.
#pragma once
#include <string>

#include "tests/reference/attention.h"

namespace halation::reference {

class Accuracy {
public:
    explicit Accuracy(int32_t type, double softcap = 0)
        : type_(type), bounds_(bounds_of(type)), softcap_(softcap) {}
    Accuracy(const halation_attention_args &args, bool on_cpu);

    // `out` and `lse` point at one row's results on the host. `lse` may be null.
    void add(const RowIndex &index, const Row &expected, const void *out, const void *lse);

    double relative_l2() const;
    // Empty if every row so far is within the bounds.
    std::string fault() const;

private:
    struct Bounds {
        double element;  // an element's error over the weighted mean of |v|
        double overall;  // relative L2
        double floor;    // the spacing of the type's subnormal numbers, or what f32 arithmetic flushes
        double lse = 1e-3;
    };

    static Bounds bounds_of(int32_t type);
    void note(const RowIndex &index, const std::string &what, double got, double expected);

    int32_t type_;
    Bounds bounds_;
    double softcap_;
    double squared_error_ = 0, squared_size_ = 0;
    int64_t values_ = 0, wrong_ = 0;
    std::string first_fault_;
};

}  // namespace halation::reference
