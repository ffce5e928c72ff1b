"""The most that a device can do, measured by the same code as in halation_bench."""

import ctypes
import functools
from ctypes import byref, c_double, c_size_t, c_void_p

import torch

from halation_abi import Halation
from problem import Problem
from timing import Loop
from workloads import Workload

# With more arithmetic than this for each byte of cache, no device is held back by reading.
MOST_FLOPS_PER_BYTE = 200


def reading_may_bind(workload: Workload) -> bool:
    return workload.flops <= MOST_FLOPS_PER_BYTE * workload.cache_bytes


def _ceilings_beside(library: Halation) -> ctypes.CDLL:
    module = ctypes.CDLL(str(library.path.resolve().with_name("libhalation_ceilings.so")))
    for name in ("enqueue_read", "cpu_read_seconds", "cpu_peak_flops"):
        getattr(module, f"halation_ceiling_{name}").restype = c_double
    return module


def cpu_peak_flops(library: Halation) -> float:
    """Of the widest multiply-add that the library's kernels may use, on its threads."""
    return float(
        _ceilings_beside(library).halation_ceiling_cpu_peak_flops(byref(library.info), library.threads)
    )


class PureRead:
    """The ceiling for decode: a read of as many bytes as the cache has."""

    def __init__(self, library: Halation, problem: Problem) -> None:
        self._library, self._bytes = library, problem.workload.cache_bytes
        self._module = _ceilings_beside(library)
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
        data, threads = c_void_p(self._memory.data_ptr()), self._library.threads
        return float(self._module.halation_ceiling_cpu_read_seconds(data, c_size_t(self._bytes), threads))
