/* Compiled with release 0.1's header, and run with today's library. It appends two tokens to each of two
 * pages, attends to each page, and merges the two results. */
#include <halation/halation.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kDim = 8, kFence = 1024 };

/* Each struct is followed by bytes that a library which ignored struct_size would read or overwrite. */
typedef struct Fenced {
    union {
        halation_context context;
        halation_attention_args attention;
        halation_merge_args merge;
        halation_append_args append;
    } as;
    unsigned char fence[kFence];
} Fenced;

static void check(halation_status status) {
    if (status == HALATION_OK) return;
    printf("%s: %s\n", halation_status_name(status), halation_last_error());
    exit(1); /* NOLINT(concurrency-mt-unsafe) */
}

static int is_intact(const Fenced *fenced, size_t size) {
    const unsigned char *bytes = (const unsigned char *)fenced;
    for (size_t n = size; n < sizeof *fenced; n++)
        if (bytes[n] != 0xA5) return 0;
    return 1;
}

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

#define VIEW(data, type, rank, ...) halation_contiguous(data, type, rank, (const int64_t[]){__VA_ARGS__})

int main(void) {
    static uint16_t zeros[4][kDim], tokens[4][kDim], keys[4][kDim], values[4][kDim], outs[2][kDim], out[kDim];
    static float lses[2];
    static const int32_t slots[] = {0, 1, 2, 3}, table[] = {0, 1}, lengths[] = {2, 2};
    for (int token = 0; token < 4; token++)
        for (int channel = 0; channel < kDim; channel++)
            tokens[token][channel] = to_bf16((float)(2 * token + 1));

    Fenced fenced[4];
    memset(fenced, 0xA5, sizeof fenced);
    halation_context *context = &fenced[0].as.context;
    halation_context_init(context);

    halation_append_args *append = &fenced[1].as.append;
    halation_append_args_init(append);
    append->k = VIEW(zeros, HALATION_BF16, 3, 4, 1, kDim);
    append->v = VIEW(tokens, HALATION_BF16, 3, 4, 1, kDim);
    append->k_cache = VIEW(keys, HALATION_BF16, 4, 2, 2, 1, kDim);
    append->v_cache = VIEW(values, HALATION_BF16, 4, 2, 2, 1, kDim);
    append->slots = VIEW(slots, HALATION_I32, 1, 4);
    check(halation_append_kv(append, context));

    halation_attention_args *attention = &fenced[2].as.attention;
    halation_attention_args_init(attention);
    attention->q = VIEW(zeros, HALATION_BF16, 3, 2, 1, kDim);
    attention->k_cache = append->k_cache;
    attention->v_cache = append->v_cache;
    attention->block_table = VIEW(table, HALATION_I32, 2, 2, 1);
    attention->kv_lens = VIEW(lengths, HALATION_I32, 1, 2);
    attention->out = VIEW(outs, HALATION_BF16, 3, 2, 1, kDim);
    attention->lse = VIEW(lses, HALATION_F32, 2, 2, 1);
    check(halation_paged_attention(attention, context));

    halation_merge_args *merge = &fenced[3].as.merge;
    halation_merge_args_init(merge);
    merge->outs = VIEW(outs, HALATION_BF16, 4, 2, 1, 1, kDim);
    merge->lses = VIEW(lses, HALATION_F32, 3, 2, 1, 1);
    merge->out = VIEW(out, HALATION_BF16, 3, 1, 1, kDim);
    check(halation_merge_states(merge, context));

    printf("attention: %g and %g\nmerged: %g\n", from_bf16(outs[0][0]), from_bf16(outs[1][0]),
           from_bf16(out[0]));
    return is_intact(&fenced[0], sizeof *context) && is_intact(&fenced[1], sizeof *append) &&
                   is_intact(&fenced[2], sizeof *attention) && is_intact(&fenced[3], sizeof *merge)
               ? 0
               : 1;
}
