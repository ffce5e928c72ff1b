"""Loads torch.ops.halation, and tells autograd and torch.compile what its operators do."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import torch
from torch import Tensor

torch.ops.load_library(str(Path(__file__).with_name("libhalation_operators.so")))
ops = torch.ops.halation

_library = torch.library.Library("halation", "FRAGMENT")


def declare(operator: Any, result: Callable[..., Tensor | None] = lambda *args, **kwargs: None) -> Any:
    """Returns the operator, once torch.compile knows its `result`. Most only write into their arguments."""
    torch.library.register_fake(operator, result, lib=_library)
    # refuse_gradient speaks to autograd, and only when a call needs it.
    _library.impl(operator, torch.library.fallthrough_kernel, "Autograd")
    return operator


class Choices(dict[str | None, int]):
    """The C API's number for each word that an option takes."""

    def __init__(self, option: str, *words: str | None) -> None:
        super().__init__((word, number) for number, word in enumerate(words))
        self.option = option

    def __missing__(self, word: str | None) -> NoReturn:
        raise ValueError(f"{self.option} is {word!r}; it must be one of {', '.join(map(repr, self))}")


LAYOUTS = Choices("layout", "bhsd", "bshd")
KV_LAYOUTS = Choices("kv_layout", "nhd", "hnd", "blocked")
LSE_BASES = Choices("lse_base", "e", "2")
PACKINGS = Choices("packing", None, "e2m1", "q8_0", "q4_0")


class _NoGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, result: Tensor, *inputs: Tensor) -> Tensor:
        ctx.mark_dirty(result)
        return result

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> NoReturn:
        raise NotImplementedError("Halation has no backward pass, so attention gives no gradient")


def refuse_gradient(results: tuple[Tensor | None, ...], inputs: tuple[object, ...]) -> None:
    """Makes a backward pass through the results raise, where it would else leave the inputs out."""
    tracked = [given for given in inputs if isinstance(given, Tensor) and given.requires_grad]
    if not tracked:
        return
    if torch.compiler.is_compiling():
        raise NotImplementedError(
            "Halation gives no gradient: call a compiled function under torch.no_grad()"
        )
    for result in results:
        if result is not None:
            _NoGradient.apply(result, *tracked)


def initialize(device: torch.device | str = "cuda") -> None:
    """Loads a GPU's kernels now, and not in the first call, which may be one that a graph captures."""
    ops.initialize(torch.empty(0, device=device))
