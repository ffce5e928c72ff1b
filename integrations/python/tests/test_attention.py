"""The typed functions, against float64."""

import math
from typing import Any

import pytest
import reference
import torch
from reference import QUANTIZED_TOLERANCE, assert_lse_near, assert_near, ints, randn
from torch import Tensor

import halation

pytestmark = pytest.mark.usefixtures("device")

PAGE = 16
Q_LENS, KV_LENS = (1, 37, 4), (70, 37, 90)


class Batch:
    """Three requests of a decode, a prefill and a speculation, with scattered pages."""

    def __init__(self, heads: int = 8, kv_heads: int = 2, dim: int = 128, value_dim: int = 128) -> None:
        self.q = randn(sum(Q_LENS), heads, dim)
        self.k, self.v = randn(18, PAGE, kv_heads, dim), randn(18, PAGE, kv_heads, value_dim)
        self.table = torch.randperm(18).view(3, 6)
        self.kv_lens, self.q_indptr = ints(*KV_LENS), ints(0, *Q_LENS).cumsum(0)

    def expected(self, visible: Tensor | None = None, **options: Any) -> tuple[Tensor, Tensor]:
        """`visible` is `[T, keys]`."""
        results = []
        for request, length in enumerate(KV_LENS):
            rows = slice(*self.q_indptr[request : request + 2].tolist())
            k, v = (cache[self.table[request]].flatten(0, 1)[:length] for cache in (self.k, self.v))
            own = None if visible is None else visible[rows, :length]
            results.append(reference.attention(self.q[rows], k, v, visible=own, **options))
        outs, lses = zip(*results, strict=True)
        return torch.cat(outs), torch.cat(lses)

    def attend(self, k: Any = None, v: Any = None, **options: Any) -> Tensor:
        k, v = (self.k, self.v) if k is None else (k, v)
        return halation.paged_attention(
            self.q, k, v, self.table, self.kv_lens, q_indptr=self.q_indptr, **options
        )


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_dense_attention_is_causal_and_has_heads_first_by_default(dtype: torch.dtype) -> None:
    q, k, v = (
        randn(1, 4, 20, 192, dtype=dtype),
        randn(1, 2, 50, 192, dtype=dtype),
        randn(1, 2, 50, 128, dtype=dtype),
    )
    expected, _ = reference.attention(*(x[0].transpose(0, 1) for x in (q, k, v)))
    assert_near(halation.flash_attention(q, k, v)[0].transpose(0, 1), expected)


def test_paged_attention_takes_every_change_to_the_logits() -> None:
    batch, sinks, slopes = Batch(), randn(8), torch.rand(8) / 8
    lse = torch.empty(batch.q.shape[:-1])
    out = batch.attend(
        scale=0.1, window_left=20, softcap=0.5, sinks=sinks, alibi_slopes=slopes, lse=lse, lse_base="2"
    )
    expected, expected_lse = batch.expected(
        scale=0.1, window=(20, -1), softcap=0.5, sinks=sinks, slopes=slopes
    )
    assert_near(out, expected)
    assert_lse_near(lse * math.log(2), expected_lse)


def test_other_layouts_and_tables_give_the_same() -> None:
    batch = Batch(dim=64, value_dim=64)
    expected, _ = batch.expected()
    k, v = batch.k.transpose(1, 2), batch.v.transpose(1, 2)
    assert_near(batch.attend(k, v, kv_layout="hnd", max_q_len=max(Q_LENS)), expected)
    blocked = k.unflatten(-1, (8, 8)).transpose(2, 3).contiguous(), v.transpose(2, 3).contiguous()
    assert_near(batch.attend(*blocked, kv_layout="blocked"), expected)
    csr = {"kv_indptr": ints(0, 6, 12, 18), "kv_indices": batch.table.flatten(), "kv_lens": batch.kv_lens}
    assert_near(halation.paged_attention(batch.q, batch.k, batch.v, q_indptr=batch.q_indptr, **csr), expected)


