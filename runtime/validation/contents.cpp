// Checks what lies in index tensors.
#include <algorithm>

#include "runtime/abi/sparse_keys.h"
#include "runtime/validation/host_reader.h"
#include "runtime/validation/validation.h"

namespace halation::internal {
namespace {

// Brings a vector of lengths to the host, and checks that kernels would read it right.
void fetch(const char *name, Indices &indices, int32_t count, HostReader &reader) {
    indices = reader.read(indices, count);
    for (int32_t n = 0; indices.words == 2 && n < count; n++)
        if (whole_entry(indices, n) != indices[n])
            refuse(name, "[", n, "] is ", whole_entry(indices, n), "; an index must fit 32 bits");
}

void check_indptr(const char *name, Indices indptr, int32_t batch) {
    if (indptr[0] != 0) refuse(name, "[0] is ", indptr[0], "; it must be 0");
    for (int32_t n = 1; n <= batch; n++)
        if (indptr[n] < indptr[n - 1])
            refuse(name, "[", n, "] is ", indptr[n], ", after ", indptr[n - 1], "; it must never fall");
}

void check_indptrs(const AttentionCall &call) {
    const Lengths &lengths = call.lengths;
    const int32_t batch = lengths.batch;
    if (lengths.q_indptr) {
        check_indptr("q_indptr", lengths.q_indptr, batch);
        if (lengths.q_indptr[batch] > lengths.total_tokens)
            refuse("q_indptr[", batch, "] is ", lengths.q_indptr[batch], "; it must be at most ",
                   lengths.total_tokens, ", the number of query tokens");
    }
    if (lengths.kv_indptr) {
        check_indptr("kv_indptr", lengths.kv_indptr, batch);
        if (lengths.kv_indptr[batch] > lengths.kv_indptr_limit)
            refuse("kv_indptr[", batch, "] is ", lengths.kv_indptr[batch], "; it must be at most ",
                   lengths.kv_indptr_limit,
                   call.paged != 0 ? ", the length of kv_indices" : ", the tokens in k");
    }
}

// The keys that a request has room for, and in words where that comes from.
std::pair<int64_t, const char *> room_for_keys(const AttentionCall &call, int32_t index) {
    const Indices indptr = call.lengths.kv_indptr;
    if (indptr) {
        const int64_t entries = indptr[index + 1] - indptr[index];
        return {entries * (call.paged != 0 ? call.page_size.value : 1), "the keys that kv_indptr gives it"};
    }
    if (call.paged == 0) return {call.k.extent[1], "the length of k"};
    return {int64_t{call.table_entries()} * call.page_size, "the keys that a row of block_table reaches"};
}

// The request's number of keys, without the clamps of read_request.
int64_t checked_kv_len(const AttentionCall &call, int32_t index) {
    const Lengths &lengths = call.lengths;
    if (lengths.kv_lens) {
        const auto [keys, source] = room_for_keys(call, index);
        const int64_t room = std::min<int64_t>(keys, kMaxLength);
        if (lengths.kv_lens[index] < 0 || lengths.kv_lens[index] > room)
            refuse("kv_lens[", index, "] is ", lengths.kv_lens[index], "; it must be 0 to ", room, ", ",
                   source);
        return lengths.kv_lens[index];
    }
    if (!lengths.kv_indptr) return lengths.max_kv_len;
    const int64_t entries = lengths.kv_indptr[index + 1] - lengths.kv_indptr[index];
    if (call.paged == 0 || entries == 0) return entries;
    const int32_t last = lengths.kv_last_page_len ? lengths.kv_last_page_len[index] : call.page_size.value;
    if (last < 1 || last > call.page_size)
        refuse("kv_last_page_len[", index, "] is ", last, "; it must be 1 to ", call.page_size.value,
               ", the page size");
    const int64_t keys = (entries - 1) * call.page_size + last;
    if (keys > kMaxLength)
        refuse("kv_indptr gives request ", index, " ", keys, " keys; it may have at most ", kMaxLength);
    return keys;
}

Request checked_request(const AttentionCall &call, int32_t index) {
    const Lengths &lengths = call.lengths;
    Request request = read_request(call, index);
    request.kv_len = static_cast<int32_t>(checked_kv_len(call, index));
    if (lengths.q_indptr) request.q_len = lengths.q_indptr[index + 1] - lengths.q_indptr[index];
    const bool has_rows = call.mask.extent[1] == 1 || request.q_len <= call.mask.extent[1];
    if (call.mask_type != HALATION_DTYPE_NONE && (!has_rows || request.kv_len > call.mask.extent[0]))
        refuse("mask covers ", call.mask.extent[1], " queries and ", call.mask.extent[0],
               " keys, but request ", index, " has ", request.q_len, " and ", request.kv_len,
               "; it must cover the longest request");
    if (request.q_len > lengths.max_q_len)
        refuse("max_q_len is ", lengths.max_q_len, ", but q_indptr gives request ", index, " ", request.q_len,
               " tokens; it must cover the longest request, or be 0");
    if (!lengths.q_positions)
        request.first_position = request.kv_len - request.q_len;
    else if (request.first_position != lengths.q_positions[index])
        refuse("q_positions[", index, "] is ", lengths.q_positions[index], "; it must be ", -kMaxLength,
               " to ", kMaxLength - 1);
    return request;
}

// Of I64 entries, which kernels would cut short.
template <int Rank>
void check_widths(const char *name, const View<Rank> &words, int32_t token, int32_t head, int32_t count) {
    const Indices row{
        static_cast<const int32_t *>(words.data) + token * words.stride[Rank - 1] + head * words.stride[1],
        2};
    for (int32_t n = 0; n < count; n++)
        if (whole_entry(row, n) != row[n])
            refuse(name, "[", token, "]", Rank > 2 ? text("[", head, "]") : "", "[", n, "] is ",
                   whole_entry(row, n), "; an index must fit 32 bits");
}

// Brings them to the host. Nothing is asked of a spare token's.
void check_ranges_and_lists(AttentionCall &call, HostReader &reader) {
    const int32_t tokens = first_spare_token(call.lengths), room = call.entry_keys.divide(call.list_keys);
    call.key_ranges = reader.read(call.key_ranges);
    call.key_lists = reader.read(call.key_lists);
    fetch("key_list_lens", call.key_list_lens, tokens, reader);
    for (int32_t token = 0; token < tokens && (call.range_words == 2 || call.has_lists()); token++) {
        if (call.range_words == 2) check_widths("key_ranges", call.key_ranges, token, 0, 2);
        const int32_t size = call.key_list_lens ? call.key_list_lens[token] : room;
        if (size < 0 || size > room)
            refuse("key_list_lens[", token, "] is ", size, "; it must be 0 to ", room,
                   ", the entries of a list");
        for (int32_t head = 0; call.list_words == 2 && head < call.key_lists.extent[1]; head++)
            check_widths("key_lists", call.key_lists, token, head, size);
    }
}

[[noreturn]] void refuse_page(const AttentionCall &call, int32_t index, int64_t entry, int64_t page) {
    refuse(call.lengths.kv_indptr ? "kv_indices" : text("block_table[", index, "]"), "[", entry, "] is ",
           page, "; request ", index, " uses it, so it must be one of the cache's ", call.pages,
           " pages, counted from 0");
}

// Only the pages that a list names count, so this takes no longer in a longer context.
void check_listed_pages(const AttentionCall &call, const Request &request, int32_t index, HostReader reader) {
    const auto *row = static_cast<const int32_t *>(call.page_table.data) + index * call.page_table.stride[1];
    const Indices pages =
        reader.read(Indices{row + int64_t{request.kv_offset} * call.entry_words, call.entry_words},
                    call.page_size.divide(request.kv_len + call.page_size - 1));
    for (int32_t token = 0; token < request.q_len; token++)
        for (int32_t head = 0; head < call.key_lists.extent[1]; head++) {
            const WorkItem item = token_item(call, request, index, head, token, 0, 1);
            const KeyList list(call, item);
            for (int32_t n = 0; n < list.size(); n++) {
                const int32_t entry = *list.address_of(n), first = list.first_key_of(entry);
                if (first < 0) continue;
                const int32_t last = std::min((entry + 1) * call.entry_keys, item.key_end) - 1;
                for (int32_t at = call.page_size.divide(first); at <= call.page_size.divide(last); at++)
                    if (const int64_t page = whole_entry(pages, at); page < 0 || page >= call.pages)
                        refuse_page(call, index, request.kv_offset + at, page);
            }
        }
}

template <class Entry>
void check_pages(const AttentionCall &call, const Request &request, int32_t index, HostReader reader) {
    if (request.q_len == 0) return;
    const WorkItem all_rows = whole_tile(call, request, index, 0, 0, request.q_len * call.group, 1);
    if (all_rows.blocks == 0) return;
    const int32_t first = request.kv_offset + call.page_size.divide(all_rows.key_begin),
                  count = request.kv_offset + call.page_size.divide(all_rows.key_end - 1) + 1 - first;
    const auto *row = static_cast<const int32_t *>(call.page_table.data) + index * call.page_table.stride[1];
    const Entry *pages = reader.read(reinterpret_cast<const Entry *>(row) + first, count);

    using Unsigned = std::make_unsigned_t<Entry>;
    const auto is_bad = [&](Entry page) {
        return static_cast<Unsigned>(page) >= static_cast<Unsigned>(call.pages);
    };
    // Counting has no early exit, so it vectorizes.
    if (std::count_if(pages, pages + count, is_bad) == 0) return;
    const Entry *bad = std::find_if(pages, pages + count, is_bad);
    refuse_page(call, index, first + (bad - pages), *bad);
}

template <class Slot>
void check_slots(const AppendCall &call, HostReader reader) {
    const Slot *slots = reader.read(static_cast<const Slot *>(call.slots.data), call.tokens);
    const int64_t room = int64_t{call.pages} * call.page_size;
    for (int32_t n = 0; n < call.tokens; n++)
        if (slots[n] < -1 || slots[n] >= room)
            refuse("slots[", n, "] is ", slots[n], "; it must be one of the cache's ", room,
                   " slots, counted from 0, or -1 to skip the token");
}

// Kernels for a 16-bit cache read no scales, so any that are given must change nothing.
void check_unused_scales(const Cache &cache, HostReader &reader) {
    const auto check = [&](const char *name, const View<3> &scales, const Format &format, const char *side) {
        if (is_quantized(format.storage)) return;
        for (int32_t head = 0; head < scales.extent[1]; head++)
            if (const float scale =
                    *reader.read(static_cast<const float *>(scales.data) + head * scales.stride[1], 1);
                scale != 1)
                refuse(name, " is ", scale, " for head ", head, ", but the ", side, " are ",
                       only(format.type), "; only an 8-bit or 4-bit cache has scales other than 1");
    };
    check("k_scale", cache.k_scale, cache.k_format, "keys");
    if (cache.rope_dim == 0) check("v_scale", cache.v_scale, cache.v_format, "values");
}

}  // namespace

void check_contents(const AttentionCall &call, Device &device, void *stream) {
    HostReader reader(device, stream);
    check_unused_scales(call, reader);
    AttentionCall readable = call;
    Lengths &lengths = readable.lengths;
    fetch("q_indptr", lengths.q_indptr, lengths.batch + 1, reader);
    fetch("kv_indptr", lengths.kv_indptr, lengths.batch + 1, reader);
    fetch("q_positions", lengths.q_positions, lengths.batch, reader);
    fetch("kv_lens", lengths.kv_lens, lengths.batch, reader);
    fetch("kv_last_page_len", lengths.kv_last_page_len, lengths.batch, reader);

    check_indptrs(readable);
    check_ranges_and_lists(readable, reader);
    for (int32_t index = 0; index < lengths.batch; index++) {
        const Request request = checked_request(readable, index);
        if (call.paged == 0 || call.by_slot != 0) continue;
        const auto check = call.has_lists()        ? check_listed_pages
                           : call.entry_words == 2 ? check_pages<int64_t>
                                                   : check_pages<int32_t>;
        check(readable, request, index, {device, stream});
    }
}

void check_contents(const AppendCall &call, Device &device, void *stream) {
    HostReader reader(device, stream);
    check_unused_scales(call, reader);
    if (call.slot_words == 2)
        check_slots<int64_t>(call, {device, stream});
    else
        check_slots<int32_t>(call, {device, stream});
}

}  // namespace halation::internal
