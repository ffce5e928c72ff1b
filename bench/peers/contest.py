"""Checks and times Halation and its peers on one workload after another."""

import argparse
import re
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import torch

import cpu_peers
import gpu_peers
from ceilings import PureRead, reading_may_bind
from halation_abi import DEFAULT_LIBRARY, Attention, Halation, HalationError
from problem import Contender, Inputs, Peer, Problem, Sample
from results import HALATION, PURE_READ, Outcome, Timing
from timing import Loop, median_seconds
from workloads import Workload

PEERS: dict[str, dict[str, Peer]] = {"cuda": gpu_peers.PEERS, "cpu": cpu_peers.PEERS}
# Halation's promise, in relative L2. A peer is timed if it computes the same thing at all.
ERROR_BOUNDS = {torch.bfloat16: 5e-3, torch.float16: 7e-4, torch.float32: 1e-5}
PEER_ERROR_BOUND = 0.1
IN_PARTS = "Halation in two calls"


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device", default="auto", help="auto, cpu, cuda or cuda:INDEX; ROCm's PyTorch says cuda too"
    )
    parser.add_argument(
        "--library", type=Path, default=DEFAULT_LIBRARY, help="libhalation_ceilings.so lies beside it"
    )
    parser.add_argument(
        "--peers", default="", metavar="PATTERN", help="only the peers that match, such as cudnn or none"
    )
    parser.add_argument(
        "--kernel", metavar="PATTERN", help="also time every kernel that matches and takes the workload"
    )
    parser.add_argument(
        "--threads", type=int, default=0, help="CPU threads; 0 is as many as the process may use"
    )
    parser.add_argument("--rounds", type=int, default=9, help="how many turns each contender has")
    parser.add_argument(
        "--output", type=Path, metavar="FOLDER", help="write the table, the plot and the figures here"
    )
    parser.add_argument(
        "--replot", type=Path, metavar="JSON", help="measure nothing, and report these saved figures"
    )


def _output(library: Halation, w: Workload) -> torch.Tensor:
    """One serves all copies, which is what PyTorch's allocator gives the peers."""
    return torch.full((sum(w.q_lens), w.heads, w.value_dim), torch.nan, dtype=w.dtype, device=library.device)


def halation_contender(library: Halation, problem: Problem, kernel: str | None = None) -> Contender:
    out = _output(library, problem.workload)
    calls = [Attention(library, kernel, **problem.halation_arguments(x, out)) for x in problem.copies]
    workspace = calls[0].use_workspace()
    for call in calls:
        call.use_workspace(workspace)

    def run(copy: int) -> torch.Tensor:
        calls[copy]()
        return out

    return Contender(kernel or HALATION, run, calls[0].kernel())


def contender_in_parts(library: Halation, problem: Problem) -> Contender | None:
    """A batch whose first requests have more queries than its others, as one call for each kind."""
    w = problem.workload
    cut = w.q_lens.index(min(w.q_lens))
    if cut == 0 or len(set(w.q_lens[cut:])) > 1 or not w.page or w.csr or w.mla:
        return None
    out = _output(library, w)

    def part(inputs: Inputs, first: int, end: int) -> Attention:
        tokens = slice(problem.q_starts[first], problem.q_starts[end])
        own = {
            "q": inputs.q[tokens],
            "out": out[tokens],
            "q_indptr": problem.q_indptr[first : end + 1] - tokens.start,
            "block_table": problem.block_table[first:end],
            "kv_lens": problem.kv_lens[first:end],
        }
        arguments = {**problem.halation_arguments(inputs, out), **own}
        if max(w.q_lens[first:end]) == 1:
            del arguments["q_indptr"]
        call = Attention(library, None, **arguments)
        call.use_workspace()
        return call

    calls = [(part(inputs, 0, cut), part(inputs, cut, w.batch)) for inputs in problem.copies]

    def run(copy: int) -> torch.Tensor:
        for call in calls[copy]:
            call()
        return out

    return Contender(IN_PARTS, run, "+".join(call.kernel() for call in calls[0]))


