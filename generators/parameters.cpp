#include "generators/parameters.h"

#include <charconv>
#include <sstream>
#include <stdexcept>

namespace halation {

Parameters::Parameters(const std::string &list) {
    std::istringstream stream(list);
    for (std::string pair; std::getline(stream, pair, ',');) {
        const size_t equals = pair.find('=');
        if (equals == std::string::npos || equals == 0)
            throw std::invalid_argument("schedule parameter '" + pair + "' is not of the form name=value");
        given_[pair.substr(0, equals)] = pair.substr(equals + 1);
    }
}

std::string Parameters::word(const std::string &name, const std::string &otherwise) {
    asked_.insert(name);
    const auto found = given_.find(name);
    return found == given_.end() ? otherwise : found->second;
}

int Parameters::integer(const std::string &name, int otherwise) {
    const std::string text = word(name, std::to_string(otherwise));
    int value = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error != std::errc() || end != text.data() + text.size())
        throw std::invalid_argument("schedule parameter " + name + " is '" + text + "', not an integer");
    return value;
}

void Parameters::refuse_unread(const std::string &schedule) const {
    for (const auto &[name, value] : given_) {
        if (asked_.count(name) != 0) continue;
        std::ostringstream message;
        message << "schedule " << schedule << " has no parameter '" << name << "'; it has:";
        for (const std::string &known : asked_) message << ' ' << known;
        throw std::invalid_argument(message.str());
    }
}

}  // namespace halation
