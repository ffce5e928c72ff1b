"""llama.cpp's attention, called through the C API of its ggml libraries."""

import ctypes
import functools
import os
import shutil
from ctypes import c_bool, c_float, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import torch

TYPES = {torch.float32: 0, torch.float16: 1, torch.bfloat16: 30}
QUANTIZED_TYPES = {"q4_0": 2, "q8_0": 8}
GRAPH_BYTES = 1 << 20
SIGNATURES: dict[str, list[Any]] = {
    "ggml_free": [None, c_void_p],
    "ggml_new_tensor_4d": [c_void_p, c_void_p, c_int, *[c_int64] * 4],
    "ggml_get_data": [c_void_p, c_void_p],
    "ggml_flash_attn_ext": [c_void_p, *[c_void_p] * 5, *[c_float] * 3],
    "ggml_new_graph": [c_void_p, c_void_p],
    "ggml_build_forward_expand": [None, c_void_p, c_void_p],
    "ggml_backend_cpu_init": [c_void_p],
    "ggml_backend_cpu_set_n_threads": [None, c_void_p, c_int],
    "ggml_backend_graph_compute": [c_int, c_void_p, c_void_p],
    "ggml_backend_free": [None, c_void_p],
}


class InitParameters(ctypes.Structure):
    _fields_ = [("mem_size", c_size_t), ("mem_buffer", c_void_p), ("no_alloc", c_bool)]


@functools.cache
def find_library() -> ctypes.CDLL | None:
    """The library that GGML_CPU_LIBRARY names, or the one installed with llama-cli."""
    path = os.environ.get("GGML_CPU_LIBRARY")
    if path is None:
        program = shutil.which("llama-cli")
        beside = Path(program).resolve().parent.parent / "lib/libggml-cpu.so" if program else None
        if beside is None or not beside.exists():
            return None
        path = str(beside)
    library = ctypes.CDLL(path)
    for name, (result, *arguments) in {**SIGNATURES, "ggml_init": [c_void_p, InitParameters]}.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    return library


class FlashAttention:
    """One graph over copies of q (f32), k and v, which are [B, H, S, D], and of an f16 mask.

    With a `cache_format`, k and v are its bytes, and have q's head dimension.
    """

    def __init__(
        self, library: ctypes.CDLL, tensors: list[torch.Tensor | None], scale: float, cache_format: str = ""
    ) -> None:
        q, _, v, _ = tensors
        assert q is not None and v is not None
        shape = (q.shape[0], q.shape[2], q.shape[1], (q if cache_format else v).shape[3])
        self._cache_format, self._channels = cache_format, q.shape[3]
        size = sum(x.nbytes for x in tensors if x is not None) + 4 * torch.Size(shape).numel()
        self._library = library
        self._backend = library.ggml_backend_cpu_init()
        self._context = library.ggml_init(InitParameters(size + GRAPH_BYTES, None, False))
        library.ggml_backend_cpu_set_n_threads(self._backend, torch.get_num_threads())
        inputs = [None if x is None else self._copy_in(x.contiguous()) for x in tensors]
        result = library.ggml_flash_attn_ext(self._context, *inputs, scale, 0, 0)
        self._graph = library.ggml_new_graph(self._context)
        library.ggml_build_forward_expand(self._graph, result)
        floats = (c_float * torch.Size(shape).numel()).from_address(library.ggml_get_data(result))
        self._out = torch.frombuffer(floats, dtype=torch.float32).view(shape)

    def _copy_in(self, x: torch.Tensor) -> int:
        kind, channels = (
            (QUANTIZED_TYPES[self._cache_format], self._channels)
            if x.dtype == torch.uint8
            else (TYPES[x.dtype], x.shape[3])
        )
        tensor: int = self._library.ggml_new_tensor_4d(self._context, kind, channels, *reversed(x.shape[:3]))
        ctypes.memmove(self._library.ggml_get_data(tensor), x.data_ptr(), x.nbytes)
        return tensor

    def __call__(self, _copy: int) -> torch.Tensor:
        """[B, S, H, D], in memory that lasts as long as this object."""
        if status := self._library.ggml_backend_graph_compute(self._backend, self._graph):
            raise RuntimeError(f"ggml failed with status {status}")
        return self._out

    def __del__(self) -> None:
        self._library.ggml_backend_free(self._backend)
        self._library.ggml_free(self._context)
