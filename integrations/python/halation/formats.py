"""Keys and values in 8 and 4 bits. docs/formats.md has each format's bytes, accuracy and speed."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor

from .operators import PACKINGS

Packing = Literal["e2m1", "q8_0", "q4_0"]
Format = Literal["e4m3fn", "e5m2", "nvfp4", "mxfp4", "q8_0", "q4_0"]

_ELEMENTS_OF_32_CHANNELS = 32, 16, 34, 18  # in the order of PACKINGS


class Quantized(NamedTuple):
    """K, V or a latent whose real values are `data * block_scale * scale`. An absent scale is 1.

    It stands wherever a tensor of keys or values does. FP8 data with no scale needs no such wrapper.
    """

    data: Tensor
    """FP8, or with a `packing` uint8, whose last extent then counts bytes."""
    scale: Tensor | None = None
    """float32: one element, one for each KV head, or for a cache one for each token and head."""
    block_scale: Tensor | None = None
    """float32, float8_e4m3fn or float8_e8m0fnu, of the data's shape but with one for a block of channels."""
    packing: Packing | None = None


Stored = Tensor | Quantized


def channels_of(data: Tensor, packing: int) -> int:
    return data.shape[-1] * 32 // _ELEMENTS_OF_32_CHANNELS[packing]


def unwrap(stored: Any, side: Literal["k", "v"], fields: dict[str, Any]) -> Any:
    """Returns the data of keys or values, and adds what describes it to an operator's fields."""
    if not isinstance(stored, Quantized):
        return stored
    fields[f"{side}_scale"] = stored.scale
    fields[f"{side}_block_scale"] = stored.block_scale
    fields[f"{side}_format"] = PACKINGS[stored.packing]
    return stored.data


def quantized_zeros(
    shape: Sequence[int], format: Format, device: torch.device | str | None = None
) -> Quantized:
    """Makes a cache for `append_kv` to fill. `shape` is in values, such as `(pages, page, Hkv, D)`."""
    *rows, channels = shape

    def zeros(dtype: torch.dtype, count: int, of_channels: int) -> Tensor:
        if channels % of_channels != 0:
            raise ValueError(f"a head has {channels} channels; {format} needs a multiple of {of_channels}")
        return torch.zeros(*rows, channels // of_channels * count, dtype=torch.uint8, device=device).view(
            dtype
        )

    match format:
        case "e4m3fn":
            return Quantized(zeros(torch.float8_e4m3fn, 1, 1))
        case "e5m2":
            return Quantized(zeros(torch.float8_e5m2, 1, 1))
        case "nvfp4":
            return Quantized(zeros(torch.uint8, 8, 16), None, zeros(torch.float8_e4m3fn, 1, 16), "e2m1")
        case "mxfp4":
            return Quantized(zeros(torch.uint8, 16, 32), None, zeros(torch.float8_e8m0fnu, 1, 32), "e2m1")
        case "q8_0" | "q4_0":
            return Quantized(
                zeros(torch.uint8, _ELEMENTS_OF_32_CHANNELS[PACKINGS[format]], 32), packing=format
            )
    raise ValueError(f"format is {format!r}; it must be e4m3fn, e5m2, nvfp4, mxfp4, q8_0 or q4_0")


def deepseek_v32_cache(rows: Tensor) -> tuple[Quantized, Tensor]:
    """Views DeepSeek V3.2's FP8 cache, uint8 `[pages, page, 656]`, as `ckv_cache` and `kpe_cache`."""
    if rows.dtype != torch.uint8 or rows.shape[2:] != (656,):
        raise ValueError(
            f"rows is {rows.dtype} {list(rows.shape)}; it must be torch.uint8 [pages, page, 656]"
        )
    latent, scales, rope = rows.split([512, 16, 128], dim=-1)
    ckv_cache = Quantized(latent.view(torch.float8_e4m3fn), block_scale=scales.view(torch.float32))
    return ckv_cache, rope.view(torch.bfloat16)
