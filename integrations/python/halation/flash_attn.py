"""Functions with FlashAttention 2's signatures and defaults, so that switching is a change of import."""

import math
from typing import Any

import torch
from torch import Tensor

from .cache import append_kv
from .dispatch import FLASH, PAGED, Overloads, attend
from .operators import KV_LAYOUTS
from .rotary import rotate

_NHD = KV_LAYOUTS["nhd"]


def _options(
    dropout_p: float, window_size: tuple[int, int], softcap: float, alibi_slopes: Tensor | None
) -> dict[str, Any]:
    """Halation's keywords for those of FlashAttention's options that are on."""
    if dropout_p != 0:
        raise NotImplementedError(f"dropout_p is {dropout_p}; Halation is for inference, and has no dropout")
    options: dict[str, Any] = {}
    left, right = window_size
    if left >= 0:
        options["window_left"] = int(left)
    if right >= 0:
        options["window_right"] = int(right)
    if softcap > 0:
        options["softcap"] = softcap
    if alibi_slopes is not None:
        is_shared = alibi_slopes.dim() == 2 and (alibi_slopes.shape[0] == 1 or alibi_slopes.stride(0) == 0)
        options["alibi_slopes"] = alibi_slopes[0] if is_shared else alibi_slopes
    return options


def _each_request(
    overloads: Overloads, inputs: tuple[Any, ...], alibi_slopes: Tensor, **options: Any
) -> Tensor:
    """A call has one set of ALiBi slopes. So each request gets a call, in which the others have no keys."""
    q, k, v, indptr_or_table, kv_lens, *rest = inputs
    if kv_lens is None and indptr_or_table is None:
        kv_lens = torch.full(k.shape[:1], k.shape[1], device=k.device)
    elif kv_lens is None:  # a table always comes with lengths
        kv_lens = indptr_or_table.diff()
    if len(alibi_slopes) != len(kv_lens):
        raise ValueError(f"alibi_slopes has {len(alibi_slopes)} rows; it must have {len(kv_lens)}, the batch")

    lse = options.pop("lse", None)
    part = None if lse is None else torch.empty_like(lse.fill_(-math.inf))
    out: Any = 0
    for slopes, lengths in zip(alibi_slopes, kv_lens.diag(), strict=True):
        own = q, k, v, indptr_or_table, lengths, *rest
        out = out + attend(overloads, own, alibi_slopes=slopes, lse=part, **options)
        if lse is not None:
            lse.copy_(torch.maximum(lse, part))
    return out


def _run(
    overloads: Overloads,
    inputs: tuple[Any, ...],
    causal: bool,
    scale: float | None,
    options: dict[str, Any],
    with_lse: bool,
) -> Any:
    if with_lse:
        # FlashAttention puts heads before tokens.
        *batch, tokens, heads, _ = inputs[0].shape
        lse = inputs[0].new_empty((*batch, heads, tokens), dtype=torch.float32)
        options["lse"] = lse.transpose(-1, -2)
    if "alibi_slopes" in options and options["alibi_slopes"].dim() == 2:
        out = _each_request(overloads, inputs, layout="bshd", causal=causal, scale=scale, **options)
    else:
        out = attend(overloads, inputs, "bshd", causal, scale, **options)
    # Its mark of a query that sees no key is +inf.
    return (out, lse.masked_fill(lse == -math.inf, math.inf)) if with_lse else out


