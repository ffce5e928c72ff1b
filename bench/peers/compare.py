#!/usr/bin/env python3
"""Times Halation and the installed peers on the same tensors, in turn, in one process."""

import argparse
import sys

import command
import plots
import tables
import workloads


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "workloads",
        nargs="*",
        help="patterns (P, 'D[1-4]', llama) or shapes (D3,batch=1:8); default: all for the device",
    )
    command.add_flags(parser)
    parser.add_argument("--every-peer", action="store_true", help="give each peer a column in the table")
    flags = parser.parse_args()

    def choose(device: str) -> list[workloads.Workload]:
        return workloads.select(flags.workloads or ["^C" if device == "cpu" else "^[ABD-Z]"])

    tabulate = tables.every_peer if flags.every_peer else tables.best_peers
    return command.run(flags, "peers", choose, tabulate, plots.draw_ratios)


if __name__ == "__main__":
    sys.exit(main())
