#include "bench/tune/text_file.h"

#include <filesystem>
#include <fstream>

#include "bench/support/words.h"

namespace halation::tuning {
namespace {

using support::refuse;

void replace_all(std::string &text, const std::string &from, const std::string &to) {
    for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
        text.replace(at, from.size(), to);
}

}  // namespace

std::vector<std::string> read_lines(const std::string &path) {
    std::ifstream file(path, std::ios::binary);
    if (!file || std::filesystem::is_directory(path)) refuse("cannot read ", path);
    std::string text(std::istreambuf_iterator<char>(file), {});
    if (text.find('\0') != std::string::npos) refuse(path, " is UTF-16 or not text; save it as UTF-8");
    replace_all(text, "\xEF\xBB\xBF", "");
    replace_all(text, "\r\n", "\n");
    replace_all(text, "\r", "\n");
    for (const char *space : {"\t", "\xC2\xA0"}) replace_all(text, space, " ");
    std::vector<std::string> lines;
    std::istringstream stream(text);
    for (std::string line; std::getline(stream, line);) lines.push_back(line);
    return lines;
}

void write_lines(const std::string &path, const std::vector<std::string> &lines) {
    const std::string draft = path + ".partial";
    if (!(std::ofstream(draft) << joined(lines, "\n") << '\n' << std::flush)) refuse("cannot write ", path);
    std::filesystem::rename(draft, path);
}

std::vector<std::string> words_of(const std::string &line, const std::string &separators) {
    const std::string text = line.substr(0, line.find('#'));
    std::vector<std::string> words;
    for (size_t at = 0; (at = text.find_first_not_of(separators, at)) != std::string::npos;) {
        const size_t end = text.find_first_of(separators, at);
        const std::string word = text.substr(at, end - at);
        const bool continues =
            !words.empty() &&
            (word.front() == '=' || (words.back().back() == '=' && word.find('=') == std::string::npos));
        if (continues)
            words.back() += word;
        else
            words.push_back(word);
        at = end;
    }
    return words;
}

std::string joined(const std::vector<std::string> &words, const std::string &separator) {
    std::string text;
    for (size_t n = 0; n < words.size(); n++) text += (n > 0 ? separator : "") + words[n];
    return text;
}

}  // namespace halation::tuning
