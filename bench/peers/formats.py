"""The packed and block-scaled caches, as PyTorch tensors."""

from dataclasses import dataclass

import torch

FP8 = torch.float8_e4m3fn
E8M0 = torch.float8_e8m0fnu
NOT_PACKED, E2M1, Q8_0, Q4_0 = range(4)  # halation_cache_format
E2M1_VALUES = (0, 0.5, 1, 1.5, 2, 3, 4, 6)
GGML_GROUP, GGML_STEP_BYTES = 32, 2


@dataclass(frozen=True)
class Format:
    packing: int
    bits: float  # of a channel, with any step among them
    scale_dtype: torch.dtype | None = None
    block: int = 0

    def row_bytes(self, channels: int) -> int:
        """With its block scales."""
        scales = channels // self.block * self.scale_dtype.itemsize if self.scale_dtype else 0
        return int(channels * self.bits / 8) + scales

    def empty(self, *shape: int, device: torch.device) -> tuple[torch.Tensor, torch.Tensor | None]:
        """A cache and its block scales, for rows of shape[-1] channels."""
        *outer, channels = shape
        codes = torch.zeros(*outer, int(channels * self.bits / 8), dtype=torch.uint8, device=device)
        codes = codes if self.packing else codes.view(FP8)
        if not self.scale_dtype:
            return codes, None
        # Engines keep 7 scales in 8 bytes.
        blocks = channels // self.block
        room = torch.zeros(
            *outer, -(-blocks * self.scale_dtype.itemsize // 4) * 4, dtype=torch.uint8, device=device
        )
        return codes, room.view(self.scale_dtype)[..., :blocks]

    def random(self, *shape: int, device: torch.device) -> tuple[torch.Tensor, torch.Tensor | None]:
        """The same, of numbers near 1."""
        codes, scales = self.empty(*shape, device=device)
        if self.packing:
            codes.random_(256)
        else:
            codes.copy_(torch.randn(shape, dtype=torch.bfloat16, device=device))
        if scales is not None:
            sizes = (torch.rand(scales.shape, device=device) + 0.5) / (3 if self.packing else 1)
            scales.copy_(sizes.to(scales.dtype))
        if self.packing in (Q8_0, Q4_0):
            steps = self._groups(codes)[..., :GGML_STEP_BYTES].view(torch.float16)
            steps.uniform_(-1, 1).div_(40 if self.packing == Q8_0 else 2.5)
        return codes, scales

    def _groups(self, codes: torch.Tensor) -> torch.Tensor:
        return codes.unflatten(-1, (-1, int(GGML_GROUP * self.bits / 8)))

    def decode(self, codes: torch.Tensor, scales: torch.Tensor | None) -> torch.Tensor:
        """In f32."""
        if self.packing in (Q8_0, Q4_0):
            groups = self._groups(codes)
            rest = groups[..., GGML_STEP_BYTES:]
            whole = (
                rest.view(torch.int8) if self.packing == Q8_0 else torch.cat([rest & 15, rest >> 4], -1) - 8.0
            )
            return (groups[..., :GGML_STEP_BYTES].view(torch.float16).float() * whole).flatten(-2)
        if self.packing == E2M1:
            table = torch.tensor([*E2M1_VALUES, *(-x for x in E2M1_VALUES)], device=codes.device)
            codes = table[torch.stack([codes & 15, codes >> 4], -1).flatten(-2).int()]
        assert scales is not None
        return (codes.float().unflatten(-1, (-1, self.block)) * scales.float()[..., None]).flatten(-2)


FORMATS = {
    "q8_0": Format(Q8_0, 8.5),
    "q4_0": Format(Q4_0, 4.5),
    "nvfp4": Format(E2M1, 4, FP8, 16),
    "mxfp4": Format(E2M1, 4, E8M0, 32),
    "e4m3x128": Format(NOT_PACKED, 8, torch.float32, 128),
    "e4m3x64": Format(NOT_PACKED, 8, E8M0, 64),
}
