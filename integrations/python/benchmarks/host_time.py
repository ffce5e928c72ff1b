"""The host's time in one call from Python, with tensors so small that the kernel's own is next to nothing."""

import statistics
import time
from collections.abc import Callable

import torch

import halation

CALLS, ROUNDS = 200, 51  # so few calls that a GPU's queue never fills


def calls_on(device: str) -> dict[str, Callable[[], object]]:
    q, k, v = (torch.randn(1, 1, 1, 64, dtype=torch.bfloat16, device=device) for _ in range(3))
    token, out = q[0], torch.empty_like(q[0])
    table, lengths = (
        torch.zeros(1, 1, dtype=torch.int32, device=device),
        torch.ones(1, dtype=torch.int32, device=device),
    )
    return {
        "flash_attn_func": lambda: halation.flash_attn_func(q, k, v),
        "flash_attn_with_kvcache": lambda: halation.flash_attn_with_kvcache(
            q, k, v, cache_seqlens=lengths, block_table=table
        ),
        "paged_attention": lambda: halation.paged_attention(token, k, v, table, lengths),
        "paged_attention with out": lambda: halation.paged_attention(token, k, v, table, lengths, out=out),
        "paged_attention with a soft cap": lambda: halation.paged_attention(
            token, k, v, table, lengths, softcap=30
        ),
        "PyTorch's scaled_dot_product_attention": lambda: torch.nn.functional.scaled_dot_product_attention(
            q, k, v
        ),
        "PyTorch's add": lambda: torch.add(q, k),
    }


@torch.inference_mode()
def main() -> None:
    for device in ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]:
        calls = calls_on(device)
        times: dict[str, list[float]] = {name: [] for name in calls}
        for _ in range(ROUNDS):
            for name, call in calls.items():
                if device == "cuda":
                    torch.cuda.synchronize()
                start = time.perf_counter()
                for _ in range(CALLS):
                    call()
                times[name].append((time.perf_counter() - start) / CALLS)
        for name, seconds in times.items():
            print(f"{device:5}{name:40}{statistics.median(seconds) * 1e6:6.1f} µs")


if __name__ == "__main__":
    main()
