"""Times contenders in turn, so that they all meet the same clocks and the same neighbours."""

import itertools
import math
import statistics
import time
from collections.abc import Callable, Iterator, Sequence

import torch

# A graph has this many calls, unless that would take longer than MOST_GRAPH_SECONDS.
USUAL_CALLS = 8
MOST_GRAPH_SECONDS = 0.02
# A graph lasts at least this long, which makes the gap between two replays negligible.
LEAST_GRAPH_SECONDS = 1e-3
# OpenMP's threads spin for up to some 20 ms after a call, and would take cores from the next contender.
SETTLING_SECONDS = 0.04

ACTIVATIONS = 4096  # what the small kernel of a layer works on
NEIGHBOURS_ALONE = 512  # how many of it make a graph of about a millisecond

Run = Callable[[int], object]


class Loop:
    """Calls that rotate over the copies of the inputs. On a GPU they are a graph on the current stream."""

    def __init__(self, run: Run, copies: int, device: torch.device) -> None:
        self._run, self._copies = run, copies
        self._graph: torch.cuda.CUDAGraph | None = None
        self.calls = 1
        if device.type == "cpu":
            return
        self._capture(1)
        each = max(_time_on_gpu([self, self])[-1] / self.calls, 1e-6)
        wanted = math.ceil(max(LEAST_GRAPH_SECONDS / each, min(USUAL_CALLS, MOST_GRAPH_SECONDS / each)))
        if wanted > self.calls:
            self._capture(wanted)

    def _capture(self, least_calls: int) -> None:
        self.calls = math.ceil(least_calls / self._copies) * self._copies
        self._graph = torch.cuda.CUDAGraph()
        self._graph.capture_begin()
        try:
            for call in range(self.calls):
                self._run(call % self._copies)
        finally:
            self._graph.capture_end()

    def __call__(self) -> None:
        if self._graph is None:
            self._run(0)
        else:
            self._graph.replay()


def _time_on_gpu(loops: Sequence[Loop]) -> list[float]:
    """All are queued before any is awaited, so the device never waits for the host."""
    events = [torch.cuda.Event(enable_timing=True) for _ in range(len(loops) + 1)]
    events[0].record()
    for loop, event in zip(loops, events[1:], strict=True):
        loop()
        event.record()
    events[-1].synchronize()
    return [start.elapsed_time(end) / 1e3 for start, end in itertools.pairwise(events)]


def _time_on_cpu(loops: Sequence[Loop]) -> list[float]:
    # One thread's own time leaves out the turns that other programs take on its core.
    clock = time.thread_time if torch.get_num_threads() == 1 else time.perf_counter
    times = []
    for loop in loops:
        settled = time.perf_counter() + SETTLING_SECONDS
        loop()
        while time.perf_counter() < settled:
            loop()
        start = clock()
        loop()
        times.append(clock() - start)
    return times


def _turns(count: int, rounds: int) -> Iterator[int]:
    """Every other round runs backwards, so that no contender always follows the same one."""
    for number in range(rounds):
        yield from range(count) if number % 2 == 0 else reversed(range(count))


def median_seconds(loops: Sequence[Loop], device: torch.device, rounds: int) -> list[float]:
    """The median time of one call of each loop, after a round that warms up."""
    order = list(_turns(len(loops), rounds + 1))
    times = (_time_on_cpu if device.type == "cpu" else _time_on_gpu)([loops[n] for n in order])
    timed = list(zip(order, times, strict=True))[len(loops) :]
    return [
        statistics.median(t for n, t in timed if n == index) / loop.calls for index, loop in enumerate(loops)
    ]


class Stopwatch:
    """Times calls back to back, or as in a layer: each after a small kernel, whose time is taken off.

    That ordinary kernel does not let the call start before it ends. A CPU's calls never overlap anyway.
    """

    def __init__(self, device: torch.device, rounds: int, in_layer: bool) -> None:
        self._device, self._rounds = device, rounds
        self.in_layer = in_layer and device.type != "cpu"
        if self.in_layer:
            self._activations = torch.zeros(ACTIVATIONS, device=device)
            self._neighbour(0)  # a kernel is loaded by its first launch, which must not be captured
            self._neighbour_alone = Loop(self._neighbour, NEIGHBOURS_ALONE, device)

    def _neighbour(self, _copy: int) -> None:
        self._activations.add_(1)

    def loop(self, run: Run, copies: int) -> Loop:
        def after_neighbour(copy: int) -> None:
            self._neighbour(copy)
            run(copy)

        return Loop(after_neighbour if self.in_layer else run, copies, self._device)

    def seconds(self, loops: Sequence[Loop], bare: Sequence[Loop] = ()) -> list[float]:
        """Of one call of each of `loops`, which `loop` made, and then of `bare`, which it did not."""
        if not self.in_layer:
            return median_seconds([*loops, *bare], self._device, self._rounds)
        *times, neighbour = median_seconds([*loops, *bare, self._neighbour_alone], self._device, self._rounds)
        return [seconds - neighbour for seconds in times[: len(loops)]] + times[len(loops) :]
