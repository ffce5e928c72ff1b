#!/usr/bin/env python3
"""Times Halation and the installed peers on the same tensors, in turn, in one process."""

import argparse
import sys

import command
import contest
import plots
import workloads


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "workloads",
        nargs="*",
        help="patterns (P, 'D[1-4]') or shapes (D3,batch=1:8); default: all for the device",
    )
    contest.add_flags(parser)
    flags = parser.parse_args()

    def choose(device: str) -> list[workloads.Workload]:
        return workloads.select(flags.workloads or ["C" if device == "cpu" else "[PDMX]"])

    return command.run(flags, "peers", choose, plots.draw_bars)


if __name__ == "__main__":
    sys.exit(main())
