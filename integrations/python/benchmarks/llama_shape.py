"""A transformers model of Llama 3 8B's shape with random weights, on a GPU of 80 GB: Halation beside SDPA."""

import copy
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
import transformers

import halation.transformers  # noqa: F401

CONTENDERS = "sdpa", "halation"
ROUNDS = 5
SHAPE = {
    "vocab_size": 128256,
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 65536,
}
Work = Callable[[], object]


def tokens(batch: int, length: int) -> torch.Tensor:
    return torch.randint(SHAPE["vocab_size"], (batch, length), device="cuda")


def left_padding(batch: int, length: int) -> torch.Tensor:
    """Sequence b has (b + 1) / batch of the length."""
    return (
        torch.arange(length, device="cuda")
        >= length - length // batch * torch.arange(1, batch + 1, device="cuda")[:, None]
    )


def compare_logits(model: Any) -> None:
    """bfloat16's noise is how far SDPA itself is from the same weights in float32."""
    given = tokens(1, 2056)

    def logits(model: Any, attention: str) -> torch.Tensor:
        model.set_attn_implementation(attention)
        cache = transformers.DynamicCache(config=model.config)
        steps = given.split([2048] + [1] * 8, 1)
        return torch.cat(
            [model(step, past_key_values=cache, logits_to_keep=8).logits for step in steps], 1
        ).float()

    exact = logits(copy.deepcopy(model).float(), "sdpa")
    found = {name: logits(model, name) for name in CONTENDERS}
    for name, result in found.items():
        error = (result - exact).norm() / exact.norm()
        print(f"{name}: relative L2 error of the logits against float32 {error:.4f}")
    print(f"between the two {(found['halation'] - found['sdpa']).norm() / exact.norm():.4f}")


def prompt(model: Any, batch: int, length: int) -> Work:
    given, mask = tokens(batch, length), left_padding(batch, length)
    return lambda: model(given, attention_mask=mask, use_cache=False, logits_to_keep=1)


def fill(model: Any, cache: Any, batch: int, depth: int) -> Any:
    keys = torch.randn(batch, 8, depth, 128, dtype=model.dtype, device="cuda")
    for layer in range(SHAPE["num_hidden_layers"]):
        cache.update(keys, keys, layer)
    return cache


def eager_decode(model: Any, batch: int, depth: int) -> Work:
    cache, given = fill(model, transformers.DynamicCache(config=model.config), batch, depth), tokens(batch, 1)
    return lambda: model(given, past_key_values=cache)


def graph_decode(model: Any, batch: int, depth: int) -> Work:
    cache = fill(model, transformers.StaticCache(model.config, max_cache_len=depth + 64), batch, depth)
    given, graph = tokens(batch, 1), torch.cuda.CUDAGraph()
    model(given, past_key_values=cache)
    with torch.cuda.graph(graph):
        model(given, past_key_values=cache)
    return lambda: (graph.replay(), cache, given)  # the graph's tensors must outlive it


def race(model: Any, title: str, prepare: Callable[[Any, int, int], Work], batch: int, length: int) -> None:
    """The two take turns. The first round warms up."""
    works: dict[str, Work] = {}
    times: dict[str, list[float]] = {name: [] for name in CONTENDERS}
    for _ in range(ROUNDS + 1):
        for name in CONTENDERS:
            model.set_attn_implementation(name)
            if name not in works:
                works[name] = prepare(model, batch, length)
            torch.cuda.synchronize()
            start = time.perf_counter()
            works[name]()
            torch.cuda.synchronize()
            times[name].append((time.perf_counter() - start) * 1e3)
    theirs, ours = (statistics.median(times[name][1:]) for name in CONTENDERS)
    print(f"{title}, {batch} x {length}: sdpa {theirs:.1f} ms, halation {ours:.1f} ms, {theirs / ours:.2f} x")


@torch.no_grad()
def main() -> None:
    print(
        torch.cuda.get_device_name(), "PyTorch", torch.__version__, "transformers", transformers.__version__
    )
    torch.manual_seed(0)
    with torch.device("cuda"):
        model = transformers.AutoModelForCausalLM.from_config(
            transformers.LlamaConfig(**SHAPE), dtype=torch.bfloat16
        ).eval()
    compare_logits(model)
    race(model, "A prompt", prompt, 1, 32768)
    race(model, "Left-padded prompts", prompt, 4, 8192)
    race(model, "Decode, eagerly", eager_decode, 1, 32768)
    race(model, "Decode, a static cache in a graph", graph_decode, 1, 32768)
    race(model, "Decode, a static cache in a graph", graph_decode, 16, 4096)


if __name__ == "__main__":
    main()
