"""The ceiling for decode: a pure read of as many bytes, by the same code as in halation_bench."""

import ctypes
import functools
from ctypes import byref, c_double, c_size_t, c_void_p

import torch

from halation_abi import Halation
from problem import Problem
from timing import Loop


class PureRead:
    def __init__(self, library: Halation, problem: Problem) -> None:
        self._library, self._bytes = library, problem.workload.cache_bytes
        self._module = ctypes.CDLL(str(library.path.resolve().with_name("libhalation_ceilings.so")))
        self._module.halation_ceiling_enqueue_read.restype = c_double
        self._module.halation_ceiling_cpu_read_seconds.restype = c_double
        words = -(-self._bytes // 1024) * 256
        self._memory = torch.rand(len(problem.copies), words, device=problem.device)

    def _enqueue(self, shape: int, copy: int) -> int:
        context, data = self._library.context(), c_void_p(self._memory[copy].data_ptr())
        shapes = self._module.halation_ceiling_enqueue_read(
            byref(context), byref(self._library.info), data, c_size_t(self._bytes), shape
        )
        if shapes < 0:
            raise RuntimeError("the pure read failed")
        return int(shapes)

    def gpu_loops(self) -> list[Loop]:
        """One for each launch shape. The fastest is the ceiling."""
        shapes = range(self._enqueue(0, 0))
        for shape in shapes:  # a kernel is loaded by its first launch, which must not be captured
            self._enqueue(shape, 0)
        return [
            Loop(functools.partial(self._enqueue, n), len(self._memory), self._memory.device) for n in shapes
        ]

    def cpu_seconds(self) -> float:
        threads = self._library.threads or self._library.info.processors
        data = c_void_p(self._memory.data_ptr())
        return float(self._module.halation_ceiling_cpu_read_seconds(data, c_size_t(self._bytes), threads))
