"""Takes a call of attention to the quickest overload of its operator, and gives it a result to write."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .formats import channels_of
from .operators import KV_LAYOUTS, LAYOUTS, LSE_BASES, declare, ops, refuse_gradient

Overloads = tuple[Any, Any, Callable[..., Tensor]]


def _like(q: Tensor, channels: int) -> Tensor:
    return q.new_empty((*q.shape[:-1], channels), dtype=q.dtype if q.itemsize > 1 else torch.bfloat16)


def _flash_result(q: Tensor, k: Tensor, v: Tensor, *_: Any, v_format: int = 0, **__: Any) -> Tensor:
    return _like(q, channels_of(v, v_format))


def _paged_result(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    table: Any = None,
    lens: Any = None,
    kv_layout: int = 0,
    *_: Any,
    v_format: int = 0,
    **__: Any,
) -> Tensor:
    return _like(q, v.shape[-2] if kv_layout == KV_LAYOUTS["blocked"] else channels_of(v, v_format))


def _mla_result(q_nope: Tensor, *_: Any, rope_is_value: bool = False, **__: Any) -> Tensor:
    return _like(q_nope, q_nope.shape[-1] + 64 * rope_is_value)


def _overloads(operator: Any, result: Callable[..., Tensor]) -> Overloads:
    return declare(operator.brief, result), declare(operator.default), result


FLASH = _overloads(ops.flash_attention, _flash_result)
PAGED = _overloads(ops.paged_attention, _paged_result)
MLA = _overloads(ops.mla_decode, _mla_result)


def attend(
    overloads: Overloads,
    inputs: tuple[Any, ...],
    layout: str = "bhsd",
    causal: bool = True,
    scale: float | None = None,
    q_indptr: Tensor | None = None,
    max_q_len: int = 0,
    out: Tensor | None = None,
    **rare: Any,
) -> Tensor:
    """`inputs` are the operator's parameters before `layout`."""
    brief, full, new_result = overloads
    result: Tensor
    if out is None and not rare:
        result = brief(*inputs, LAYOUTS[layout], causal, scale, q_indptr, max_q_len)
    else:
        result = new_result(*inputs, **rare) if out is None else out
        if "lse_base" in rare:
            rare["lse_base"] = LSE_BASES[rare["lse_base"]]
        full(*inputs, LAYOUTS[layout], causal, scale, q_indptr, max_q_len, result, **rare)
    if torch.is_grad_enabled():
        refuse_gradient((result, rare.get("lse")), (*inputs, *rare.values()))
    return result
