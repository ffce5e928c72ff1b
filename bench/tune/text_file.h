// Reads the text files that people write for the tuner, however their editor saved them.
#pragma once
#include <string>
#include <vector>

namespace halation::tuning {

// Without a byte order mark, carriage returns or tabs. Refuses a file that cannot be read, and UTF-16.
std::vector<std::string> read_lines(const std::string &path);
// Replaces the file in one step, so that a failure leaves the old one.
void write_lines(const std::string &path, const std::vector<std::string> &lines);

// The words before any '#'. Spaces around '=' are dropped.
std::vector<std::string> words_of(const std::string &line, const std::string &separators = " ");
std::string joined(const std::vector<std::string> &words, const std::string &separator);

}  // namespace halation::tuning
