"""The plug-in, driven as vLLM's model runner drives it: with vLLM's own metadata and its cache."""

import logging
import pickle
import subprocess
import sys
from types import SimpleNamespace
from typing import Any

import pytest
import reference
import torch
import vllm
from reference import assert_near, ints, randn
from torch import Tensor
from vllm.plugins import load_general_plugins
from vllm.v1.attention.backend import CommonAttentionMetadata
from vllm.v1.attention.backends.registry import AttentionBackendEnum

import halation.vllm

load_general_plugins()
BACKEND = AttentionBackendEnum["HALATION"].get_class()

PAGE, HEADS, KV_HEADS, DIM = 16, 8, 2, 128
KV_LENS = (70, 37, 90)
PADDING = 6


class Layer:
    """An attention layer over three requests, of which each step computes some more tokens."""

    def __init__(self, device: str, cache_type: str = "auto", **settings: Any) -> None:
        self.impl = BACKEND.get_impl_cls()(HEADS, DIM, 0.1, KV_HEADS, kv_cache_dtype=cache_type, **settings)
        self.builder = BACKEND.get_builder_cls()(None, [], None, torch.device(device))
        self.module = SimpleNamespace(_k_scale=torch.tensor(0.5), _v_scale=torch.tensor([0.25, 2.0]))
        stored = torch.bfloat16 if cache_type == "auto" else torch.uint8
        self.cache = torch.zeros(18, PAGE, KV_HEADS, 2 * DIM, dtype=stored).transpose(1, 2)
        self.table = torch.randperm(18, dtype=torch.int32).view(3, 6)
        self.qkv = [randn(length, HEADS + 2 * KV_HEADS, DIM) for length in KV_LENS]

    def split(self, qkv: Tensor) -> tuple[Tensor, ...]:
        return qkv.split([HEADS, KV_HEADS, KV_HEADS], 1)

    def step(self, begins: tuple[int, ...], ends: tuple[int, ...], **metadata: Any) -> tuple[Tensor, ...]:
        """Returns each request's results. The batch is padded, as for a graph."""
        spans = list(zip(begins, ends, strict=True))
        counts = [end - begin for begin, end in spans]
        new = [qkv[begin:end] for qkv, (begin, end) in zip(self.qkv, spans, strict=True)]
        q, k, v = self.split(torch.cat([*new, torch.full_like(self.qkv[0][:PADDING], torch.nan)]))
        every_slot = (self.table[..., None] * PAGE + torch.arange(PAGE)).flatten(1)
        slots = torch.cat([every_slot[n, begin:end] for n, (begin, end) in enumerate(spans)])
        starts = ints(0, *counts).cumsum(0, dtype=torch.int32)
        common = CommonAttentionMetadata(
            query_start_loc=starts,
            query_start_loc_cpu=starts.cpu(),
            seq_lens=ints(*ends),
            num_reqs=3,
            num_actual_tokens=sum(counts),
            max_query_len=max(counts),
            max_seq_len=max(ends),
            block_table_tensor=self.table,
            slot_mapping=slots,
            **metadata,
        )
        out = torch.empty(q.shape, dtype=q.dtype)
        with torch.device("cpu"):
            step = self.builder.build(0, common)
        self.impl.do_kv_cache_update(self.module, k, v, self.cache, slots)
        self.impl.forward(self.module, q, k, v, self.cache, step, out)
        return out.split([*counts, PADDING])[:3]

    def expected(self, request: int, **options: Any) -> Tensor:
        return reference.attention(*self.split(self.qkv[request]), scale=0.1, **options)[0]


@pytest.mark.parametrize("has_options", [False, True])
def test_chunks_and_decodes_share_a_step(device: str, has_options: bool) -> None:
    sinks, slopes = randn(HEADS), torch.rand(HEADS) / 8
    settings = {"sliding_window": 20, "logits_soft_cap": 0.5, "sinks": sinks, "alibi_slopes": slopes.tolist()}
    options = {"window": (19, -1), "softcap": 0.5, "sinks": sinks, "slopes": slopes} if has_options else {}
    layer, middles = Layer(device, **(settings if has_options else {})), (69, 5, 86)
    for request, parts in enumerate(
        zip(layer.step((0, 0, 0), middles), layer.step(middles, KV_LENS), strict=True)
    ):
        assert_near(torch.cat(parts), layer.expected(request, **options))


