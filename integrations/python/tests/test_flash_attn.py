"""The functions that stand in for FlashAttention's, against float64."""

import math
from typing import Any

import pytest
import reference
import torch
from reference import assert_lse_near, assert_near, ints, randn
from torch import Tensor

from halation import flash_attn_func, flash_attn_varlen_func, flash_attn_with_kvcache

pytestmark = pytest.mark.usefixtures("device")

OPTIONS = pytest.mark.parametrize(
    ("causal", "window", "alibi"),
    [(False, (-1, -1), None), (True, (9, 5), "shared"), (False, (9, 5), "own"), (True, (-1, -1), "own")],
)


def make_slopes(alibi: str | None, batch: int) -> tuple[Tensor | None, Any]:
    """What to pass, and each request's slopes."""
    if alibi is None:
        return None, [None] * batch
    slopes = torch.rand((batch, 4) if alibi == "own" else (4,)) / 4
    return slopes, slopes.expand(batch, 4)


@OPTIONS
def test_dense(causal: bool, window: tuple[int, int], alibi: str | None) -> None:
    q, k, v = randn(2, 30, 4, 59), randn(2, 21, 2, 59), randn(2, 21, 2, 59)
    given, slopes = make_slopes(alibi, 2)
    out, lse, _ = flash_attn_func(q, k, v, 0.0, 0.2, causal, window, 0.0, given, False, True)
    assert torch.equal(out, flash_attn_func(q, k, v, 0.0, 0.2, causal, window, 0.0, given))
    for b in range(2):
        expected = reference.attention(
            q[b], k[b], v[b], causal=causal, scale=0.2, window=window, slopes=slopes[b]
        )
        assert_near(out[b], expected[0])
        assert_lse_near(lse[b].T, expected[1].nan_to_num(neginf=math.inf))


def test_nothing_is_causal_by_default() -> None:
    q, k, v = randn(1, 9, 4, 64), randn(1, 9, 2, 64), randn(1, 9, 2, 64)
    expected, _ = reference.attention(q[0], k[0], v[0], causal=False)
    assert_near(flash_attn_func(q, k, v)[0], expected)
    assert_near(flash_attn_varlen_func(q[0], k[0], v[0], ints(0, 9), ints(0, 9), 9, 9), expected)
    assert_near(flash_attn_with_kvcache(q, k, v)[0], expected)


@OPTIONS
@pytest.mark.parametrize("paged", [False, True])
def test_varlen(causal: bool, window: tuple[int, int], alibi: str | None, paged: bool) -> None:
    q, k, v = randn(25, 4, 64), randn(2, 48, 2, 64), randn(2, 48, 2, 64)
    rows, lengths = [slice(0, 5), slice(5, 25)], [40, 23]
    given, slopes = make_slopes(alibi, 2)
    table = torch.arange(6).view(2, 3) if paged else None
    keys, values = (x.view(6, 16, 2, 64) if paged else torch.cat([x[0, :40], x[1, :23]]) for x in (k, v))
    options = {
        "causal": causal,
        "window_size": window,
        "softcap": 0.25,
        "alibi_slopes": given,
        "block_table": table,
    }
    out, lse, _ = flash_attn_varlen_func(
        q, keys, values, ints(0, 5, 25), ints(0, 40, 63), 20, 40, return_attn_probs=True, **options
    )
    for b, length in enumerate(lengths):
        tensors = q[rows[b]], k[b, :length], v[b, :length]
        expected = reference.attention(*tensors, causal=causal, window=window, softcap=0.25, slopes=slopes[b])
        assert_near(out[rows[b]], expected[0])
        assert_lse_near(lse[:, rows[b]].T, expected[1])


