"""Writes new tokens into a paged cache, in its format."""

from typing import Any

from torch import Tensor

from .attention import KvLayout
from .formats import Stored, unwrap
from .operators import KV_LAYOUTS, declare, ops

_append_kv, _append_mla = declare(ops.append_kv.default), declare(ops.append_mla.default)


def append_kv(
    k: Tensor,
    v: Tensor | None,
    k_cache: Stored,
    v_cache: Stored | None,
    slots: Tensor,
    *,
    kv_layout: KvLayout = "nhd",
    compute_scales: bool = False,
    validate: bool = False,
) -> None:
    """Stores tokens' keys and values, and quantizes them if the cache is.

    Args:
        k, v: `[T or more, Hkv, D]`. For keys alone, as an indexer has, `v` and `v_cache` are None.
        k_cache, v_cache: as in `paged_attention`. Their block scales are written too.
        slots: `[T]`, each `page_number * page + offset`, or -1 to skip the token.
        compute_scales: also writes the caches' `scale`, which must have one for each token and head.
        validate: checks the slots on a GPU, which synchronizes. Else it skips bad ones.
    """
    fields: dict[str, Any] = {}
    caches = unwrap(k_cache, "k", fields), unwrap(v_cache, "v", fields)
    _append_kv(k, v, *caches, slots, KV_LAYOUTS[kv_layout], compute_scales, validate, **fields)


def append_mla(
    ckv: Tensor,
    kpe: Tensor | None,
    ckv_cache: Stored,
    kpe_cache: Tensor | None,
    slots: Tensor,
    *,
    compute_scales: bool = False,
    validate: bool = False,
) -> None:
    """As `append_kv`, for `mla_decode`'s caches: `ckv` is `[T, latent]`, and `kpe` is `[T, 64]` or None."""
    fields: dict[str, Any] = {}
    latents = unwrap(ckv_cache, "k", fields)
    _append_mla(ckv, kpe, latents, kpe_cache, slots, compute_scales, validate, **fields)