def test_ranges_and_lists_choose_keys() -> None:
    batch, keys = Batch(), torch.arange(96)
    ranges = torch.randint(0, 30, (len(batch.q), 1)) + ints(0, 40)
    in_range = (keys >= ranges[:, :1]) & (keys < ranges[:, 1:])
    assert_near(batch.attend(key_ranges=ranges, causal=False), batch.expected(in_range, causal=False)[0])
    lists = torch.rand(len(batch.q), 1, 24).argsort()[..., :10]
    listed = (keys[:, None] // 4 == lists).any(-1)
    assert_near(batch.attend(key_lists=lists, key_run=4), batch.expected(listed)[0])


def decoded(cache: halation.Quantized) -> Tensor:
    """The real values, from the bytes as docs/formats.md gives them."""
    if cache.packing is None:
        values = cache.data.double()
    elif cache.packing == "e2m1":
        codes = torch.stack([cache.data & 15, cache.data >> 4], -1).flatten(-2).long()
        values = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])[codes & 7] * (1 - 2 * (codes >> 3))
    else:
        blocks = cache.data.unflatten(-1, (-1, 34 if cache.packing == "q8_0" else 18))
        step, body = blocks[..., :2].contiguous().view(torch.float16), blocks[..., 2:]
        codes = (
            body.view(torch.int8) if cache.packing == "q8_0" else torch.cat([body & 15, body >> 4], -1) - 8.0
        )
        values = (codes.double() * step).flatten(-2)
    if cache.block_scale is not None:
        values = values * cache.block_scale.float().repeat_interleave(
            values.shape[-1] // cache.block_scale.shape[-1], -1
        )
    return values if cache.scale is None else values * cache.scale[..., None]


@pytest.mark.parametrize(
    ("format", "rounding"),
    [("e4m3fn", 0.04), ("e5m2", 0.07), ("nvfp4", 0.12), ("mxfp4", 0.15), ("q8_0", 0.01), ("q4_0", 0.11)],
)
def test_a_quantized_cache_is_written_and_read(format: Any, rounding: float) -> None:
    batch = Batch()
    k, v = (halation.quantized_zeros(batch.k.shape, format) for _ in range(2))
    halation.append_kv(batch.k.flatten(0, 1), batch.v.flatten(0, 1), k, v, torch.arange(18 * PAGE))
    assert_near(decoded(k), batch.k, rounding)
    assert_near(decoded(v), batch.v, rounding)
    batch.k, batch.v = decoded(k), decoded(v)
    assert_near(batch.attend(k, v), batch.expected()[0], QUANTIZED_TOLERANCE)


def test_append_computes_a_scale_for_each_token() -> None:
    batch = Batch()
    tokens = batch.k * 1000
    k, v = (
        halation.quantized_zeros(tokens.shape, "e4m3fn")._replace(scale=torch.zeros(18, PAGE, 2))
        for _ in range(2)
    )
    halation.append_kv(
        tokens.flatten(0, 1), batch.v.flatten(0, 1), k, v, torch.arange(18 * PAGE), compute_scales=True
    )
    assert_near(decoded(k), tokens, 0.04)
    batch.k, batch.v = decoded(k), decoded(v)
    assert_near(batch.attend(k, v, scale=1e-4), batch.expected(scale=1e-4)[0])


def test_fp8_queries_give_bfloat16() -> None:
    batch = Batch()
    batch.q, k, v = (x.to(torch.float8_e4m3fn) for x in (batch.q, batch.k, batch.v))
    batch.k, batch.v = k.float(), v.float()
    out = batch.attend(k, v, q_scale=torch.tensor(0.5), scale=0.2)
    assert out.dtype == torch.bfloat16
    assert_near(out, batch.expected(scale=0.1)[0], 4e-2)


@pytest.mark.parametrize(("latent", "rope_is_value"), [(512, False), (448, True)])
def test_mla(latent: int, rope_is_value: bool) -> None:
    batch = Batch(16, 1, latent + 64)
    batch.v = batch.k if rope_is_value else batch.k[..., :latent]
    tensors = (
        *batch.q.split([latent, 64], -1),
        *batch.k[:, :, 0].split([latent, 64], -1),
        batch.table,
        batch.kv_lens,
    )
    out = halation.mla_decode(*tensors, q_indptr=batch.q_indptr, scale=0.05, rope_is_value=rope_is_value)
    assert_near(out, batch.expected(scale=0.05)[0])


