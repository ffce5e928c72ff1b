"""What compare.py and sweep.py share: measure or reload, then write the table, the figures and the plot."""

import argparse
import re
import sys
from collections.abc import Callable
from pathlib import Path

from contest import Contest
from halation_abi import HalationError
from results import Results
from workloads import Workload


def run(
    flags: argparse.Namespace,
    stem: str,
    choose: Callable[[str], list[Workload]],
    draw: Callable[[Results, Path], None],
) -> int:
    """`choose` gives the workloads for a type of device. Returns the exit status."""
    try:
        results = Results.load(flags.replot) if flags.replot else _measure(flags, stem, choose)
    except (HalationError, OSError, ValueError, re.error) as error:
        print(f"{stem}: {error}", file=sys.stderr)
        return 2
    print(results.markdown(), flush=True)
    if flags.output:
        results.save(flags.output / f"{stem}.json")
        (flags.output / f"{stem}.md").write_text(results.markdown(), encoding="utf-8")
        draw(results, flags.output / f"{stem}.png")
    return int(results.halation_failed())


def _measure(flags: argparse.Namespace, stem: str, choose: Callable[[str], list[Workload]]) -> Results:
    contest = Contest(flags)
    results = Results(contest.machine())
    for outcome in contest.measure_all(choose(contest.device.type)):
        results.outcomes.append(outcome)
        if flags.output:  # so that a run that is cut short keeps what it measured
            results.save(flags.output / f"{stem}.json")
    return results
