"""What the commands share: measure or reload, then write the table, the figures and the plot."""

import argparse
import re
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch

import contest
from precompile import precompile
from results import Results
from supervisor import Prepare, Row, supervise
from workloads import Workload

Tabulate = Callable[[Results], str]
Draw = Callable[[Results, Path], None]


def add_common_flags(parser: argparse.ArgumentParser) -> None:
    contest.add_flags(parser)
    add = parser.add_argument
    add(
        "--timeout",
        type=float,
        default=300,
        help="give up on a contender after this many seconds; 0 never does",
    )
    add("--output", type=Path, metavar="FOLDER", help="write the table, the plot and the figures here")
    add("--replot", type=Path, metavar="JSON", help="measure nothing, and report these saved figures")


def add_flags(parser: argparse.ArgumentParser) -> None:
    """For `run`."""
    add_common_flags(parser)
    contest.add_field_flags(parser)
    parser.add_argument(
        "--precompile", action="store_true", help="first compile the peers' kernels, in parallel processes"
    )


def _measure(flags: argparse.Namespace, stem: str, prepare: Prepare) -> Results:
    def report(results: Results) -> None:
        if len(results.outcomes) == 1:
            print(results.machine, file=sys.stderr)
        print(results.outcomes[-1].summary(), file=sys.stderr, flush=True)
        if flags.output:  # so that a run that is cut short keeps what it measured
            results.save(flags.output / f"{stem}.json")

    return supervise(prepare, flags.timeout, report)


def publish(
    flags: argparse.Namespace, stem: str, prepare: Prepare, tabulate: Tabulate, draw: Draw | None
) -> int:
    """Returns the exit status."""
    try:
        results = Results.load(flags.replot) if flags.replot else _measure(flags, stem, prepare)
    except (OSError, ValueError) as error:
        print(f"{stem}: {error}", file=sys.stderr)
        return 2
    print(table := tabulate(results), flush=True)
    if flags.output:
        results.save(flags.output / f"{stem}.json")
        (flags.output / f"{stem}.md").write_text(table, encoding="utf-8")
        if draw:
            draw(results, flags.output / f"{stem}.png")
    return int(results.halation_failed())


def run(
    flags: argparse.Namespace,
    stem: str,
    choose: Callable[[str], list[Workload]],
    tabulate: Tabulate,
    draw: Draw,
) -> int:
    """Sets Halation against the peers. `choose` gives the workloads for a type of device."""

    def prepare() -> tuple[str, list[Row]]:
        rivals = contest.Contest(flags)
        chosen = choose(rivals.device.type)
        return rivals.machine(), [(contest.blank_outcome(w), partial(rivals.measure, w)) for w in chosen]

    if flags.precompile and not flags.replot and flags.device != "cpu":
        try:
            device = torch.device("cuda" if flags.device == "auto" else flags.device)
            precompile(choose("cuda"), contest.chosen_peers(flags, "cuda"), flags.thorough, device)
        except (RuntimeError, ValueError, re.error) as error:
            print(f"{stem}: {error}", file=sys.stderr)
            return 2
    return publish(flags, stem, prepare, tabulate, draw)
