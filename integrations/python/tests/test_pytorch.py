"""The operators as PyTorch sees them: autograd, torch.compile, threads, streams and graphs."""

from typing import Any

import pytest
import torch
from reference import assert_near, ints, randn
from torch import Tensor

import halation

pytestmark = pytest.mark.usefixtures("device")


@pytest.mark.parametrize("tracked", range(3))
def test_a_forward_pass_may_track_gradients_but_a_backward_pass_raises(tracked: int) -> None:
    tensors = [randn(1, 8, 2, 64) for _ in range(3)]
    expected = halation.flash_attn_func(*tensors)
    tensors[tracked].requires_grad_()
    out, lse, _ = halation.flash_attn_func(*tensors, return_attn_probs=True)
    assert torch.equal(out, expected)
    for result in out, lse, halation.flash_attn_func(*tensors):
        with pytest.raises(NotImplementedError, match="no gradient"):
            result.sum().backward()


def test_a_compiled_function_says_that_there_is_no_gradient() -> None:
    q = randn(1, 8, 2, 64).requires_grad_()
    with pytest.raises(RuntimeError, match="no gradient"):
        torch.compile(halation.flash_attn_func, fullgraph=True)(q, q, q)


def decode_step(q: Tensor, k: Tensor, k_cache: Tensor, v_cache: Tensor, lengths: Tensor) -> Tensor:
    return halation.flash_attn_with_kvcache(q, k_cache, v_cache, k, -k, cache_seqlens=lengths, causal=True)


def sparse_step(q: Tensor, k: Tensor, k_cache: Any, v_cache: Any, lengths: Tensor) -> Tensor:
    """Through the other operators."""
    q, k, table = q[:, 0], k[:, 0], torch.arange(len(q), device=q.device)[:, None]
    halation.append_kv(k, -k, k_cache, v_cache, table[:, 0] * 4096 + lengths - 1)
    pages = {"block_table": table, "kv_lens": lengths}
    lists = halation.select_keys(q, torch.ones(q.shape[:2], device=q.device), k_cache[:, :, :1], 16, **pages)
    lse = torch.empty(q.shape[:2], device=q.device)
    out = halation.paged_attention(q, k_cache, v_cache, key_lists=lists, lse=lse, **pages)
    latent = halation.mla_decode(q, None, k_cache[:, :, 0], None, scale=0.1, **pages)
    return halation.merge_states(out, lse, latent, lse + 1)[0]


def step_arguments(batch: int) -> list[Tensor]:
    caches = randn(batch, 4096, 2, 128), randn(batch, 4096, 2, 128)
    return [randn(batch, 1, 8, 128), randn(batch, 1, 2, 128), *caches, torch.randint(1, 4000, (batch,))]


@pytest.mark.parametrize("step", [decode_step, sparse_step])
def test_a_step_compiles_whole_and_writes_its_cache(step: Any) -> None:
    compiled = torch.compile(step, fullgraph=True)
    for batch in 2, 3:
        arguments = step_arguments(batch)
        copies = [tensor.clone() for tensor in arguments]
        assert torch.equal(compiled(*arguments), step(*copies))
        torch.testing.assert_close(arguments, copies, rtol=0, atol=0)


def test_one_compilation_serves_all_lengths() -> None:
    compiled = torch.compile(halation.flash_attn_varlen_func, fullgraph=True, dynamic=True)
    for tokens, stance in (20, "default"), (33, "fail_on_recompile"):
        q, k, v = (randn(tokens, 4, 64) for _ in range(3))
        arguments = q, k, v, ints(0, 3, tokens), ints(0, 3, tokens), tokens - 3, tokens - 3
        with torch.compiler.set_stance(stance):
            out = compiled(*arguments, causal=True)
        assert torch.equal(out, halation.flash_attn_varlen_func(*arguments, causal=True))


def test_any_number_of_threads_gives_the_result() -> None:
    q, threads = randn(1, 4, 700, 64), torch.get_num_threads()
    expected = halation.flash_attention(q, q, q)
    try:
        for count in 1, 5:
            torch.set_num_threads(count)
            assert_near(halation.flash_attention(q, q, q), expected)
    finally:
        torch.set_num_threads(threads)


if torch.cuda.is_available():
    on_gpu = pytest.mark.parametrize("device", ["cuda"], indirect=True)

    @on_gpu
    @pytest.mark.parametrize("step", [decode_step, sparse_step])
    def test_a_graph_replays_with_other_lengths(step: Any) -> None:
        arguments, graph = step_arguments(3), torch.cuda.CUDAGraph()
        halation.initialize()
        with torch.cuda.graph(graph):
            out = step(*arguments)
        for lengths in (5, 4000, 77), (3000, 1, 900):
            arguments[-1].copy_(ints(*lengths))
            expected = step(*(tensor.clone() for tensor in arguments))
            graph.replay()
            assert torch.equal(out, expected)

    @on_gpu
    def test_a_call_waits_for_the_current_stream() -> None:
        q, late = randn(1, 2, 64, 64), torch.zeros(1, 2, 64, 64, dtype=torch.bfloat16)
        expected = halation.flash_attention(q, q, q)
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(200_000_000)
            late.copy_(q)
            assert torch.equal(halation.flash_attention(late, late, late), expected)

    @on_gpu
    def test_a_tensor_on_another_device_is_named() -> None:
        q = randn(1, 2, 4, 64)
        with pytest.raises(RuntimeError, match="kv_lens is on cpu, but q is on cuda:0"):
            halation.flash_attention(q, q, q, kv_lens=ints(4).cpu())
