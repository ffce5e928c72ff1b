"""Attention in float64, and what the tests share to compare with it."""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

# The relative L2 errors that docs/api.md and docs/formats.md promise.
TOLERANCES = {torch.bfloat16: 5e-3, torch.float16: 7e-4, torch.float32: 1e-5}
QUANTIZED_TOLERANCE = 1e-2


def randn(*shape: int, dtype: torch.dtype = torch.bfloat16) -> Tensor:
    return torch.randn(shape).to(dtype)


def ints(*values: int) -> Tensor:
    return torch.tensor(values, dtype=torch.int32)


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    causal: bool = True,
    scale: float | None = None,
    window: tuple[int, int] = (-1, -1),
    softcap: float = 0,
    slopes: Tensor | None = None,
    sinks: Tensor | None = None,
    visible: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """`out` and `lse` of one request, whose tensors are `[tokens, heads, channels]`."""
    group = q.shape[1] // k.shape[1]
    k, v = k.double().repeat_interleave(group, 1), v.double().repeat_interleave(group, 1)
    logits = torch.einsum("ihd,jhd->hij", q.double(), k) * (scale or q.shape[-1] ** -0.5)
    if softcap:
        logits = softcap * torch.tanh(logits / softcap)
    ahead = torch.arange(len(k)) - torch.arange(len(k) - len(q), len(k))[:, None]
    if slopes is not None:
        logits = logits - slopes[:, None, None] * ahead.abs()
    left, right = (math.inf if side < 0 else side for side in window)
    hidden = (ahead < -left) | (ahead > (0 if causal else right))
    logits = logits.masked_fill(hidden if visible is None else hidden | ~visible, -math.inf)
    lse = logits.logsumexp(-1)
    if sinks is not None:
        lse = torch.logaddexp(lse, sinks.double()[:, None])
    weights = (logits - lse[..., None]).exp().nan_to_num(0)
    return torch.einsum("hij,jhd->ihd", weights, v), lse.T


def assert_near(found: Tensor, expected: Tensor, tolerance: float | None = None) -> None:
    assert found.shape == expected.shape
    error = (found.double() - expected.double()).norm()
    assert error <= (tolerance or TOLERANCES[found.dtype]) * expected.double().norm()


def assert_lse_near(found: Tensor, expected: Tensor) -> None:
    torch.testing.assert_close(found.double(), expected, atol=1e-3, rtol=1e-5)


@contextmanager
def counting_calls() -> Iterator[Counter[str]]:
    """Afterwards, the counter says how often each operator ran, such as "halation::append_kv"."""
    calls: Counter[str] = Counter()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        yield calls
    calls.update(event.name for event in profile.events())
