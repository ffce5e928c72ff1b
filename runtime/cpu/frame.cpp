#include "runtime/cpu/frame.h"

#include "runtime/kernel_views.h"

namespace halation::internal {

float *unit_scale() {
    static float one = 1;
    return &one;
}

AttentionFrame frame_of(const AttentionCall &call) {
    AttentionFrame frame{};
    static_cast<AttentionCall &>(frame) = call;
    default_scales(frame, unit_scale());
    frame.key_chunks = key_channels(call) / kChannelChunk;
    frame.value_chunks = padded_channels(call.value_dim) / kChannelChunk;

    // Halide may lift a load out of its guard, so what is absent must still be readable.
    static int32_t zero = 0;
    for (PerHead *absent : {&frame.sinks, &frame.alibi_slopes})
        if (absent->data == nullptr) *absent = {&zero, {0, 0}, {1, 1}};
    if (call.range_words == 0) frame.key_ranges.data = &zero;
    if (call.entry_words == 0) frame.page_table.data = &zero;
    const auto mask_as = [&](MaskForm form) {
        View<4> mask = call.mask;
        if (mask.data != nullptr && dense_form_of(call.mask_type) == form) return mask;
        mask.data = &zero;
        for (int64_t &stride : mask.stride) stride = 0;
        return mask;
    };
    frame.bool_mask = mask_as(MaskForm::bytes);
    frame.half_mask = mask_as(MaskForm::halves);
    frame.f32_mask = mask_as(MaskForm::words);
    return frame;
}

void stage_queries(AttentionFrame &frame, const AttentionCall &call, const Kernel &kernel, std::byte *staged,
                   void *spare) {
    const CpuAttentionCode &code = code_of(kernel);
    std::byte *loaded = code.arrange_queries == nullptr ? staged : static_cast<std::byte *>(spare);
    const auto load = [&](const View<4> &from, int32_t channels, int64_t first_channel) {
        frame.q = from;
        frame.key_dim = channels;
        frame.width = padded_channels(channels);
        frame.to = {loaded + first_channel * code.query_bytes};
        code.load_queries[call.query_type](frame);
    };
    frame.height = kernel.rows;
    if (call.rope_dim > 0) load(call.q_rope, call.rope_dim, padded_channels(call.key_dim));
    load(call.q, call.key_dim, 0);
    if (code.arrange_queries == nullptr) return;
    frame.from = {loaded};
    frame.to = {staged};
    frame.width = key_channels(call) * code.query_bytes / 4;
    code.arrange_queries(frame);
}

}  // namespace halation::internal
