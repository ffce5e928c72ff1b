#!/usr/bin/env python3
"""Times calls that differ a little from a plain one, each over the time of that plain call."""

import argparse
import dataclasses
import re
import sys
from functools import partial

import torch

import command
import tables
import workloads
from cliff_list import CLIFFS, Cliff
from contest import Contest, Field, halation_contender, output_for
from halation_abi import Attention, Halation
from problem import Contender, Inputs, Peer, Problem
from results import HALATION, Outcome, Results
from supervisor import Guard, Row

PLAIN = f"{HALATION}, plain"


def _changed_workload(cliff: Cliff) -> workloads.Workload:
    words = [*workloads.parse(cliff.plain)[0].description.split(","), *filter(None, cliff.fields.split(","))]
    return workloads.parse(",".join({word.partition("=")[0]: word for word in words}.values()))[0]


def _plain_call(library: Halation, problem: Problem) -> Contender:
    return dataclasses.replace(halation_contender(library, problem), name=PLAIN)


def _two_calls_and_merge(library: Halation, shared_keys: int, problem: Problem) -> Contender:
    """Decode as one request of all the queries over the shared keys, and then each over its own."""
    w, out = problem.workload, output_for(problem)
    outs = out.new_empty(2, *out.shape)
    lses = out.new_empty(outs.shape[:-1], dtype=torch.float32)
    pages = shared_keys // w.page
    shared = {
        "block_table": problem.block_table[:1, :pages],
        "kv_lens": problem.kv_lens.new_tensor([shared_keys]),
        "q_indptr": problem.q_indptr.new_tensor([0, w.batch]),
        "max_q_len": w.batch,
        "causal": False,
    }
    own = {"block_table": problem.block_table[:, pages:], "kv_lens": problem.kv_lens - shared_keys}

    def part(inputs: Inputs, state: int) -> Attention:
        arguments = {**problem.halation_arguments(inputs, outs[state]), **(shared, own)[state]}
        call = Attention(library, None, lse=lses[state], **arguments)
        call.use_workspace()
        return call

    calls = [(part(inputs, 0), part(inputs, 1)) for inputs in problem.copies]

    def run(copy: int) -> torch.Tensor:
        for call in calls[copy]:
            call()
        library.merge_states(outs=outs, lses=lses, out=out)
        return out

    return Contender(PLAIN, run, ", ".join([*(call.kernel() for call in calls[0]), "merge"]))


def measure(contest: Contest, cliff: Cliff, outcome: Outcome, guard: Guard) -> None:
    library, field = contest.library, Field(outcome, contest.stopwatch, guard)
    workload = _changed_workload(cliff)
    outcome.description = workload.description
    changed = Problem(workload, contest.device, cliff.shared_keys)
    for change in cliff.changes:
        change(changed)
    ours: dict[str, Peer] = {HALATION: partial(halation_contender, library)}
    if cliff.shared_keys:
        ours[PLAIN] = partial(_two_calls_and_merge, library, cliff.shared_keys)
        field.enter(changed, ours | contest.peers)
    else:
        plain = Problem(workloads.parse(cliff.plain)[0], contest.device)
        field.enter(changed, ours)
        field.enter(plain, {PLAIN: partial(_plain_call, library)})
    field.race([])


def _row(outcome: Outcome) -> list[str]:
    speed, peer = outcome.speed_over(PLAIN), outcome.best_peer()
    kernels = {timing.name: timing.failure or f"`{timing.kernel}`" for timing in outcome.timings}
    return [
        outcome.title,
        tables.microseconds(outcome.seconds(HALATION)),
        tables.microseconds(outcome.seconds(PLAIN)),
        f"{1 / speed:.2f}" if speed else "",
        f"{peer.name} {tables.microseconds(peer.seconds)}" if peer else "",
        kernels.get(HALATION, ""),
        "the same" if kernels.get(PLAIN) == kernels.get(HALATION) else kernels.get(PLAIN, ""),
    ]


def tabulate(results: Results) -> str:
    headings = ["Change", "Time", "Plain call", "Time over it", "Peer", "Kernel", "The plain call's kernel"]
    return (
        f"{results.machine}. Times are µs.\n\n{tables.table(headings, list(map(_row, results.outcomes)))}\n"
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "pattern", nargs="?", default="", help="only the lines that match, such as 'mask|slots'"
    )
    parser.add_argument("--list", action="store_true", help="print the lines, and measure nothing")
    command.add_common_flags(parser)
    parser.set_defaults(rounds=5, peers="fa3", thorough=False, kernel=None)
    flags = parser.parse_args()
    if flags.list:
        print("\n".join(cliff.title for cliff in CLIFFS))
        return 0

    def prepare() -> tuple[str, list[Row]]:
        chosen = [cliff for cliff in CLIFFS if re.search(flags.pattern, cliff.title, re.IGNORECASE)]
        if not chosen:
            raise ValueError(f"no line matches {flags.pattern!r}")
        contest = Contest(flags)
        rows: list[Row] = [
            (Outcome("", "", 0, 0, title=c.title), partial(measure, contest, c)) for c in chosen
        ]
        return contest.machine(), rows

    return command.publish(flags, "cliffs", prepare, tabulate, None)


if __name__ == "__main__":
    sys.exit(main())
