/* Paged decode from C99, on the CPU: two requests, each with one new token. */
#include <halation/halation.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BATCH = 2, HEADS = 4, KV_HEADS = 2, DIM = 64, PAGES = 4, PAGE = 16, MAX_PAGES = 2 };

/* Exact for the small whole numbers that are used here. */
static uint16_t to_bf16(float value) {
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return (uint16_t)(bits >> 16);
}

static float from_bf16(uint16_t half) {
    const uint32_t bits = (uint32_t)half << 16;
    float value = 0;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static uint16_t q[BATCH][HEADS][DIM], out[BATCH][HEADS][DIM];
static uint16_t k_cache[PAGES][PAGE][KV_HEADS][DIM], v_cache[PAGES][PAGE][KV_HEADS][DIM];
static const int32_t block_table[BATCH][MAX_PAGES] = {{3, 0}, {1, -1}};
static const int32_t kv_lens[BATCH] = {20, 6};

/* Token t has the value t. Odd tokens score 1 and even ones 0. */
static void fill(int request) {
    for (int head = 0; head < HEADS; head++) q[request][head][0] = to_bf16(1);
    for (int token = 0; token < kv_lens[request]; token++) {
        const int page = block_table[request][token / PAGE], slot = token % PAGE;
        for (int head = 0; head < KV_HEADS; head++) {
            k_cache[page][slot][head][0] = to_bf16((float)(token % 2));
            for (int d = 0; d < DIM; d++) v_cache[page][slot][head][d] = to_bf16((float)token);
        }
    }
}

static void check(halation_status status) {
    if (status == HALATION_OK) return;
    fprintf(stderr, "%s: %s\n", halation_status_name(status), halation_last_error());
    exit(1);
}

int main(void) {
    for (int request = 0; request < BATCH; request++) fill(request);

    const int64_t q_shape[] = {BATCH, HEADS, DIM}, cache_shape[] = {PAGES, PAGE, KV_HEADS, DIM};
    const int64_t table_shape[] = {BATCH, MAX_PAGES};
    halation_attention_args args;
    halation_attention_args_init(&args);
    args.q = halation_contiguous(q, HALATION_BF16, 3, q_shape);
    args.k_cache = halation_contiguous(k_cache, HALATION_BF16, 4, cache_shape);
    args.v_cache = halation_contiguous(v_cache, HALATION_BF16, 4, cache_shape);
    args.block_table = halation_contiguous(block_table, HALATION_I32, 2, table_shape);
    args.kv_lens = halation_contiguous(kv_lens, HALATION_I32, 1, table_shape);
    args.out = halation_contiguous(out, HALATION_BF16, 3, q_shape);
    args.scale = 1.0986123F; /* ln 3, so an odd token weighs three times as much as an even one */
    args.has_scale = 1;

    halation_context context;
    halation_context_init(&context);
    check(halation_attention_workspace(&args, &context, &context.workspace_bytes));
    context.workspace = context.workspace_bytes > 0 ? malloc(context.workspace_bytes) : NULL;
    check(halation_paged_attention(&args, &context));
    free(context.workspace);

    /* Of n tokens, the even ones average n/2 - 1 and the odd ones n/2. Weighted 1 to 3: 9.75 and 2.75. */
    for (int request = 0; request < BATCH; request++)
        printf("request %d: %.2f\n", request, from_bf16(out[request][HEADS - 1][DIM - 1]));
    return 0;
}