@OPTIONS
@pytest.mark.parametrize("form", ["dense", "batch_idx", "leftpad", "paged"])
def test_kvcache_appends_and_attends(
    causal: bool, window: tuple[int, int], alibi: str | None, form: str
) -> None:
    q, k, v = randn(2, 3, 4, 64), randn(2, 3, 2, 64), randn(2, 3, 2, 64)
    k_cache, v_cache = randn(3, 48, 2, 64), randn(3, 48, 2, 64)
    rows, starts, ends = (
        [0, 1] if form == "dense" else [2, 0],
        [7, 0] if form == "leftpad" else [0, 0],
        [30, 45],
    )
    for row, start, end in zip(rows, starts, ends, strict=True):
        for cache in k_cache, v_cache:
            cache[row, :start] = cache[row, end:] = math.nan
    k_after, v_after = k_cache.clone(), v_cache.clone()

    given, slopes = make_slopes(alibi, 2)
    caches = [cache.view(9, 16, 2, 64) if form == "paged" else cache for cache in (k_cache, v_cache)]
    places = {
        "dense": {},
        "batch_idx": {"cache_batch_idx": ints(*rows)},
        "leftpad": {"cache_batch_idx": ints(*rows), "cache_leftpad": ints(*starts)},
        "paged": {"block_table": torch.arange(9).view(3, 3)[rows]},
    }[form]
    out = flash_attn_with_kvcache(
        q,
        *caches,
        k,
        v,
        cache_seqlens=ints(*ends),
        causal=causal,
        window_size=window,
        alibi_slopes=given,
        **places,
    )
    for b, (row, start, end) in enumerate(zip(rows, starts, ends, strict=True)):
        k_after[row, end : end + 3], v_after[row, end : end + 3] = k[b], v[b]
        tensors = q[b], k_after[row, start : end + 3], v_after[row, start : end + 3]
        assert_near(out[b], reference.attention(*tensors, causal=causal, window=window, slopes=slopes[b])[0])
    torch.testing.assert_close((k_cache, v_cache), (k_after, v_after), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize("causal", [False, True])
def test_kvcache_rotates_queries_and_new_keys(interleaved: bool, causal: bool) -> None:
    q, k, v = (randn(1, 3, 2, 64, dtype=torch.float16) for _ in range(3))
    k_cache, v_cache = (randn(1, 16, 2, 64, dtype=torch.float16) for _ in range(2))
    angles = torch.rand(16, 16) * 6
    pairs = (slice(0, 32, 2), slice(1, 32, 2)) if interleaved else (slice(0, 16), slice(16, 32))

    def rotated(x: Tensor, positions: list[int]) -> Tensor:
        x = x[0].float()
        turned = torch.complex(x[..., pairs[0]], x[..., pairs[1]]) * torch.exp(1j * angles[positions, None])
        x[..., pairs[0]], x[..., pairs[1]] = turned.real, turned.imag
        return x.half()

    out = flash_attn_with_kvcache(
        q,
        k_cache,
        v_cache,
        k,
        v,
        angles.cos(),
        angles.sin(),
        10,
        causal=causal,
        rotary_interleaved=interleaved,
    )
    assert_near(k_cache[0, 10:13], rotated(k, [10, 11, 12]))
    queries = rotated(q, [10, 11, 12] if causal else [10] * 3)
    assert_near(out[0], reference.attention(queries, k_cache[0, :13], v_cache[0, :13], causal=causal)[0])


def test_an_append_past_the_capacity_spares_the_next_request(device: str) -> None:
    q, new, k_cache, v_cache = randn(2, 2, 2, 64), randn(2, 2, 2, 64), randn(2, 8, 2, 64), randn(2, 8, 2, 64)
    before = k_cache.clone()
    arguments = {"k": new, "v": new, "cache_seqlens": ints(7, 4)}
    if device == "cpu":
        with pytest.raises(RuntimeError, match=r"kv_lens\[0\] is 9"):
            flash_attn_with_kvcache(q, k_cache, v_cache, **arguments)
    else:
        flash_attn_with_kvcache(q, k_cache, v_cache, **arguments)
    assert torch.equal(k_cache[0, :7], before[0, :7])
    assert torch.equal(k_cache[1, :4], before[1, :4])


def test_what_cannot_be_honoured_is_named() -> None:
    q = randn(2, 4, 2, 64)
    with pytest.raises(NotImplementedError, match="dropout"):
        flash_attn_func(q, q, q, 0.1)
    with pytest.raises(ValueError, match="cache_seqlens"):
        flash_attn_with_kvcache(q, q, q, q, q)
    with pytest.raises(ValueError, match=r"cache_seqlens is 1; .* must be 0 to 0"):
        flash_attn_with_kvcache(q, q, q, q, q, cache_seqlens=1)
    with pytest.raises(ValueError, match="rotary_cos, rotary_sin, k and v"):
        flash_attn_with_kvcache(q, q, q, rotary_cos=q, rotary_sin=q)
    with pytest.raises(ValueError, match="alibi_slopes has 3 rows; it must have 2"):
        flash_attn_func(q, q, q, alibi_slopes=torch.rand(3, 2))
