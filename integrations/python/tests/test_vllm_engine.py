"""vLLM's whole engine, with and without Halation. It needs a GPU, or a vLLM that was built for the CPU."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import pytest
import torch
from reference import counting_calls

FACTS = " ".join(f"The square of {n} is {n * n}." for n in range(30))
PROMPTS = [FACTS + f" Tell me about the number {n}." * (1 + n % 3) for n in range(16)]


def generate(backend: str | None) -> tuple[list[Any], int]:
    """Returns the results, and how often Halation's attention ran outside any graph."""
    # By default vLLM looks for the host's outward address, and reports its use.
    os.environ |= {"VLLM_HOST_IP": "127.0.0.1", "VLLM_NO_USAGE_STATS": "1"}
    os.environ["VLLM_ENABLE_V1_MULTIPROCESSING"] = "0"  # so that the calls can be counted here
    from vllm import LLM, SamplingParams

    on_gpu = torch.cuda.is_available()
    engine = LLM(
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        attention_backend=backend,
        dtype="float16" if on_gpu else "float32",
        enforce_eager=not on_gpu,
        max_model_len=1024,
        max_num_seqs=16,
        max_num_batched_tokens=128,  # less than any prompt, so that prefill is chunked
        enable_prefix_caching=True,
        kv_cache_memory_bytes=1 << 30,
        gpu_memory_utilization=0.1,
    )
    results = engine.generate(PROMPTS, SamplingParams(temperature=0, max_tokens=24, logprobs=5))
    with counting_calls() as calls:
        engine.generate("Another prompt", SamplingParams(max_tokens=1))
    return results, calls["halation::paged_attention"]


def test_a_real_model_gives_the_engines_own_greedy_tokens() -> None:
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        (expected, own_calls), (found, calls) = pool.map(generate, [None, "HALATION"])
    assert own_calls == 0
    assert calls > 0
    assert sum(request.num_cached_tokens > 0 for request in found) >= 15

    for ours, own in zip(
        (request.outputs[0] for request in found), (request.outputs[0] for request in expected), strict=True
    ):
        if not torch.cuda.is_available():
            assert list(ours.token_ids) == list(own.token_ids)
        # In float16 a near tie may fall either way, and the texts then part.
        for token, own_token, scores, own_scores in zip(
            ours.token_ids, own.token_ids, ours.logprobs, own.logprobs, strict=False
        ):
            assert scores[own_token].logprob == pytest.approx(own_scores[own_token].logprob, abs=0.05)
            if token != own_token:
                break