@pytest.mark.parametrize(("name", "dtype"), [("fp8", torch.float8_e4m3fn), ("fp8_e5m2", torch.float8_e5m2)])
def test_an_fp8_cache_has_the_layers_scales(device: str, name: str, dtype: torch.dtype) -> None:
    layer = Layer(device, name)
    for request, out in enumerate(layer.step((0, 0, 0), KV_LENS)):
        _, k, v = layer.split(layer.qkv[request])
        for values, scale in (k, layer.module._k_scale), (v, layer.module._v_scale[:, None]):
            values.copy_((values / scale).to(dtype).float() * scale)
        assert_near(out, layer.expected(request))


def test_batch_invariance_holds_over_chunks(device: str, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("VLLM_BATCH_INVARIANT", "1")
    layer = Layer(device)
    wholes = layer.step((0, 0, 0), KV_LENS)
    for whole, end in zip(wholes, layer.step((69, 36, 89), KV_LENS), strict=True):
        assert torch.equal(whole[-1:], end)


def test_an_encoder_needs_no_cache(device: str) -> None:
    layer = Layer(device, attn_type="encoder_only", sliding_window=9)
    layer.cache = torch.empty(0)
    for request, out in enumerate(layer.step((0, 0, 0), KV_LENS, causal=False)):
        assert_near(out, layer.expected(request, causal=False, window=(8, 8)))


def test_each_request_may_be_causal_or_not(device: str) -> None:
    layer, causal = Layer(device, sliding_window=30), [True, False, True]
    for request, out in enumerate(layer.step((0, 0, 0), KV_LENS, causal=torch.tensor(causal))):
        assert_near(out, layer.expected(request, causal=causal[request], window=(29, 29)))


@pytest.mark.parametrize("window_cuts_spans", [False, True])
def test_an_images_tokens_see_each_other(device: str, window_cuts_spans: bool) -> None:
    layer, spans = Layer(device, sliding_window=8), {0: [(10, 30), (40, 45)], 2: [(60, 89)]}
    layer.module.mm_prefix_clamp_sliding_window = window_cuts_spans
    layer.step((0, 0, 0), (5, 5, 5))
    for request, out in enumerate(layer.step((5, 5, 5), KV_LENS, mm_req_doc_ranges=spans)):
        everything = torch.ones(KV_LENS[request], KV_LENS[request], dtype=torch.bool)
        visible = everything.tril().triu(-7)
        for first, last in spans.get(request, []):
            visible[first : last + 1, first : last + 1] = True
        visible = visible.triu(-7) if window_cuts_spans else visible
        assert_near(out, layer.expected(request, causal=False, visible=visible)[5:])


def test_the_choice_reaches_a_process_that_has_loaded_no_plug_in() -> None:
    program = "import pickle, sys; print(pickle.load(sys.stdin.buffer).name)"
    choice = pickle.dumps(AttentionBackendEnum["HALATION"])
    assert subprocess.check_output([sys.executable, "-c", program], input=choice).split()[-1] == b"HALATION"


@pytest.mark.parametrize("release", ["0.31.2", "0.37.0rc1", "1.0.0", "dev"])
def test_another_release_is_refused(release: str, monkeypatch: pytest.MonkeyPatch, caplog: Any) -> None:
    monkeypatch.setattr(vllm, "__version__", release)
    monkeypatch.setattr(logging.getLogger("vllm"), "propagate", True)
    monkeypatch.setattr(halation.vllm, "_named_backend", pytest.fail)
    halation.vllm.register()
    assert f"supports vLLM 0.32 to 0.36, and this is {release}" in caplog.text
