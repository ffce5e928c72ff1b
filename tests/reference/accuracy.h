// Holds results to the accuracy that docs/api.md promises.
#pragma once
#include <string>

#include "tests/reference/attention.h"

namespace halation::reference {

class Accuracy {
public:
    explicit Accuracy(int32_t type, double softcap = 0) : type_(type), softcap_(softcap) {}

    // `out` and `lse` point at one row's results on the host. `lse` may be null.
    void add(const RowIndex &index, const Row &expected, const void *out, const void *lse);

    double relative_l2() const;
    // Empty if every row so far is within the bounds.
    std::string fault() const;

private:
    void note(const RowIndex &index, const std::string &what, double got, double expected);

    int32_t type_;
    double softcap_;
    double squared_error_ = 0, squared_size_ = 0;
    int64_t values_ = 0, wrong_ = 0;
    std::string first_fault_;
};

}  // namespace halation::reference
