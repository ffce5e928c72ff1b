// ggml's FLASH_ATTN_EXT as a call of Halation, on views of ggml's own tensors.
#pragma once

#include <ggml.h>

#include <array>
#include <halation/halation.hpp>
#include <string>
#include <vector>

namespace halation::ggml {

class FlashAttnExt {
public:
    // Both throw Error, with the reason, for a node that Halation cannot compute. `kernel` reads no data.
    explicit FlashAttnExt(const ggml_tensor &node);
    std::string kernel() const;

    void compute(const Context &context) const;

    // The arguments point into the object.
    FlashAttnExt(const FlashAttnExt &) = delete;
    FlashAttnExt &operator=(const FlashAttnExt &) = delete;

private:
    void apply_mask(const ggml_tensor &mask, float max_bias);
    void list_rows(const ggml_tensor &rows);
    void attend_to_rows(const Context &context) const;

    AttentionArgs args_;
    std::vector<float> slopes_;
    std::array<halation_tensor, 2> alibi_tensors_{};
    const ggml_tensor *rows_ = nullptr;
};

}  // namespace halation::ggml
