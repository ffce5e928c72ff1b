"""vLLM's attention back end, for its CPU and CUDA platforms alike. It takes vLLM's tensors as they lie."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import torch
from torch import Tensor
from vllm import envs
from vllm.logger import init_logger
from vllm.platforms import current_platform
from vllm.v1.attention.backend import (
    AttentionBackend,
    AttentionCGSupport,
    AttentionImpl,
    AttentionMetadataBuilder,
    AttentionType,
    CommonAttentionMetadata,
)
from vllm.v1.attention.backends.utils import compute_mm_prefix_range_tensor

from .. import Quantized, __version__, append_kv, flash_attention, initialize, paged_attention
from . import NAME
from .key_ranges import key_ranges

logger = init_logger("vllm.halation")

_FP8 = {"fp8": torch.float8_e4m3fn, "fp8_e4m3": torch.float8_e4m3fn, "fp8_e5m2": torch.float8_e5m2}


@dataclass
class HalationMetadata:
    """One step's requests, under the names that vLLM gives them. It needs no plan."""

    max_query_len: int
    query_start_loc: Tensor
    seq_lens: Tensor
    block_table: Tensor
    slot_mapping: Tensor
    causal: bool | Tensor
    image_spans: Tensor | None


class HalationMetadataBuilder(AttentionMetadataBuilder[HalationMetadata]):
    # A graph keeps the kernels that max_query_len chose, and reads the rest from the device.
    _cudagraph_support = AttentionCGSupport.UNIFORM_BATCH
    supports_update_block_table = True
    supports_draft_decode_metadata_update = True

    def __init__(
        self, kv_cache_spec: Any, layer_names: list[str], vllm_config: Any, device: torch.device
    ) -> None:
        super().__init__(kv_cache_spec, layer_names, vllm_config, device)
        initialize(device)
        logger.info_once("Attention runs on Halation %s.", __version__)

    def build(
        self, common_prefix_len: int, common_attn_metadata: CommonAttentionMetadata, fast_build: bool = False
    ) -> HalationMetadata:
        common = common_attn_metadata
        return HalationMetadata(
            common.max_query_len,
            common.query_start_loc,
            common.seq_lens,
            common.block_table_tensor,
            common.slot_mapping,
            common.causal,
            compute_mm_prefix_range_tensor(common.mm_req_doc_ranges, common.num_reqs, common.seq_lens.device),
        )

    def update_block_table(
        self, metadata: HalationMetadata, blk_table: Tensor, slot_mapping: Tensor
    ) -> HalationMetadata:
        return replace(metadata, block_table=blk_table, slot_mapping=slot_mapping)

    def update_draft_decode_metadata(self, metadata: HalationMetadata) -> None:
        """Nothing was derived from the tensors that a draft step changes."""


