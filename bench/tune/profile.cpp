#include "bench/tune/profile.h"

#include <filesystem>

#include "bench/support/words.h"
#include "bench/tune/text_file.h"
#include "runtime/abi/kernel_table.h"

namespace halation::tuning {

using internal::text;
using support::lower_case;
using support::refuse;

Fields fields_of(const std::vector<std::string> &words) {
    Fields fields;
    for (const std::string &word : words)
        if (const size_t equals = word.find('='); equals != std::string::npos)
            fields[word.substr(0, equals)] = word.substr(equals + 1);
    return fields;
}

Calls Calls::of(const benchmarks::Workload &workload) {
    const int64_t group = workload.heads / workload.kv_heads;
    const auto is_prefill = [&](int64_t tokens) { return tokens * group > internal::kMostNarrowRows; };
    const auto [shortest, longest] = std::minmax_element(workload.q_lens.begin(), workload.q_lens.end());
    if (is_prefill(*shortest) != is_prefill(*longest))
        refuse("the shape '", workload.description,
               "' mixes decode and prefill; give the two as separate shapes");
    return {workload.mla ? workload.latent_dim() : workload.key_dim, group, is_prefill(*longest)};
}

std::string profile_line(const Calls &calls, const Fields &kernel) {
    std::string line = text("target=", kernel.at("architecture"), " phase=", calls.phase(),
                            " head_dim=", calls.head_dim, " group=", calls.group);
    for (const char *name : {"type", "generator", "dims", "options", "schedule", "parameters"})
        if (!kernel.at(name).empty()) line += text(" ", name, "=", kernel.at(name));
    return line;
}

std::vector<std::string> read_profile(const std::string &path) {
    if (!std::filesystem::exists(path) || std::filesystem::is_empty(path)) return {kProfileHeader};
    std::vector<std::string> lines = read_lines(path);
    const auto first = std::find_if(lines.begin(), lines.end(),
                                    [](const std::string &line) { return !words_of(line).empty(); });
    if (first == lines.end() || lower_case(joined(words_of(*first), " ")) != kProfileHeader)
        refuse(path, " does not begin with '", kProfileHeader,
               "', so it is left alone; choose another --output");
    return lines;
}

void remove_rivals(std::vector<std::string> &profile, const std::string &line) {
    const auto reach = [](const std::string &rule) {
        Fields fields = fields_of(words_of(lower_case(rule)));
        fields.erase("schedule");
        fields.erase("parameters");
        return fields;
    };
    const auto is_rival = [&](const std::string &other) { return reach(other) == reach(line); };
    profile.erase(std::remove_if(profile.begin(), profile.end(), is_rival), profile.end());
}

}  // namespace halation::tuning
