"""Importing this gives transformers' models `attn_implementation="halation"`. See docs/transformers.md."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface, PreTrainedModel
from transformers.masking_utils import eager_mask, sdpa_mask

from .attention import flash_attention

# What models may pass that changes the result, and that no option of Halation expresses.
_UNSUPPORTED = {"sinks": "a sink for each token", "block_indices": "a list of blocks that comes with no mask"}


def _subclasses(parent: Any) -> Iterator[Any]:
    for child in parent.__subclasses__():
        yield child
        yield from _subclasses(child)


_verdicts: dict[type, bool] = {}


@torch.compiler.assume_constant_result
def _takes_sdpa_masks(config_class: type) -> bool:
    if config_class not in _verdicts:
        models = [model for model in _subclasses(PreTrainedModel) if model.config_class is config_class]
        _verdicts[config_class] = bool(models) and all(model._supports_sdpa for model in models)
    return _verdicts[config_class]


def make_mask(**arguments: Any) -> Tensor | None:
    """The mask says everything about who sees whom: padding, windows, chunks, image spans and static caches.

    SDPA's is boolean, and None where causality says it all. A model that was not written for those may do
    arithmetic on its mask, so it gets eager attention's, of floats.
    """
    return (sdpa_mask if _takes_sdpa_masks(type(arguments.get("config"))) else eager_mask)(**arguments)


def attend(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    dropout: float = 0.0,
    scaling: float | None = None,
    is_causal: bool | None = None,
    softcap: float | None = None,
    s_aux: Tensor | None = None,
    position_bias: Tensor | None = None,
    **others: Any,
) -> tuple[Tensor, None]:
    """Takes `[B, H, S, D]` tensors and returns `[B, S, H, D]`, as transformers' attention functions do."""
    if dropout:
        raise NotImplementedError(f"dropout is {dropout}; Halation has no dropout, so call model.eval()")
    if others.get("output_attentions"):
        raise NotImplementedError('output_attentions needs attn_implementation="eager"')
    for name, meaning in _UNSUPPORTED.items():
        if others.get(name) is not None:
            raise NotImplementedError(
                f"{type(module).__name__} passes {name}, {meaning}, which Halation lacks"
            )

    batch, heads, tokens, _ = query.shape
    if is_causal is None:
        is_causal = getattr(module, "is_causal", True)
    causal = bool(attention_mask is None and is_causal and tokens > 1)
    if causal:
        # With no mask the first query stands on the first key. Further keys are a static cache's spare room.
        key, value = key[:, :, :tokens], value[:, :, :tokens]

    options: dict[str, Any] = {}
    mask = attention_mask
    if position_bias is not None and mask is not None and mask.dtype == torch.bool:
        mask = position_bias.masked_fill(~mask, -torch.inf)
    elif position_bias is not None:
        mask = position_bias if mask is None else position_bias + mask
    if mask is not None:
        options["mask"] = mask.expand(batch, -1, -1, -1)[..., : key.shape[2]]
    if softcap:
        options["softcap"] = softcap
    if s_aux is not None:
        options["sinks"] = s_aux
    if query.dtype != value.dtype or key.dtype != value.dtype:
        # Autocast leaves what a float32 rotary embedding or norm made in float32.
        query, key = query.to(value.dtype), key.to(value.dtype)

    out = value.new_empty((batch, tokens, heads, value.shape[-1]))
    flash_attention(query, key, value, out=out.transpose(1, 2), causal=causal, scale=scaling, **options)
    return out, None


AttentionInterface.register("halation", attend)
AttentionMaskInterface.register("halation", make_mask)