class HalationImpl(AttentionImpl[HalationMetadata]):
    def __init__(
        self,
        num_heads: int,
        head_size: int,
        scale: float,
        num_kv_heads: int | None = None,
        alibi_slopes: list[float] | None = None,
        sliding_window: int | None = None,
        kv_cache_dtype: str = "auto",
        logits_soft_cap: float | None = None,
        attn_type: str = AttentionType.DECODER,
        kv_sharing_target_layer_name: str | None = None,
        sinks: Tensor | None = None,
    ) -> None:
        self.num_heads, self.head_size, self.scale = num_heads, head_size, float(scale)
        self.num_kv_heads = num_kv_heads or num_heads
        self.kv_cache_dtype = kv_cache_dtype
        self.window = sliding_window
        self.is_encoder = attn_type in (AttentionType.ENCODER, AttentionType.ENCODER_ONLY)

        self.options: dict[str, Any] = {"scale": self.scale}
        if logits_soft_cap:
            self.options["softcap"] = logits_soft_cap
        if alibi_slopes is not None:
            # vLLM makes the model's device the default one while it builds the layers.
            self.options["alibi_slopes"] = torch.tensor(alibi_slopes, dtype=torch.float32)
        if sinks is not None:
            self.options["sinks"] = sinks
        if envs.VLLM_BATCH_INVARIANT:
            self.options["chunk_invariant"] = True

    def _caches(self, layer: Any, kv_cache: Tensor) -> Any:
        """K and V lie side by side in `[blocks, Hkv, page, 2D]`, with any strides for the first three."""
        if (fp8 := _FP8.get(self.kv_cache_dtype)) is None:
            return kv_cache.split_with_sizes((self.head_size, self.head_size), -1)
        keys, values = kv_cache.view(fp8).split_with_sizes((self.head_size, self.head_size), -1)
        return Quantized(keys, layer._k_scale), Quantized(values, layer._v_scale)

    def _visibility(self, layer: Any, tokens: int, step: HalationMetadata) -> dict[str, Any]:
        causal = False if self.is_encoder else step.causal
        spans = step.image_spans if getattr(layer, "use_mm_prefix", True) else None
        if spans is not None or isinstance(causal, Tensor):
            cuts = getattr(layer, "mm_prefix_clamp_sliding_window", False)
            ranges = key_ranges(tokens, step.query_start_loc, step.seq_lens, causal, self.window, spans, cuts)
            return {"causal": False, "key_ranges": ranges}
        if self.window is None:
            return {"causal": causal}
        return {"causal": causal, "window_left": self.window - 1, "window_right": self.window - 1}

    def do_kv_cache_update(
        self, layer: Any, key: Tensor, value: Tensor, kv_cache: Tensor, slot_mapping: Tensor
    ) -> None:
        if not self.is_encoder:
            keys, values = self._caches(layer, kv_cache)
            append_kv(key, value, keys, values, slot_mapping, kv_layout="hnd")

    def forward(
        self,
        layer: Any,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        kv_cache: Tensor,
        attn_metadata: HalationMetadata | None,
        output: Tensor,
        output_scale: Tensor | None = None,
        output_block_scale: Tensor | None = None,
    ) -> Tensor:
        if output_scale is not None or output_block_scale is not None:
            raise NotImplementedError(
                "Halation does not quantize attention's output; turn off fuse_attn_quant"
            )
        step = attn_metadata
        if step is None:  # vLLM is only measuring its memory
            return output.zero_()

        # The rows that pad a graph lie past the end of query_start_loc, and get zeros.
        options = self.options | self._visibility(layer, query.shape[0], step)
        options.update(out=output, q_indptr=step.query_start_loc, max_q_len=step.max_query_len)
        if self.is_encoder:
            return flash_attention(query, key, value, kv_indptr=step.query_start_loc, **options)
        keys, values = self._caches(layer, kv_cache)
        return paged_attention(
            query, keys, values, step.block_table, step.seq_lens, kv_layout="hnd", **options
        )


def _always(*_: Any) -> bool:
    return True


class HalationBackend(AttentionBackend):
    forward_includes_kv_cache_update = False
    supported_dtypes: ClassVar = [torch.bfloat16, torch.float16] + [torch.float32] * current_platform.is_cpu()
    supported_kv_cache_dtypes: ClassVar = ["auto", "bfloat16", "float16", *_FP8]

    supports_attn_type = supports_batch_invariance = supports_mm_prefix = classmethod(_always)
    supports_non_causal = supports_per_head_quant_scales = classmethod(_always)
    supports_sink = supports_sliding_window = classmethod(_always)

    @staticmethod
    def get_name() -> str:
        return NAME

    @staticmethod
    def get_impl_cls() -> type[HalationImpl]:
        return HalationImpl

    @staticmethod
    def get_builder_cls() -> type[HalationMetadataBuilder]:
        return HalationMetadataBuilder

    @classmethod
    def supports_head_size(cls, head_size: int) -> bool:
        return head_size <= 512
