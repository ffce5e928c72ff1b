#include "runtime/validation/requests.h"

#include <algorithm>
#include <limits>

namespace halation::internal {
namespace {

int32_t read_window(const char *name, int32_t width) {
    if (width < -1) refuse(name, " is ", width, "; it must be 0 or more, or -1 for no window");
    return width == -1 ? kNoWindow : std::min(width, kNoWindow);
}

}  // namespace

Indices RequestReader::per_request(const Argument &tensor, bool required) const {
    if (!required && !tensor.present()) return {};
    tensor.expect(kIndexTypes, {call_.lengths.batch}, "[B]");
    return tensor.indices();
}

void RequestReader::read_queries(const Argument &q) {
    const Argument q_indptr = argument("q_indptr", args_.q_indptr);
    call_.type = call_.query_type = q.type();
    if (q.rank() == 4) {
        q_indptr.expect_absent("the queries are 4-D; q_indptr splits [T, Hq, D]");
        const bool heads_first = args_.layout == HALATION_BHSD;
        head_ = heads_first ? 1 : 2;
        token_ = heads_first ? 2 : 1;
    } else if (q_indptr.present()) {
        token_ = 0;
        request_ = kBroadcast;
    }
    q.expect_extent(head_, 1, kMaxLength, "number of heads");
    call_.q = rows_of(q);

    Lengths &lengths = call_.lengths;
    lengths.max_q_len = call_.q.extent[2];
    lengths.batch = call_.q.extent[3];
    expect_rows(q.name(), int64_t{lengths.max_q_len} * lengths.batch, query_heads());
    lengths.total_tokens = lengths.max_q_len * lengths.batch;
    expect_option("max_q_len", args_.max_q_len, std::numeric_limits<int32_t>::max(),
                  "positive, or 0 if it is unknown");
    call_.request_tokens = q_indptr.present() ? 0 : lengths.max_q_len;
    if (q_indptr.present()) {
        q_indptr.expect(kIndexTypes, 1, 1, "[B + 1]");
        q_indptr.expect_extent(0, 1, kMaxLength, "length, B + 1,");
        lengths.q_indptr = q_indptr.indices();
        lengths.batch = q_indptr[0] - 1;
        if (args_.max_q_len > 0) lengths.max_q_len = std::min(lengths.max_q_len, args_.max_q_len);
    }
    if (int64_t{lengths.batch} * query_heads() > kMaxRows)
        refuse(q.name(), " has ", lengths.batch, " requests of ", query_heads(),
               " heads; one call takes at most ", kMaxRows, " requests times heads");
    lengths.q_positions = per_request(argument("q_positions", args_.q_positions), false);
}

View<4> RequestReader::rows_of(const Argument &tensor) const {
    return tensor.view<4>({tensor.rank() - 1, head_, token_, request_});
}

void RequestReader::read_kv_indptr(int32_t limit) {
    const Argument kv_indptr = argument("kv_indptr", args_.kv_indptr);
    kv_indptr.expect(kIndexTypes, {call_.lengths.batch + 1}, "[B + 1]");
    call_.lengths.kv_indptr = kv_indptr.indices();
    call_.lengths.kv_indptr_limit = limit;
    call_.lengths.kv_lens = per_request(argument("kv_lens", args_.kv_lens), false);
}

void RequestReader::read_entries(const Argument &table, int request_axis) {
    call_.entry_words = table.words_per_entry();
    call_.page_table = view_of_words<2>(table, {table.rank() - 1, request_axis});
}

void RequestReader::read_page_table() {
    const Argument table = argument("block_table", args_.block_table),
                   indices = argument("kv_indices", args_.kv_indices),
                   indptr = argument("kv_indptr", args_.kv_indptr),
                   last_page = argument("kv_last_page_len", args_.kv_last_page_len);
    Lengths &lengths = call_.lengths;
    if (table.present()) {
        for (const Argument *other : {&indptr, &indices, &last_page})
            other->expect_absent("so is block_table; a call takes one kind of page table");
        table.expect(kIndexTypes, 2, 2, "[B, max_pages]");
        table.expect_shape({lengths.batch, table[1]}, "[B, max_pages]");
        read_entries(table, 0);
        lengths.kv_lens = per_request(argument("kv_lens", args_.kv_lens), true);
    } else if (indptr.present() || indices.present()) {
        indices.expect(kIndexTypes, 1, 1, "a list of page numbers");
        read_entries(indices, kBroadcast);
        read_kv_indptr(indices[0]);
        if (argument("kv_lens", args_.kv_lens).present())
            last_page.expect_absent("kv_lens already gives the lengths");
        lengths.kv_last_page_len = per_request(last_page, false);
    } else {
        refuse("the page table is missing; give block_table and kv_lens, or kv_indptr and kv_indices");
    }
    call_.paged = 1;
    const int64_t reach = call_.pages == 0 ? 0 : int64_t{call_.table_entries()} * call_.page_size;
    lengths.max_kv_len = static_cast<int32_t>(std::min<int64_t>(reach, kMaxLength));
}

void RequestReader::read_visibility() {
    call_.window_left = read_window("window_left", args_.window_left);
    call_.window_right = read_window("window_right", args_.window_right);
    if (args_.causal != 0) call_.window_right = 0;
    const Argument ranges = argument("key_ranges", args_.key_ranges);
    if (!ranges.present()) return;
    ranges.expect(kIndexTypes, {call_.lengths.total_tokens, 2}, "[T, 2]");
    call_.key_ranges = view_of_words<2>(ranges, {1, 0});
    call_.range_words = ranges.words_per_entry();
}

}  // namespace halation::internal