def checked_error(contender: Contender, sample: Sample, dtype: torch.dtype) -> float:
    """Runs it once. Raises a ValueError if the result is wrong."""
    error = sample.error(contender.run(0))
    if not error <= (ERROR_BOUNDS[dtype] if contender.kernel else PEER_ERROR_BOUND):
        raise ValueError(f"wrong result: the relative L2 error is {error:.1e}")
    return error


class Contest:
    def __init__(self, flags: argparse.Namespace) -> None:
        best = "cuda" if torch.cuda.is_available() else "cpu"
        self.device = torch.device(best if flags.device == "auto" else flags.device)
        if self.device.type != "cpu":
            torch.cuda.set_device(self.device.index or 0)
            torch.cuda.set_stream(torch.cuda.Stream())  # the default stream cannot be captured
        self.library = Halation(self.device, flags.library, flags.threads)
        if self.device.type == "cpu":
            torch.set_num_threads(self.library.threads)
        self._peers = {
            name: peer for name, peer in PEERS[self.device.type].items() if re.search(flags.peers, name)
        }
        self._forced = [
            name for name in self.library.kernel_names() if flags.kernel and re.search(flags.kernel, name)
        ]
        self._rounds = flags.rounds

    def machine(self) -> str:
        name = self.library.info.name.decode()
        if self.device.type == "cpu":
            return f"{name}, {self.library.threads} threads, PyTorch {torch.__version__}"
        return f"{name}, PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}"

    def _contenders(self, problem: Problem, outcome: Outcome) -> Iterator[Contender]:
        for kernel in (None, *self._forced):
            try:
                yield halation_contender(self.library, problem, kernel)
            except HalationError as error:
                if kernel is None:
                    outcome.timings.append(Timing(HALATION, failure=str(error)))
        in_parts: Peer = partial(contender_in_parts, self.library)
        for name, peer in {IN_PARTS: in_parts, **self._peers}.items():
            try:
                if contender := peer(problem):
                    yield contender
            except Exception as error:  # a peer's own trouble must not end the run
                outcome.timings.append(Timing(name, failure=_first_line(error)))

    def measure(self, workload: Workload) -> Outcome:
        outcome = Outcome(workload.name, workload.description, workload.cache_bytes, workload.flops)
        problem = Problem(workload, self.device)
        sample = Sample(problem)
        entries: list[tuple[Timing, Loop]] = []
        for contender in self._contenders(problem, outcome):
            timing = Timing(contender.name, contender.kernel)
            outcome.timings.append(timing)
            try:
                timing.error = checked_error(contender, sample, workload.dtype)
                entries.append((timing, Loop(contender.run, len(problem.copies), self.device)))
            except Exception as error:
                timing.failure = _first_line(error)

        if reading_may_bind(workload):
            read, ceiling = PureRead(self.library, problem), Timing(PURE_READ)
            outcome.timings.append(ceiling)
            if self.device.type == "cpu":
                ceiling.seconds = read.cpu_seconds()
            else:
                entries += [(ceiling, loop) for loop in read.gpu_loops()]
        times = median_seconds([loop for _, loop in entries], self.device, self._rounds)
        for (timing, _), seconds in zip(entries, times, strict=True):
            timing.seconds = min(seconds, timing.seconds or seconds)
        return outcome

    def measure_all(self, workloads: list[Workload]) -> Iterator[Outcome]:
        """Prints each outcome as it comes. One that fails as a whole does not lose the others."""
        print(self.machine(), file=sys.stderr, flush=True)
        for workload in workloads:
            try:
                outcome = self.measure(workload)
            except (RuntimeError, OSError) as error:
                outcome = Outcome(workload.name, workload.description, workload.cache_bytes, workload.flops)
                outcome.timings.append(Timing(HALATION, failure=_first_line(error)))
            print(outcome.summary(), file=sys.stderr, flush=True)
            yield outcome


def _first_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0]
