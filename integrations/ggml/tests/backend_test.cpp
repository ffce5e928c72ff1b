// Loads the back end as llama.cpp does, and compares it with ggml's CPU back end on the graphs that
// llama.cpp builds.
#include <ggml-cpp.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <random>
#include <string>
#include <vector>

namespace {

constexpr int64_t kHeads = 6, kKvHeads = 2, kKeys = 300, kSpareKeys = 20;

struct Case {
    int64_t tokens = 1, sequences = 1, key_dim = 64, value_dim = 64;
    ggml_type k_type = GGML_TYPE_F16, v_type = GGML_TYPE_F16;
    float max_bias = 0, softcap = 0;
    bool has_mask = true, has_sinks = false, value_is_view = false, lists_rows = false;
    bool is_unified = false, mask_has_bias = false;
};

ggml_backend_dev_t halation_device() {
    static ggml_backend_reg *const registry = ggml_backend_load(HALATION_BACKEND);
    if (registry == nullptr) throw std::runtime_error("ggml cannot load " HALATION_BACKEND);
    return ggml_backend_reg_dev_get(registry, 0);
}

class Graph {
public:
    explicit Graph(const Case &given) {
        ggml_context *const context = context_.get();
        const int64_t caches = given.lists_rows ? 1 : given.sequences;
        // llama.cpp keeps heads within tokens, and attends to the part of the cache that is in use.
        const auto used = [&](ggml_tensor *cache, int64_t channels) {
            return ggml_view_4d(context, cache, channels, kKeys, kKvHeads, caches, cache->nb[2], cache->nb[1],
                                cache->nb[3], 0);
        };
        ggml_tensor *q = random(GGML_TYPE_F32, {given.key_dim, kHeads, given.tokens, given.sequences});
        ggml_tensor *k = random(given.k_type, {given.key_dim, kKvHeads, kKeys + kSpareKeys, caches});
        ggml_tensor *v = given.value_is_view
                             ? k
                             : random(given.v_type, {given.value_dim, kKvHeads, kKeys + kSpareKeys, caches});
        q = ggml_permute(context, ggml_scale(context, q, 2), 0, 2, 1, 3);
        k = used(k, given.key_dim);
        v = used(v, given.value_dim);
        ggml_tensor *mask = given.has_mask ? make_mask(given) : nullptr;
        attention = given.lists_rows
                        ? ggml_flash_attn_ext_rows(context, q, k, v, mask, make_rows(given), 0.1F, 0, 0)
                        : ggml_flash_attn_ext(context, q, k, v, mask, 0.1F, given.max_bias, given.softcap);
        if (given.has_sinks)
            ggml_flash_attn_ext_add_sinks(attention, random(GGML_TYPE_F32, {kHeads, 1, 1, 1}, 4));
        result_ = ggml_scale(context, attention, 2);
        ggml_build_forward_expand(graph_, result_);
    }

    // Runs under ggml's scheduler, which decides where each node goes.
    std::vector<float> run(bool with_halation) {
        const ggml_backend_ptr halation(ggml_backend_dev_init(halation_device(), nullptr));
        const ggml_backend_ptr cpu(ggml_backend_init_by_type(GGML_BACKEND_DEVICE_TYPE_CPU, nullptr));
        std::vector<ggml_backend_t> backends{cpu.get()};
        if (with_halation) backends.insert(backends.begin(), halation.get());
        const ggml_backend_sched_ptr scheduler(ggml_backend_sched_new(backends.data(), nullptr,
                                                                      static_cast<int>(backends.size()),
                                                                      GGML_DEFAULT_GRAPH_SIZE, false, true));
        const std::vector<ggml_tensor *> operands(std::begin(attention->src), std::end(attention->src));
        EXPECT_EQ(ggml_backend_sched_graph_compute(scheduler.get(), graph_), GGML_STATUS_SUCCESS);
        // The scheduler replaces an operand that it has to copy.
        EXPECT_TRUE(std::equal(operands.begin(), operands.end(), std::begin(attention->src)));
        ran_on = ggml_backend_name(ggml_backend_sched_get_tensor_backend(scheduler.get(), attention));
        std::vector<float> values(ggml_nelements(result_));
        ggml_backend_tensor_get(result_, values.data(), 0, ggml_nbytes(result_));
        return values;
    }

    ggml_tensor *attention = nullptr;
    std::string ran_on;

private:
    template <class Element>
    ggml_tensor *holding(ggml_type type, std::array<int64_t, 4> shape, const std::vector<Element> &values) {
        ggml_tensor *tensor = ggml_new_tensor(context_.get(), type, 4, shape.data());
        ggml_backend_buffer *buffer = buffers_
                                          .emplace_back(ggml_backend_buft_alloc_buffer(
                                              ggml_backend_cpu_buffer_type(), ggml_nbytes(tensor)))
                                          .get();
        ggml_backend_tensor_alloc(buffer, tensor, ggml_backend_buffer_get_base(buffer));
        if constexpr (std::is_same_v<Element, float>)
            ggml_quantize_chunk(type, values.data(), tensor->data, 0, ggml_nrows(tensor), shape[0], nullptr);
        else
            ggml_backend_tensor_set(tensor, values.data(), 0, ggml_nbytes(tensor));
        return tensor;
    }

    ggml_tensor *random(ggml_type type, std::array<int64_t, 4> shape, float spread = 1) {
        std::vector<float> values(shape[0] * shape[1] * shape[2] * shape[3]);
        for (float &value : values) value = std::normal_distribution<float>(0, spread)(generator_);
        return holding(type, shape, values);
    }

    static bool is_padding(int64_t key) { return key % 50 == 7; }