def flash_attn_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: tuple[int, int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Any:
    """Attention of `q [B, Sq, Hq, D]` over `k` and `v [B, Sk, Hkv, D]`.

    Returns `out`, of q's shape. With `return_attn_probs` it returns `(out, lse [B, Hq, Sq], probabilities)`,
    of which the last is empty, as FlashAttention's is without dropout. Every call is deterministic.
    """
    options = _options(dropout_p, window_size, softcap, alibi_slopes)
    result = _run(FLASH, (q, k, v, None, None), causal, softmax_scale, options, return_attn_probs)
    return (*result, q.new_empty(0)) if return_attn_probs else result


def flash_attn_varlen_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: tuple[int, int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
    block_table: Tensor | None = None,
) -> Any:
    """Attention over sequences that lie end to end: `q [T, Hq, D]`, and `k` and `v [Tkv, Hkv, D]`.

    `cu_seqlens_q` and `cu_seqlens_k`, both `[B + 1]`, split them. With `block_table`, `k` and `v` are caches
    `[pages, page, Hkv, D]`, of any page size. It returns what `flash_attn_func` does, with `lse [Hq, T]`.
    """
    options = _options(dropout_p, window_size, softcap, alibi_slopes)
    options["q_indptr"] = cu_seqlens_q
    options["max_q_len"] = int(max_seqlen_q) if isinstance(max_seqlen_q, Tensor) else max_seqlen_q
    if block_table is None:
        result = _run(FLASH, (q, k, v, cu_seqlens_k, None), causal, softmax_scale, options, return_attn_probs)
    else:
        inputs = q, k, v, block_table, cu_seqlens_k.diff(), _NHD
        result = _run(PAGED, inputs, causal, softmax_scale, options, return_attn_probs)
    return (*result, q.new_empty(0)) if return_attn_probs else result


def _slots(positions: Tensor, table: Tensor, page: int) -> Tensor:
    """The slots of `positions [B, n]`. One past a request's pages gets -1, and so overwrites nothing."""
    columns = positions // page
    last = table.shape[1] - 1
    slots = table.gather(1, columns.clamp(0, last)).long() * page + positions % page
    return slots.masked_fill((positions < 0) | (columns > last), -1).flatten()


def flash_attn_with_kvcache(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    k: Tensor | None = None,
    v: Tensor | None = None,
    rotary_cos: Tensor | None = None,
    rotary_sin: Tensor | None = None,
    cache_seqlens: int | Tensor | None = None,
    cache_batch_idx: Tensor | None = None,
    cache_leftpad: Tensor | None = None,
    block_table: Tensor | None = None,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: tuple[int, int] = (-1, -1),
    softcap: float = 0.0,
    rotary_interleaved: bool = True,
    alibi_slopes: Tensor | None = None,
    num_splits: int = 0,
    return_softmax_lse: bool = False,
) -> Any:
    """Appends `k` and `v [B, n, Hkv, D]`, if given, to a cache, and attends to it with `q [B, Sq, Hq, D]`.

    The caches are `[rows, capacity, Hkv, D]`, of which request b has row `cache_batch_idx[b]` or else b. With
    `block_table` they are `[pages, page, Hkv, D]`, of any page size. A request's keys before the append run
    from `cache_leftpad`, or 0, to `cache_seqlens`, or the capacity. Rotary tables turn `q` and `k` first.

    `num_splits=1` asks for `batch_invariant`; with any other number Halation chooses. Returns `out`, or with
    `return_softmax_lse` `(out, lse [B, Hq, Sq])`.
    """
    options = _options(0, window_size, softcap, alibi_slopes)
    if block_table is not None and (cache_batch_idx is not None or cache_leftpad is not None):
        raise ValueError("block_table goes with neither cache_batch_idx nor cache_leftpad")
    if (k is None) != (v is None) or (k is not None and cache_seqlens is None):
        raise ValueError("an append needs all of k, v and cache_seqlens")
    if (rotary_cos is None) != (rotary_sin is None) or (rotary_cos is not None and k is None):
        raise ValueError("a rotary embedding needs all of rotary_cos, rotary_sin, k and v")

    # A dense cache is a paged one with one page for each request.
    table = block_table if cache_batch_idx is None else cache_batch_idx[:, None]
    if table is None and (k is not None or cache_leftpad is not None or k_cache.shape[0] != q.shape[0]):
        table = torch.arange(q.shape[0], device=q.device)[:, None]
    kv_lens: Any = cache_seqlens
    if kv_lens is None and table is not None:
        kv_lens = k_cache.shape[1] * table.shape[1]
    if kv_lens is not None and not isinstance(kv_lens, Tensor):
        room = k_cache.shape[1] * (1 if table is None else table.shape[1]) - (0 if k is None else k.shape[1])
        if not 0 <= kv_lens <= room:
            raise ValueError(
                f"cache_seqlens is {kv_lens}; for all the keys to fit the cache it must be 0 to {room}"
            )
        kv_lens = torch.full(q.shape[:1], kv_lens, dtype=torch.int32, device=q.device)

    if k is not None and v is not None and table is not None:
        positions = kv_lens[:, None] + torch.arange(k.shape[1], device=q.device)
        if rotary_cos is not None and rotary_sin is not None:
            k = rotate(k, rotary_cos, rotary_sin, positions, rotary_interleaved)
            # Unless their order matters, all the queries stand at the first new position.
            is_ordered = causal or "window_left" in options or "window_right" in options
            steps = torch.arange(q.shape[1] if is_ordered else 1, device=q.device)
            q = rotate(q, rotary_cos, rotary_sin, kv_lens[:, None] + steps, rotary_interleaved)
        append_kv(
            k.flatten(0, 1), v.flatten(0, 1), k_cache, v_cache, _slots(positions, table, k_cache.shape[1])
        )
        kv_lens = kv_lens + k.shape[1]

    if cache_leftpad is not None and table is not None:
        # With pages of one token, a table can start after the padding, which is then never read.
        page = k_cache.shape[1]
        table = table * page + cache_leftpad[:, None] + torch.arange(page, device=q.device)
        k_cache, v_cache = k_cache.flatten(0, 1)[:, None], v_cache.flatten(0, 1)[:, None]
        kv_lens = kv_lens - cache_leftpad

    if num_splits == 1:
        options["batch_invariant"] = True
    if table is None:
        return _run(
            FLASH, (q, k_cache, v_cache, None, kv_lens), causal, softmax_scale, options, return_softmax_lse
        )
    inputs = q, k_cache, v_cache, table, kv_lens, _NHD
    return _run(PAGED, inputs, causal, softmax_scale, options, return_softmax_lse)
