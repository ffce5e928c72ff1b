#include "bench/tool/case_file.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <set>

#include "bench/support/words.h"

namespace halation::tool {
namespace {

using nlohmann::json;
using support::in_quotes;
using support::refuse;

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "safetensors files are little-endian");

constexpr std::array<std::pair<const char *, int32_t>, 11> kTypes{{
    {"BF16", HALATION_BF16},
    {"F16", HALATION_F16},
    {"F32", HALATION_F32},
    {"F8_E4M3", HALATION_F8_E4M3FN},
    {"F8_E4M3FNUZ", HALATION_F8_E4M3FNUZ},
    {"F8_E5M2", HALATION_F8_E5M2},
    {"I32", HALATION_I32},
    {"I64", HALATION_I64},
    {"BOOL", HALATION_BOOL},
    {"U8", HALATION_U8},
    {"F8_E8M0", HALATION_F8_E8M0},
}};
constexpr const char *kOptionsKey = "__metadata__";

// A tensor's place among the bytes that follow the header.
struct Span {
    std::string name;
    uint64_t begin, end;
};

void read_exactly(std::istream &stream, void *to, uint64_t bytes) {
    if (bytes > 0 && !stream.read(static_cast<char *>(to), static_cast<std::streamsize>(bytes)))
        internal::fail(HALATION_INTERNAL_ERROR, "reading the case file failed");
}

json parse_header(const std::string &text) {
    constexpr int kDeepest = 3;  // the header, a tensor, its shape
    std::vector<std::set<std::string>> keys;
    const auto watch = [&](int depth, json::parse_event_t event, const json &value) {
        if (depth > kDeepest) refuse("the header is nested more than ", kDeepest, " deep");
        if (event == json::parse_event_t::object_start) keys.emplace_back();
        if (event == json::parse_event_t::object_end) keys.pop_back();
        if (event == json::parse_event_t::key && !keys.back().insert(value.get<std::string>()).second)
            refuse("the header has ", in_quotes(value.get<std::string>()), " twice");
        // The parser's work on each member grows with the number of its siblings.
        if (!keys.empty() && keys.back().size() > kMostEntries)
            refuse("the header has more than ", kMostEntries, " tensors or options");
        if (event == json::parse_event_t::object_start && depth > 1)
            refuse("the header has an object inside a tensor or an option");
        return true;
    };
    if (text.empty() || text.front() != '{') refuse("the header is not a JSON object");
    json header = json::parse(text, watch, false);
    if (header.is_discarded()) refuse("the header is not valid JSON");
    return header;
}

std::vector<uint64_t> whole_numbers(const json &entry, const char *field, const std::string &name) {
    const auto list = entry.find(field);
    if (list == entry.end() || !list->is_array() ||
        !std::all_of(list->begin(), list->end(), [](const json &x) { return x.is_number_unsigned(); }))
        refuse("tensor ", in_quotes(name), " needs ", field,
               ", a list of whole numbers that are not negative");
    return list->get<std::vector<uint64_t>>();
}

int32_t read_type(const json &entry, const std::string &name) {
    const auto field = entry.find("dtype");
    const std::string word = field != entry.end() && field->is_string() ? field->get<std::string>() : "";
    std::string allowed;
    for (const auto &[spelling, type] : kTypes) {
        if (word == spelling) return type;
        allowed += internal::text(allowed.empty() ? "" : ", ", spelling);
    }
    refuse("tensor ", in_quotes(name), " has dtype ", in_quotes(word), ", but it must be one of ", allowed);
}

support::Shape read_shape(const json &entry, const std::string &name, uint64_t data_bytes) {
    const std::vector<uint64_t> extents = whole_numbers(entry, "shape", name);
    if (extents.size() > HALATION_MAX_RANK)
        refuse("tensor ", in_quotes(name), " has ", extents.size(), " dimensions, but the most is ",
               HALATION_MAX_RANK);
    const bool empty = std::count(extents.begin(), extents.end(), 0) != 0;
    uint64_t room = empty ? kLargestEmptyShape : data_bytes;
    for (const uint64_t extent : extents) {
        if (extent > kLargestExtent)
            refuse("tensor ", in_quotes(name), " has an extent of ", extent, ", but the most is ",
                   kLargestExtent);
        room /= std::max<uint64_t>(extent, 1);
    }
    if (room == 0 && empty)
        refuse("tensor ", in_quotes(name), " is empty, but its other extents multiply to more than ",
               kLargestEmptyShape);
    if (room == 0)
        refuse("the file is truncated or its header is wrong: the shape of tensor ", in_quotes(name),
               " does not fit in ", data_bytes, " bytes of data");
    return {extents.begin(), extents.end()};
}

Span read_span(const json &entry, const std::string &name, const StoredTensor &tensor) {
    const std::vector<uint64_t> offsets = whole_numbers(entry, "data_offsets", name);
    const uint64_t bytes = support::element_count(tensor.shape) * support::element_bytes(tensor.type);
    if (offsets.size() != 2 || offsets[1] < offsets[0] || offsets[1] - offsets[0] != bytes)
        refuse("the data_offsets of tensor ", in_quotes(name), " must be two numbers that are ", bytes,
               " bytes apart, as its shape and dtype need");
    return {name, offsets[0], offsets[1]};
}

// Sorts the spans, which must cover the data once and exactly.
void check_spans(std::vector<Span> &spans, uint64_t data_bytes) {
    std::sort(spans.begin(), spans.end(), [](const Span &a, const Span &b) {
        return std::tie(a.begin, a.end) < std::tie(b.begin, b.end);
    });
    uint64_t covered = 0;
    const Span *previous = nullptr;
    for (const Span &span : spans) {
        if (span.end > data_bytes)
            refuse("the file is truncated: tensor ", in_quotes(span.name), " ends at byte ", span.end, " of ",
                   data_bytes);
        if (span.begin == span.end) continue;
        if (previous != nullptr && span.begin < previous->end)
            refuse("tensors ", in_quotes(previous->name), " and ", in_quotes(span.name), " overlap");
        covered += span.end - span.begin;
        previous = &span;
    }
    if (covered != data_bytes)
        refuse("the file has ", data_bytes - covered, " bytes that belong to no tensor");
}

std::map<std::string, std::string> read_options(const json &entry) {
    std::map<std::string, std::string> options;
    if (entry.is_null()) return options;
    if (!entry.is_object()) refuse(kOptionsKey, " must be an object");
    for (const auto &option : entry.items()) {
        if (!option.value().is_string()) refuse("option ", in_quotes(option.key()), " must be a string");
        options[option.key()] = option.value().get<std::string>();
    }
    return options;
}

}  // namespace