def test_deepseek_v32_selects_keys_and_attends_to_them_in_its_fp8_rows() -> None:
    batch = Batch(16, 1, 576)
    table = {"block_table": batch.table, "kv_lens": batch.kv_lens, "q_indptr": batch.q_indptr}
    ckv, kpe = halation.deepseek_v32_cache(torch.zeros(18, PAGE, 656, dtype=torch.uint8))
    halation.append_mla(*batch.k.view(-1, 576).split([512, 64], -1), ckv, kpe, torch.arange(18 * PAGE))
    assert_near(decoded(ckv), batch.k[:, :, 0, :512], 0.04)
    assert torch.equal(kpe, batch.k[:, :, 0, 512:])

    # Every query scores a key by its first channel, which grows with its position.
    index_k = torch.zeros(18, PAGE, 1, 128, dtype=torch.bfloat16)
    index_k[batch.table, :, 0, 0] = torch.arange(1, 97).view(6, PAGE).bfloat16()
    index_q, weights = torch.ones(len(batch.q), 4, 128).bfloat16(), torch.ones(len(batch.q), 4)
    lists = halation.select_keys(index_q, weights, index_k, 8, **table)
    assert sorted(lists[0, 0].tolist()) == list(range(62, 70))
    assert sorted(lists[2, 0].tolist()) == [-1] * 6 + [0, 1]

    out = halation.mla_decode(*batch.q.split([512, 64], -1), ckv, kpe, key_lists=lists, scale=0.05, **table)
    batch.v = decoded(ckv)[:, :, None]
    batch.k = torch.cat([batch.v, kpe[:, :, None]], -1)
    assert_near(out, batch.expected(scale=0.05, window=(7, -1))[0], QUANTIZED_TOLERANCE)


def test_select_keys_takes_ragged_keys() -> None:
    q, k = randn(1, 1, 64), randn(40, 1, 64)
    k[[3, 17]] = q * 4
    lists = halation.select_keys(q, torch.ones(1, 1), k, 2, kv_indptr=ints(0, 40))
    assert sorted(lists.flatten().tolist()) == [3, 17]


def test_merged_halves_are_the_whole() -> None:
    q, k, v = randn(5, 4, 64), randn(60, 2, 64), randn(60, 2, 64)
    outs, lses = torch.empty(2, 5, 4, 64, dtype=torch.bfloat16), torch.empty(2, 5, 4)
    for keys, values, out, lse in zip(k.split(30), v.split(30), outs, lses, strict=True):
        lengths = {"q_indptr": ints(0, 5), "kv_indptr": ints(0, 30)}
        assert halation.flash_attention(q, keys, values, causal=False, out=out, lse=lse, **lengths) is out
    expected, expected_lse = reference.attention(q, k, v, causal=False)
    for out, lse in (
        halation.merge_states(outs, lses),
        halation.merge_states(outs[0], lses[0], outs[1], lses[1]),
    ):
        assert_near(out, expected)
        assert_lse_near(lse, expected_lse)


def test_queries_and_lengths_may_have_any_strides() -> None:
    batch = Batch()
    expected = batch.attend()
    batch.q = batch.q.transpose(1, 2).contiguous().transpose(1, 2)
    batch.kv_lens = batch.kv_lens.repeat_interleave(2)[::2]
    assert torch.equal(batch.attend(), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kv_layout": "NHD"}, "kv_layout is 'NHD'; it must be one of 'nhd', 'hnd', 'blocked'"),
        ({"window": 3}, "'window'"),
        ({"window_left": 1 << 40}, "window_left is 1099511627776; it must fit 32 bits"),
        ({"sinks": torch.zeros(8, dtype=torch.float64)}, "sinks has the type Double"),
        ({"sinks": torch.zeros(3)}, r"sinks.*3"),
    ],
)
def test_a_bad_option_is_named(device: str, options: dict[str, Any], message: str) -> None:
    options = {
        name: value.to(device) if isinstance(value, Tensor) else value for name, value in options.items()
    }
    with pytest.raises((ValueError, RuntimeError), match=message):
        Batch().attend(**options)


def test_validate_finds_a_bad_length() -> None:
    batch = Batch()
    batch.kv_lens[1] = 97
    with pytest.raises(RuntimeError, match=r"kv_lens\[1\] is 97"):
        batch.attend(validate=True)


def test_a_format_must_exist_and_fit_the_head() -> None:
    with pytest.raises(ValueError, match="72 channels; q8_0 needs a multiple of 32"):
        halation.quantized_zeros((4, PAGE, 2, 72), "q8_0")
    with pytest.raises(ValueError, match="format is 'q5_0'"):
        halation.quantized_zeros((4, PAGE, 2, 64), "q5_0")
