// Random shapes, layouts, options and kernels against the reference. A failure names its seed.
// HALATION_PROPERTY_CASES sets how many cases each device gets, and HALATION_PROPERTY_SEED the first seed.
#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "bench/support/words.h"
#include "tests/runtime/harness/devices.h"

namespace halation::tests {
namespace {

using namespace support;

// Its own arithmetic, so that a seed means the same with every standard library.
class Dice {
public:
    explicit Dice(int64_t seed) : seed_(seed) {}

    int64_t between(int64_t least, int64_t most) {
        return least + static_cast<int64_t>(mix({seed_, throws_++}) % (most - least + 1));
    }
    bool one_in(int64_t n) { return between(1, n) == 1; }
    template <class Value>
    Value pick(std::initializer_list<Value> values) {
        return values.begin()[between(0, static_cast<int64_t>(values.size()) - 1)];
    }
    // Favours the very short, and the neighbours of powers of two.
    int64_t length(int64_t most) {
        const int64_t kind = between(0, 3), power = int64_t{1} << between(3, 12);
        return std::min(most, kind == 0                   ? between(0, 9)
                              : kind == 1 && power < most ? power + between(-1, 1)
                                                          : between(1, most));
    }

private:
    int64_t seed_, throws_ = 0;
};

void draw_heads(Dice &dice, Recipe &r, bool on_cpu) {
    r.type = on_cpu && dice.one_in(4) ? HALATION_F32 : dice.pick({HALATION_BF16, HALATION_F16});
    if (r.keys == Keys::mla) {
        r.heads = dice.pick({1, 3, 16, 16, 40, 128});
        if (dice.one_in(2)) r = r.latent_of(64 * dice.between(1, 8), dice.one_in(3) ? 0 : 64);
        if (dice.one_in(3)) r = r.rope_as_value();
        return;
    }
    r.kv_heads = dice.pick({1, 1, 2, 3, 4});
    r.heads = r.kv_heads * dice.pick({1, 1, 2, 3, 4, 7, 8, 16});
    const int64_t step = on_cpu && dice.one_in(2) ? 1 : 8;
    r.key_dim = dice.one_in(3) ? step * dice.between(1, dice.pick({160, 512}) / step)
                               : dice.pick({64, 128, 128, 256});
    r.value_dim = dice.one_in(5) ? step * dice.between(1, 256 / step) : r.key_dim;
    if (dice.one_in(20)) r = r.dims(192, 128);
    if (dice.one_in(20)) r = r.dims(dice.pick({520, 576}), dice.pick({128, 512}));
    if (!dice.one_in(10)) return;
    const int64_t values = dice.pick({64, 256, 320, 512, 512});
    r = r.viewing(values + dice.pick({0, 64, 64}), values);
}

void draw_cache(Dice &dice, Recipe &r) {
    r.page = dice.pick({1, 2, 5, 16, 16, 32, 64, 100, 128, 256, 1024});
    r.csr = dice.one_in(2);
    if (dice.one_in(3)) {
        r.fp8 = dice.pick({HALATION_F8_E4M3FN, HALATION_F8_E4M3FNUZ, HALATION_F8_E5M2});
        r.scales = dice.pick({Scales::none, Scales::tensor, Scales::head, Scales::token});
    }
    r.joined = dice.one_in(2);
    if (r.keys == Keys::mla) return;
    const int64_t run = 16 / element_bytes(r.cache_type());
    r.kv_layout = r.key_dim % run == 0 && !r.v_in_k && dice.one_in(4)
                      ? HALATION_KV_BLOCKED
                      : dice.pick({HALATION_KV_NHD, HALATION_KV_HND});
    r.values_in_runs = r.kv_layout == HALATION_KV_BLOCKED && r.page % run == 0 && dice.one_in(2);
}

void draw_formats(Dice &dice, Recipe &r) {
    const bool is_mla = r.keys == Keys::mla, is_paged = is_mla || r.keys == Keys::paged;
    const bool is_plain = r.kv_layout == HALATION_KV_BLOCKED || r.v_in_k;
    const Scales scales =
        dice.pick({Scales::none, Scales::tensor, Scales::head, is_paged ? Scales::token : Scales::head});
    if (r.type != HALATION_F32 && r.fp8 != HALATION_DTYPE_NONE && dice.one_in(4)) {
        r = r.with_fp8_queries(dice.pick({Scales::none, Scales::tensor, Scales::head, Scales::token}));
        return;
    }
    if (is_plain || !dice.one_in(3)) return;
    const Stored wide{r.type};
    const auto draw = [&](int64_t channels) {
        const Stored format = dice.pick<Stored>({wide,
                                                 {HALATION_F8_E4M3FN},
                                                 {HALATION_F8_E5M2},
                                                 kQ8,
                                                 kQ4,
                                                 kNvfp4Rows,
                                                 kMxfp4Rows,
                                                 kE4m3By64,
                                                 kE4m3By128});
        return channels % std::max<int64_t>(format.block, format.format != HALATION_FORMAT_NONE ? 32 : 1) == 0
                   ? format
                   : wide;
    };
    const Stored k = draw(r.latent()), v = dice.one_in(2) && r.key_dim == r.value_dim ? k : draw(r.value_dim);
    r = r.storing(k, !is_mla ? v : k.is_plain() ? k : wide).with(&Recipe::scales, scales);
    if (dice.one_in(3)) r.type = HALATION_F32;
}

// `budget` is in multiply-adds. Fewer rows than a tile's cost as much as a tile.
void draw_lengths(Dice &dice, Recipe &r, int64_t budget) {
    const int64_t batch = dice.pick({1, 1, 2, 3, 5, 9}), most_tokens = dice.pick({1, 1, 4, 20, 300});
    const bool uniform_queries = dice.one_in(3);
    const int64_t pairs = budget / batch / (r.key_dim + r.value_dim);
    const int64_t affordable = std::clamp<int64_t>(pairs / 32 / r.heads, 1, most_tokens);
    for (int64_t request = 0; request < batch; request++) {
        const int64_t tokens = uniform_queries && request > 0 ? r.q_lens[0]
                               : affordable == 1              ? 1
                                                              : dice.length(affordable);
        const int64_t rows = std::max(tokens * r.heads, 16 * r.kv_heads);
        r.q_lens.push_back(tokens);
        r.kv_lens.push_back(dice.one_in(5) ? tokens
                                           : dice.length(std::clamp<int64_t>(pairs / rows, 1, 6000)));
    }
    if (uniform_queries && dice.one_in(2)) r.layout = dice.pick({HALATION_BHSD, HALATION_BSHD});
    if (dice.one_in(6)) r.room = *std::max_element(r.kv_lens.begin(), r.kv_lens.end()) + dice.between(1, 500);
}

void draw_options(Dice &dice, Recipe &r) {
    r.causal = !dice.one_in(4);
    if (dice.one_in(3)) r.window_left = static_cast<int32_t>(dice.length(300));
    if (dice.one_in(5)) r.window_right = static_cast<int32_t>(dice.length(100));
    if (dice.one_in(5))
        for (const int64_t keys : r.kv_lens) r.positions.push_back(dice.between(-3, keys + 3));
    if (dice.one_in(6)) r.softcap = dice.pick({1.F, 5.F, 30.F});
    if (dice.one_in(6)) r.scale = dice.pick({0.F, 0.01F, 0.07F, -0.05F});
    if (dice.one_in(6)) r.mask = dice.pick<int32_t>({HALATION_BOOL, HALATION_F32, r.type});
    r.mask_per_request = dice.one_in(2);
    r.mask_per_head = dice.one_in(2);
    r.alibi = dice.one_in(8);
    r.sinks = dice.one_in(5);
    r.has_lse = !dice.one_in(5);
    r.lse_base = dice.pick({HALATION_LSE_BASE_E, HALATION_LSE_BASE_2});
    r.batch_invariant = dice.one_in(6);
    r.chunk_invariant = dice.one_in(8);
    if (dice.one_in(4))
        r.max_q_len =
            static_cast<int32_t>(*std::max_element(r.q_lens.begin(), r.q_lens.end()) + dice.pick({0, 0, 5}));
}

void draw_sparsity(Dice &dice, Recipe &r) {
    const int64_t salt = dice.between(0, 999), width = dice.pick({16, 50, 128, 300});
    if (r.mask != HALATION_DTYPE_NONE && dice.one_in(2)) {
        r.pattern = [=](int64_t head, int64_t position, int64_t key) {
            return mix({salt, head / 4, position / width, key / width}) % 2 == 0;
        };
        const int64_t longest = std::max(r.room, *std::max_element(r.kv_lens.begin(), r.kv_lens.end()));
        if (dice.one_in(2)) r.mask_width = longest / 16 * 16 + 16;
    }
    if (dice.one_in(5))
        r.range = dice.one_in(2) ? chunks_of(width) : [=](int64_t position) {
            return std::pair{position - static_cast<int64_t>(mix({salt, position}) % width),
                             position + salt % 9 - 2};
        };
    if (dice.one_in(6)) r.index_type = HALATION_I64;
    // Each token has tiles of its own, which the simulator is slow at.
    if (!dice.one_in(4) || std::accumulate(r.q_lens.begin(), r.q_lens.end(), int64_t{0}) * r.kv_heads > 100)
        return;
    r.key_run = dice.pick({1, 1, 1, 3, 16, 64});
    r.list_entries = 1 + dice.length(300 / r.key_run);
    r.lists_per_head = dice.one_in(3);
    r.list_lens = dice.one_in(3);
    if (r.key_run > 1 || r.keys == Keys::dense || r.keys == Keys::ragged || !dice.one_in(3)) return;
    r = r.listing_slots(r.list_entries)
            .window(-1)
            .at({})
            .ranged({})
            .masked(HALATION_DTYPE_NONE, {})
            .with(&Recipe::alibi, false);
}

Recipe draw_recipe(Dice &dice, bool on_cpu, int64_t budget) {
    const Keys keys =
        dice.pick({Keys::dense, Keys::ragged, Keys::paged, Keys::paged, Keys::paged, Keys::mla});
    Recipe r = (keys == Keys::mla ? mla({}) : paged({})).with(&Recipe::keys, keys);
    draw_heads(dice, r, on_cpu);
    if (keys == Keys::paged || keys == Keys::mla) draw_cache(dice, r);
    draw_formats(dice, r);
    draw_lengths(dice, r, budget);
    draw_options(dice, r);
    if (dice.one_in(3))
        r.spacing = dice.pick({Spacing::padded, Spacing::transposed,
                               on_cpu ? Spacing::unaligned : Spacing::padded, Spacing::reversed});
    draw_sparsity(dice, r);
    return r;
}

// Null half of the time, which leaves the choice to dispatch.
const char *draw_kernel(Dice &dice, const Target &target, const halation_attention_args &args) {
    if (dice.one_in(2)) return nullptr;
    std::vector<const char *> able;
    halation_context context = target.context();
    for (const internal::Kernel *kernel : target.device().kernels()) {
        size_t bytes = 0;
        context.kernel = kernel->name;
        if (kernel->type == args.out.dtype &&
            halation_attention_workspace(&args, &context, &bytes) == HALATION_OK)
            able.push_back(kernel->name);
    }
    return able.empty() ? nullptr : able[dice.between(0, static_cast<int64_t>(able.size()) - 1)];
}

int64_t setting(const char *name, int64_t usual) {
    const char *value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
    return value != nullptr ? Option{name, value}.integer(0) : usual;
}

TEST_P(EveryDevice, AgreesWithTheReferenceOnRandomCases) {
    // A relative L2 error means something only over enough values.
    constexpr int64_t kLeastValues = 128;
    int64_t seed = setting("HALATION_PROPERTY_SEED", 0);
    for (int64_t left = setting("HALATION_PROPERTY_CASES", sized(60, 200)); left > 0; seed++) {
        Dice dice(seed);
        const Recipe recipe =
            draw_recipe(dice, on_cpu(), sized(3'000'000, 60'000'000)).with(&Recipe::seed, seed);
        if (std::accumulate(recipe.q_lens.begin(), recipe.q_lens.end(), int64_t{0}) * recipe.heads *
                recipe.value_dim <
            kLeastValues)
            continue;
        Case made(recipe);
        const char *kernel = draw_kernel(dice, target, made.args);
        Call call(target, std::move(made), kernel);
        call.context.threads = dice.pick({0, 1, 5});
        EXPECT_TRUE(no_fault(call.start_and_judge())) << "HALATION_PROPERTY_SEED=" << seed;
        left--;
    }
}

}  // namespace
}  // namespace halation::tests