CaseFile read_case_file(std::istream &stream) {
    const std::streamoff length = stream.seekg(0, std::ios::end).tellg();
    if (length < 0 || !stream.seekg(0))
        internal::fail(HALATION_INTERNAL_ERROR, "the case file must be a regular file");
    uint64_t header_bytes = 0;
    if (static_cast<uint64_t>(length) < sizeof header_bytes)
        refuse("the file is truncated: it has ", length, " bytes, and no header");
    read_exactly(stream, &header_bytes, sizeof header_bytes);
    if (header_bytes > kMostHeaderBytes)
        refuse("the header declares ", header_bytes, " bytes, but the most is ", kMostHeaderBytes,
               "; is this a safetensors file?");
    if (header_bytes > length - sizeof header_bytes)
        refuse("the file is truncated: it has ", length, " bytes, and its header declares ", header_bytes);
    const uint64_t data_bytes = length - sizeof header_bytes - header_bytes;
    std::string text(header_bytes, ' ');
    read_exactly(stream, text.data(), header_bytes);

    CaseFile file;
    std::vector<Span> spans;
    const json header = parse_header(text);
    for (const auto &item : header.items()) {
        if (item.key() == kOptionsKey) {
            file.options = read_options(item.value());
            continue;
        }
        StoredTensor &tensor = file.tensors[item.key()];
        tensor.type = read_type(item.value(), item.key());
        tensor.shape = read_shape(item.value(), item.key(), data_bytes);
        spans.push_back(read_span(item.value(), item.key(), tensor));
    }
    check_spans(spans, data_bytes);
    for (const Span &span : spans) {
        std::vector<unsigned char> &bytes = file.tensors[span.name].bytes;
        bytes.resize(span.end - span.begin);
        read_exactly(stream, bytes.data(), bytes.size());
    }
    return file;
}

void write_case_file(std::ostream &stream, const CaseFile &file) {
    // Wider types come first, which aligns every tensor.
    std::vector<const std::pair<const std::string, StoredTensor> *> order;
    for (const auto &named : file.tensors) order.push_back(&named);
    std::stable_sort(order.begin(), order.end(), [](const auto *a, const auto *b) {
        return support::element_bytes(a->second.type) > support::element_bytes(b->second.type);
    });

    json header = json::object();
    if (!file.options.empty()) header[kOptionsKey] = file.options;
    uint64_t offset = 0;
    for (const auto *named : order) {
        const StoredTensor &tensor = named->second;
        json &entry = header[named->first];
        for (const auto &[spelling, type] : kTypes)
            if (type == tensor.type) entry["dtype"] = spelling;
        entry["shape"] = tensor.shape;
        entry["data_offsets"] = std::vector<uint64_t>{offset, offset + tensor.bytes.size()};
        offset += tensor.bytes.size();
    }
    std::string text = header.dump();
    text.resize((text.size() + 7) / 8 * 8, ' ');
    const auto write = [&](const void *data, size_t bytes) {
        stream.write(static_cast<const char *>(data), static_cast<std::streamsize>(bytes));
    };
    const uint64_t header_bytes = text.size();
    write(&header_bytes, sizeof header_bytes);
    write(text.data(), text.size());
    for (const auto *named : order) write(named->second.bytes.data(), named->second.bytes.size());
}

}  // namespace halation::tool
