#!/usr/bin/env python3
"""Varies one dimension of a workload at a time, which shows any cliff in dispatch."""

import argparse
import dataclasses
import re
import sys

import command
import plots
import tables
import workloads

# Sizes just past a power of two are where tiles and waves fill worst.
SWEEPS = {
    "decode by batch": "keys=4096,heads=32/8,page=16,batch=1:2:3:5:8:12:17:24:33:48:67:100:133:200",
    "decode by length": "batch=16,heads=32/8,page=16,keys=130:300:520:1100:2100:4200:9000:17000:33000",
    "decode by group": "batch=32,keys=4096,page=16,heads=4/4:8/4:12/4:16/4:28/4:32/4:48/4:64/4:72/4:128/4",
    "decode by page size": "batch=32,keys=4096,heads=32/8,page=1:2:5:8:16:32:64:256:1024",
    "MLA by batch": "keys=4096,heads=16,dim=mla,page=64,batch=1:2:5:8:17:33:67:133",
    "prefill by length": "batch=2,q=all,heads=32/8,keys=520:768:1100:2048:3000:4200:8192:12000",
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "sweeps", nargs="*", help=f"patterns for {', '.join(SWEEPS)}; or shapes (D3,batch=1:8:64)"
    )
    command.add_flags(parser)
    parser.set_defaults(rounds=5, thorough=True)
    flags = parser.parse_args()

    def choose(_device: str) -> list[workloads.Workload]:
        chosen = []
        for number, word in enumerate(flags.sweeps or [""], 1):
            sweeps = (
                {f"sweep {number}": word}
                if "=" in word
                else {t: s for t, s in SWEEPS.items() if re.search(word, t)}
            )
            if not sweeps:
                raise ValueError(f"no sweep matches {word!r}")
            for title, specification in sweeps.items():
                chosen += [
                    dataclasses.replace(point, name=title, title="")
                    for point in workloads.parse(specification)
                ]
        return chosen

    return command.run(flags, "sweep", choose, tables.every_peer, plots.draw_sweeps)


if __name__ == "__main__":
    sys.exit(main())
