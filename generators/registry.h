// Schedules and variants register themselves by name, so that a user's file can add one.
#pragma once
#include <map>
#include <stdexcept>
#include <string>
#include <utility>

namespace halation {

template <class Entry>
class Registered {
public:
    // Use as a global: `const Registered<AttentionSchedule> mine("mine", {tiling, apply});`
    Registered(const std::string &name, Entry entry) { all().emplace(name, std::move(entry)); }

    static const Entry &find(const std::string &name, const std::string &what) {
        if (all().count(name) == 1) return all().find(name)->second;
        if (all().count(name) > 1) throw std::invalid_argument("more than one " + what + " is named " + name);
        std::string message = "no " + what + " is named '" + name + "'; there are:";
        for (const auto &[known, entry] : all()) message += " " + known;
        throw std::invalid_argument(all().empty() ? message + " none" : message);
    }

private:
    static std::multimap<std::string, Entry> &all() {
        static std::multimap<std::string, Entry> entries;
        return entries;
    }
};

}  // namespace halation
