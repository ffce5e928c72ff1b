// The caches that engines keep, as views of one buffer: written by an append, and attended over where they
// lie.
#include "tests/runtime/harness/devices.h"
#include "tests/runtime/harness/operations.h"

namespace halation::tests {
namespace {

using R = Recipe;
using support::element_bytes;

constexpr int64_t kPages = 5, kPage = 32, kKeys = 75;

// One buffer of pages.
class Pool {
public:
    Pool(Buffers &buffers, int64_t page_bytes)
        : page_bytes_(page_bytes),
          start_(static_cast<char *>(buffers.make(HALATION_U8, {kPages, page_bytes}).data)) {}

    // In each page, from byte `offset` on, rows of `extent` elements that are `row_bytes` apart. `outer` is
    // the page's shape without the rows' extent.
    halation_tensor rows(int64_t offset, int32_t type, Shape outer, int64_t row_bytes, int64_t extent) const {
        outer.insert(outer.begin(), kPages);
        outer.push_back(row_bytes / element_bytes(type));
        halation_tensor view = support::packed(start_ + offset, type, outer);
        view.strides[0] = page_bytes_ / element_bytes(type);
        view.shape[view.rank - 1] = extent;
        return view;
    }

private:
    int64_t page_bytes_;
    char *start_;
};

// Gives an append its caches.
using LayOut = std::function<void(Buffers &, halation_append_args &)>;

Recipe one_request(const Recipe &kind) {
    return kind.with(&R::kv_lens, Numbers{kKeys}).queries({2}).pages_of(kPage);
}

// Appends the request's keys on the device, and gives the case the cache that they make.
void fill_by_append(const support::Target &target, Case &made, const LayOut &lay_out) {
    halation_attention_args &args = made.args;
    const auto *table = static_cast<const int32_t *>(args.block_table.data);
    Numbers slots;
    for (int64_t key = 0; key < kKeys; key++) slots.push_back(table[key / kPage] * kPage + key % kPage);

    AppendCase append(made.recipe.with(&R::type, HALATION_BF16), kPages, slots);
    lay_out(append.buffers, append.args);
    // Then every byte on the host is as it is on the device.
    ASSERT_TRUE(no_fault(append.fault(target)));
    const halation_append_args &from = append.args;
    args.k_cache = from.k_cache;
    args.v_cache = from.v_cache;
    args.ckv_cache = from.ckv_cache;
    args.kpe_cache = from.kpe_cache;
    args.k_scale = from.k_scale;
    args.v_scale = from.v_scale;
    args.k_block_scale = from.k_block_scale;
    args.v_block_scale = from.v_block_scale;
    args.k_format = from.k_format;
    args.v_format = from.v_format;
    args.kv_layout = from.kv_layout;
    for (Bytes &block : append.buffers.blocks) made.buffers.blocks.push_back(std::move(block));
}

Case case_over(const support::Target &target, const Recipe &kind, const LayOut &lay_out) {
    Case made(one_request(kind));
    fill_by_append(target, made, lay_out);
    return made;
}

TEST_P(EveryDevice, RunsOverDeepSeekV32sRowsOf656Bytes) {
    for (const int64_t heads : {8, 64})
        EXPECT_TRUE(computes(
            case_over(target, mla({}).grouped(heads, 1), [](Buffers &buffers, halation_append_args &a) {
                const Pool pool(buffers, kPage * 656);
                a.ckv_cache = pool.rows(0, HALATION_F8_E4M3FN, {kPage}, 656, 512);
                a.k_block_scale = pool.rows(512, HALATION_F32, {kPage}, 656, 4);
                a.kpe_cache = pool.rows(528, HALATION_BF16, {kPage}, 656, 64);
            })));
}

TEST_P(EveryDevice, RunsOverDeepSeekV4sPagesOf584ByteTokens) {
    for (const int64_t heads : {8, 64})
        EXPECT_TRUE(computes(case_over(target, mla({}).grouped(heads, 1).latent_of(448).rope_as_value(),
                                       [](Buffers &buffers, halation_append_args &a) {
                                           const Pool pool(buffers, (kPage * 584 + 575) / 576 * 576);
                                           a.ckv_cache = pool.rows(0, HALATION_F8_E4M3FN, {kPage}, 576, 448);
                                           a.kpe_cache = pool.rows(448, HALATION_BF16, {kPage}, 576, 64);
                                           a.k_block_scale =
                                               pool.rows(kPage * 576, HALATION_F8_E8M0, {kPage}, 8, 7);
                                       })));
}

TEST_P(EveryDevice, SelectsFromTheIndexersPages) {
    SelectCase select(one_request(paged({}).grouped(64, 1).dims(128).with(&R::type, HALATION_F8_E4M3FN)), 16);
    fill_by_append(target, select.made, [](Buffers &buffers, halation_append_args &a) {
        const Pool pool(buffers, kPage * 132);
        a.v = a.v_cache = {};
        a.k_cache = pool.rows(0, HALATION_F8_E4M3FN, {kPage, 1}, 128, 128);
        a.k_scale = pool.rows(kPage * 128, HALATION_F32, {kPage}, 4, 1);
        a.compute_scales = 1;
    });
    EXPECT_TRUE(no_fault(select.fault(target)));
}

TEST_P(EveryDevice, RunsOverVllmsNvfp4Pages) {
    EXPECT_TRUE(
        computes(case_over(target, paged({}).dims(128), [](Buffers &buffers, halation_append_args &a) {
            constexpr int64_t kRows = 2 * kPage;
            const Pool pool(buffers, kRows * 2 * 72);
            a.kv_layout = HALATION_KV_HND;
            a.k_format = a.v_format = HALATION_FORMAT_E2M1;
            a.k_cache = pool.rows(0, HALATION_U8, {2, kPage}, 64, 64);
            a.k_block_scale = pool.rows(kRows * 64, HALATION_F8_E4M3FN, {2, kPage}, 8, 8);
            a.v_cache = pool.rows(kRows * 72, HALATION_U8, {2, kPage}, 64, 64);
            a.v_block_scale = pool.rows(kRows * 136, HALATION_F8_E4M3FN, {2, kPage}, 8, 8);
            a.k_scale = buffers.floats({0.01});
            a.v_scale = buffers.floats({0.003});
        })));
}

TEST_P(EveryDevice, RunsOverMxfp4RowsThatEndInTheirScales) {
    EXPECT_TRUE(
        computes(case_over(target, paged({}).dims(128), [](Buffers &buffers, halation_append_args &a) {
            constexpr int64_t kSideBytes = kPage * 2 * 68;
            const Pool pool(buffers, 2 * kSideBytes);
            a.k_format = a.v_format = HALATION_FORMAT_E2M1;
            a.k_cache = pool.rows(0, HALATION_U8, {kPage, 2}, 68, 64);
            a.k_block_scale = pool.rows(64, HALATION_F8_E8M0, {kPage, 2}, 68, 4);
            a.v_cache = pool.rows(kSideBytes, HALATION_U8, {kPage, 2}, 68, 64);
            a.v_block_scale = pool.rows(kSideBytes + 64, HALATION_F8_E8M0, {kPage, 2}, 68, 4);
        })));
}

}  // namespace
}  // namespace halation::tests