    // In a unified cache: a prompt of 3 tokens, 5 sequences that decode, and a prompt of the rest. Their keys
    // lie in runs of 40, and then take turns.
    static int64_t owner_of(const Case &given, int64_t key) {
        const int64_t token = key - (kKeys - given.tokens);
        return token >= 0 ? std::clamp<int64_t>(token - 2, 0, 6) : key < 200 ? key / 40 : key % 7;
    }

    // A causal window whose length differs by sequence. With ALiBi it holds distances.
    static float mask_at(const Case &given, int64_t sequence, int64_t position, int64_t key) {
        if (key > position || position - key >= 200 - 70 * sequence || is_padding(key)) return -INFINITY;
        if (given.is_unified && owner_of(given, key) != owner_of(given, position)) return -INFINITY;
        if (given.mask_has_bias) return static_cast<float>(key % 3);
        return given.max_bias > 0 ? static_cast<float>(key - position) : 0;
    }

    ggml_tensor *make_mask(const Case &given) {
        std::vector<float> values;
        for (int64_t sequence = 0; sequence < given.sequences; sequence++)
            for (int64_t position = kKeys - given.tokens; position < kKeys; position++)
                for (int64_t key = 0; key < kKeys; key++)
                    values.push_back(mask_at(given, sequence, position, key));
        return holding(GGML_TYPE_F16, {kKeys, given.tokens, 1, given.sequences}, values);
    }

    ggml_tensor *make_rows(const Case &given) {
        std::vector<int32_t> rows;
        for (int64_t n = 0; n < kKeys * given.sequences; n++)
            rows.push_back(is_padding(n % kKeys) ? -1 : static_cast<int32_t>(generator_() % kKeys));
        return holding(GGML_TYPE_I32, {kKeys, given.sequences, 1, 1}, rows);
    }

    std::mt19937 generator_{1};
    ggml_context_ptr context_{
        ggml_init({32 * ggml_tensor_overhead() + ggml_graph_overhead(), nullptr, true})};
    std::vector<ggml_backend_buffer_ptr> buffers_;
    ggml_cgraph *graph_ = ggml_new_graph(context_.get());
    ggml_tensor *result_ = nullptr;
};

// As decode, as a few tokens and as a prompt.
void expect_as_ggml(Case given, const std::string &backend = "Halation") {
    for (given.tokens = 1; given.tokens < 100; given.tokens *= 7) {
        SCOPED_TRACE(std::to_string(given.tokens) + " tokens, " + ggml_type_name(given.k_type) + " keys");
        Graph graph(given);
        const std::vector<float> found = graph.run(true), expected = Graph(given).run(false);
        EXPECT_EQ(graph.ran_on, backend);
        double error = 0, size = 0;
        for (size_t n = 0; n < found.size(); n++) {
            error += std::pow(found[n] - expected[n], 2);
            size += std::pow(expected[n], 2);
        }
        // ggml rounds Q to the keys' type, or to 8 bits.
        const bool is_quantized = ggml_is_quantized(given.k_type) || ggml_is_quantized(given.v_type);
        EXPECT_LT(std::sqrt(error / size), given.k_type == GGML_TYPE_F32 ? 1e-5 : is_quantized ? 2e-2 : 1e-2);
    }
}

TEST(GgmlBackend, TakesEachTypeOfCacheWithAndWithoutAlibi) {
    for (const ggml_type type :
         {GGML_TYPE_F32, GGML_TYPE_F16, GGML_TYPE_BF16, GGML_TYPE_Q8_0, GGML_TYPE_Q4_0})
        for (const float max_bias : {0.F, 8.F}) {
            Case given;
            given.k_type = given.v_type = type;
            given.max_bias = max_bias;
            given.sequences = 2;
            expect_as_ggml(given);
        }
}

TEST(GgmlBackend, TakesKeysAndValuesOfDifferentTypesAndWidths) {
    Case given;
    given.key_dim = 96;
    given.k_type = GGML_TYPE_Q8_0;
    for (const ggml_type type : {GGML_TYPE_F16, GGML_TYPE_Q4_0}) {
        given.v_type = type;
        expect_as_ggml(given);
    }
}

TEST(GgmlBackend, TakesSoftCapsAndSinksAndNeedsNoMask) {
    Case given;
    given.softcap = 1;
    given.has_sinks = true;
    given.has_mask = false;
    expect_as_ggml(given);
}

TEST(GgmlBackend, TakesMlaWhoseValuesAreAViewOfItsKeys) {
    Case given;
    given.key_dim = 576;
    given.value_dim = 512;
    given.value_is_view = true;
    expect_as_ggml(given);
}

TEST(GgmlBackend, TellsTheSequencesOfAUnifiedCacheApart) {
    for (const ggml_type type : {GGML_TYPE_F32, GGML_TYPE_F16, GGML_TYPE_Q8_0})
        for (const bool has_bias : {false, true}) {
            Case given;
            given.is_unified = given.has_sinks = true;
            given.k_type = given.v_type = type;
            given.mask_has_bias = has_bias;
            expect_as_ggml(given);
        }
}

TEST(GgmlBackend, TakesAListOfRowsForEachSequence) {
    Case given;
    given.sequences = 3;
    given.lists_rows = true;
    expect_as_ggml(given);
}

TEST(GgmlBackend, LeavesOtherTypesToGgmlAndSaysWhy) {
    std::string log;
    ggml_log_set([](ggml_log_level, const char *text, void *to) { *static_cast<std::string *>(to) += text; },
                 &log);
    Case given;
    given.k_type = given.v_type = GGML_TYPE_Q5_1;
    expect_as_ggml(given, "CPU");
    ggml_log_set(nullptr, nullptr);
    EXPECT_EQ(log, "Halation leaves a flash attention to ggml: it has no kernel for the type q5_1\n");
}

}  // namespace
