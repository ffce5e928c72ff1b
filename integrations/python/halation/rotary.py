"""The rotary embedding that flash_attn_with_kvcache may apply. Halation's kernels have none."""

import torch
from torch import Tensor


def rotate(x: Tensor, cos: Tensor, sin: Tensor, positions: Tensor, interleaved: bool) -> Tensor:
    """Turns pairs of the channels of `x [B, S, H, D]` by the tables' rows at `positions [B, S or 1]`."""
    pairs = cos.shape[-1]
    if cos.shape != sin.shape or 2 * pairs > x.shape[-1]:
        raise ValueError(
            f"rotary_cos is {list(cos.shape)} and rotary_sin {list(sin.shape)}; both must be "
            f"[positions, n], with n up to {x.shape[-1] // 2}"
        )
    cos, sin = cos[positions, None].float(), sin[positions, None].float()
    turned, rest = x[..., : 2 * pairs].float(), x[..., 2 * pairs :]
    # A pair is two neighbours, or else a channel of the first half and its like in the second.
    axis = -1 if interleaved else -2
    first, second = turned.unflatten(-1, (pairs, 2) if interleaved else (2, pairs)).unbind(axis)
    turned = torch.stack([first * cos - second * sin, first * sin + second * cos], axis).flatten(-2)
    return torch.cat([turned.to(x.dtype), rest], -1)
