"""The indexer of sparse models, which docs/sparse.md describes."""

from typing import TypedDict

import torch
from torch import Tensor
from typing_extensions import Unpack

from .attention import KvLayout
from .operators import KV_LAYOUTS, declare, ops

_select_keys = declare(ops.select_keys.default)


class SelectionOptions(TypedDict, total=False):
    """These mean what they do in attention."""

    block_table: Tensor | None
    kv_lens: Tensor | None
    kv_indptr: Tensor | None
    kv_indices: Tensor | None
    kv_last_page_len: Tensor | None
    q_indptr: Tensor | None
    q_positions: Tensor | None
    key_ranges: Tensor | None
    causal: bool
    window_left: int
    window_right: int
    validate: bool


def select_keys(
    q: Tensor,
    index_weights: Tensor,
    k: Tensor,
    top_k: int,
    *,
    k_scale: Tensor | None = None,
    kv_layout: KvLayout = "nhd",
    **options: Unpack[SelectionOptions],
) -> Tensor:
    """Lists each token's best visible keys by `sum over h of index_weights[t, h] * relu(q[t, h] @ k[j])`.

    Args:
        q: `[T, H, D]`, with H up to 64 and D up to 128.
        index_weights: float32 `[T, H]`.
        k: of q's type, with one head: a 4-D cache with a page table, or `[Tkv, 1, D]` with `kv_indptr`.
        k_scale: for FP8 keys, float32: one element, or one for each key.

    Returns:
        int32 `[T, 1, top_k]`, for attention's `key_lists`. A token with fewer keys gets -1 after them.
    """
    key_lists = q.new_empty((q.shape[0], 1, max(top_k, 0)), dtype=torch.int32)
    keys = (None, k) if k.dim() > 3 else (k, None)
    _select_keys(q, index_weights, key_lists, top_k, *keys, k_scale, KV_LAYOUTS[kv_layout], **options)
    return key_lists
