#!/usr/bin/env python3
"""Times Halation on one CPU thread and on more, in turn, beside how the machine itself scales."""

import argparse
import re
import sys
from pathlib import Path

import torch

import workloads
from ceilings import PureRead, cpu_peak_flops, reading_may_bind
from contest import blank_outcome, checked_error, halation_contender
from halation_abi import DEFAULT_LIBRARY, Halation, HalationError
from problem import Problem, Sample
from tables import markdown_rows
from timing import Loop, median_seconds

CPU = torch.device("cpu")
HEADINGS = ["Workload", "Threads", "ms", "Efficiency", "The peak's efficiency", "Share of a pure read"]


def measure(workload: workloads.Workload, libraries: list[Halation], rounds: int) -> list[list[str]]:
    """A row for each library. The first has one thread."""
    problem = Problem(workload, CPU)
    sample = Sample(problem)
    contenders = [halation_contender(library, problem) for library in libraries]
    for contender in contenders:
        checked_error(contender, sample, workload)
    times = median_seconds([Loop(each.run, len(problem.copies), CPU) for each in contenders], CPU, rounds)
    # Threads that share a core, a power limit or a host keep less of even a loop in registers.
    peaks = [cpu_peak_flops(library) for library in libraries]
    label = blank_outcome(workload).label
    reads = reading_may_bind(workload)
    return [
        [
            label,
            str(library.threads),
            f"{seconds * 1e3:.2f}",
            f"{times[0] / seconds / library.threads:.0%}",
            f"{peak / peaks[0] / library.threads:.0%}",
            f"{PureRead(library, problem).cpu_seconds() / seconds:.0%}" if reads else "",
        ]
        for library, seconds, peak in zip(libraries, times, peaks, strict=True)
    ]


def report(flags: argparse.Namespace) -> None:
    if any(count < 1 for count in flags.threads):
        raise ValueError("a count of threads is at least 1")
    chosen = workloads.select(flags.workloads)
    info = Halation(CPU, flags.library).info
    doublings = [1 << n for n in range(info.processors.bit_length())]
    counts = sorted({1, *(flags.threads or [*doublings, info.processors])})
    torch.set_num_threads(counts[-1])  # which also chooses the clock
    libraries = [Halation(CPU, flags.library, count) for count in counts]
    print(f"{info.name.decode()}, {info.architecture.decode()}\n")
    print(markdown_rows([HEADINGS, ["---"] * len(HEADINGS)]))
    for workload in chosen:
        print(markdown_rows(measure(workload, libraries, flags.rounds)), flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "workloads", nargs="*", default=["C1", "C4"], help="as for compare.py; default: C1 C4"
    )
    parser.add_argument(
        "--threads",
        type=int,
        nargs="+",
        default=[],
        help="counts to set against 1; default: 2, 4, 8, ..., all",
    )
    parser.add_argument("--library", type=Path, default=DEFAULT_LIBRARY, help="another libhalation.so")
    parser.add_argument("--rounds", type=int, default=15, help="how many turns each count has")
    try:
        report(parser.parse_args())
    except (HalationError, OSError, ValueError, re.error) as error:
        print(f"scaling: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
