// A schedule's parameters, as the kernel list gives them: "rows=128,stages=2".
#pragma once
#include <map>
#include <set>
#include <string>

namespace halation {

class Parameters {
public:
    Parameters() = default;
    explicit Parameters(const std::string &list);

    int integer(const std::string &name, int otherwise);
    std::string word(const std::string &name, const std::string &otherwise);
    // Throws if one was given that nothing asked for, since a misspelling would change nothing.
    void refuse_unread(const std::string &schedule) const;

private:
    std::map<std::string, std::string> given_;
    std::set<std::string> asked_;
};

}  // namespace halation
