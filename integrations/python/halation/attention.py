"""Attention over dense, ragged, paged and latent keys, and the merge of partial results.

Arguments have the names, shapes and defaults of the C API, which docs/api.md describes. B counts requests,
and T the query tokens of all of them.
"""

from typing import Any, Literal, TypedDict

import torch
from torch import Tensor
from typing_extensions import Unpack

from .dispatch import FLASH, MLA, PAGED, attend
from .formats import Stored, unwrap
from .operators import KV_LAYOUTS, LSE_BASES, declare, ops, refuse_gradient

_merge_states = declare(ops.merge_states.default)

KvLayout = Literal["nhd", "hnd", "blocked"]


class AttentionOptions(TypedDict, total=False):
    """The keywords that `flash_attention`, `paged_attention` and `mla_decode` share."""

    out: Tensor | None
    """Where to write the result. By default it is a new tensor of q's type, or for FP8 queries bfloat16."""
    lse: Tensor | None
    """If given, float32 with `out`'s shape less its last dimension: it gets each row's log-sum-exp."""
    lse_base: Literal["e", "2"]
    layout: Literal["bhsd", "bshd"]
    """Of 4-D tensors: `[B, H, S, D]`, the default, or `[B, S, H, D]`."""
    q_indptr: Tensor | None
    """`[B + 1]` splits the tokens of a 3-D q into requests. Without it each request has one."""
    max_q_len: int
    """With `q_indptr`, a promise that no request has more tokens. It makes a GPU call quicker."""
    q_positions: Tensor | None
    """`[B]`, each request's first position. By default its last query stands on its last key."""
    causal: bool
    """True by default."""
    scale: float | None
    """By default `D ** -0.5`. MLA must give one."""
    window_left: int
    """A query sees only so many keys before its own. The default, -1, is no limit."""
    window_right: int
    softcap: float
    sinks: Tensor | None
    """`[Hq]`: a logit for each head that takes part in the softmax, and has no value."""
    alibi_slopes: Tensor | None
    """`[Hq]`"""
    mask: Tensor | None
    """`[B or 1, Hq or 1, queries or 1, keys]`: false hides a key, and a float is added to its logit."""
    key_ranges: Tensor | None
    """`[T, 2]`: a token sees only its request's keys from the first number to before the second."""
    key_lists: Tensor | None
    """`[T, 1 or Hkv, n]`: a token sees only the keys that its list names. Negative entries are skipped."""
    key_list_lens: Tensor | None
    key_run: int
    """An entry `e` of a list names this many keys, from `e * key_run`."""
    q_scale: Tensor | None
    """For FP8 queries, float32: one element, `[Hq]` or `[T, Hq]`."""
    batch_invariant: bool
    """A request's bits depend on no other request, nor on the number of threads."""
    chunk_invariant: bool
    """That too, and a token has the same bits whether it was prefilled or decoded."""
    validate: bool
    """Checks lengths and tables on a GPU, which synchronizes. The CPU always checks them."""


class PagedOptions(AttentionOptions, total=False):
    """A page table in CSR form, in place of `block_table`."""

    kv_indptr: Tensor | None
    kv_indices: Tensor | None
    kv_last_page_len: Tensor | None


def flash_attention(
    q: Tensor,
    k: Stored,
    v: Stored,
    *,
    kv_indptr: Tensor | None = None,
    kv_lens: Tensor | None = None,
    **options: Unpack[AttentionOptions],
) -> Tensor:
    """Attention over dense or ragged keys. It is causal unless `causal=False`.

    Args:
        q: `[T, Hq, D]`, or 4-D by `layout`.
        k, v: 4-D by `layout`, or `[Tkv, Hkv, D]` with `kv_indptr`.
        kv_indptr: `[B + 1]` splits ragged keys into requests.
        kv_lens: `[B]`, to use only the first of each request's keys.
    """
    fields: Any = options
    inputs = q, unwrap(k, "k", fields), unwrap(v, "v", fields), kv_indptr, kv_lens
    return attend(FLASH, inputs, **fields)


def paged_attention(
    q: Tensor,
    k_cache: Stored,
    v_cache: Stored,
    block_table: Tensor | None = None,
    kv_lens: Tensor | None = None,
    *,
    kv_layout: KvLayout = "nhd",
    **options: Unpack[PagedOptions],
) -> Tensor:
    """Attention over a paged cache, for decode, prefill or a mix. It is causal unless `causal=False`.

    Args:
        q: `[T, Hq, D]`, or 4-D by `layout`.
        k_cache, v_cache: `[pages, page, Hkv, D]` for "nhd", and `[pages, Hkv, page, D]` for "hnd".
        block_table: `[B, max_pages]`. With no table at all, `key_lists` name the cache's slots.
        kv_lens: `[B]`, which counts the keys of this call's queries too.
    """
    fields: Any = options
    caches = unwrap(k_cache, "k", fields), unwrap(v_cache, "v", fields)
    return attend(PAGED, (q, *caches, block_table, kv_lens, KV_LAYOUTS[kv_layout]), **fields)


def mla_decode(
    q_nope: Tensor,
    q_pe: Tensor | None,
    ckv_cache: Stored,
    kpe_cache: Tensor | None,
    block_table: Tensor | None = None,
    kv_lens: Tensor | None = None,
    *,
    rope_is_value: bool = False,
    **options: Unpack[PagedOptions],
) -> Tensor:
    """DeepSeek's absorbed attention: keys are the latent and then the rope, and values are the latent.

    It needs `scale`, and is causal unless `causal=False`.

    Args:
        q_nope, q_pe: `[T, H, latent]` and `[T, H, 64]`, or 4-D by `layout`.
        ckv_cache, kpe_cache: `[pages, page, latent]` and `[pages, page, 64]`. Without a rope, `kpe_cache`
            and `q_pe` are None.
        block_table, kv_lens: as in `paged_attention`.
        rope_is_value: the result has the rope's channels after the latent's, as in DeepSeek V4.
    """
    fields: Any = options
    if rope_is_value:
        fields["rope_is_value"] = True
    inputs = q_nope, q_pe, unwrap(ckv_cache, "k", fields), kpe_cache, block_table, kv_lens
    return attend(MLA, inputs, **fields)


def merge_states(
    outs: Tensor,
    lses: Tensor,
    other_out: Tensor | None = None,
    other_lse: Tensor | None = None,
    *,
    lse_base: Literal["e", "2"] = "e",
) -> tuple[Tensor, Tensor]:
    """Joins results over disjoint keys, and returns the `out` and `lse` of one call over all of them.

    Args:
        outs, lses: `[N, T, H, D]` and float32 `[N, T, H]`, or one state without the N.
        other_out, other_lse: one more state, which may lie anywhere.
    """
    out, lse = outs.new_empty(outs.shape[-3:]), lses.new_empty(lses.shape[-2:])
    _merge_states(outs, lses, other_out, other_lse, out, lse, LSE_BASES[lse_base])
    if torch.is_grad_enabled():
        refuse_gradient((out, lse), (outs, lses, other_out, other_lse))
    return out, lse
