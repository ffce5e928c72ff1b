"""Halation's attention kernels for PyTorch, on CPUs and GPUs. docs/pytorch.md is the manual."""

from importlib.metadata import version

from .attention import AttentionOptions, flash_attention, merge_states, mla_decode, paged_attention
from .cache import append_kv, append_mla
from .flash_attn import flash_attn_func, flash_attn_varlen_func, flash_attn_with_kvcache
from .formats import Quantized, deepseek_v32_cache, quantized_zeros
from .operators import initialize
from .selection import select_keys

__version__ = version("halation")
__all__ = [
    "AttentionOptions",
    "Quantized",
    "append_kv",
    "append_mla",
    "deepseek_v32_cache",
    "flash_attention",
    "flash_attn_func",
    "flash_attn_varlen_func",
    "flash_attn_with_kvcache",
    "initialize",
    "merge_states",
    "mla_decode",
    "paged_attention",
    "quantized_zeros",
    "select_keys",
]
