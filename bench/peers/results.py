"""What a run measured, as text, as a Markdown table and as JSON."""

import json
import re
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path

HALATION, PURE_READ = "Halation", "pure read"


@dataclass
class Timing:
    name: str
    kernel: str = ""  # set for Halation
    seconds: float | None = None
    error: float | None = None  # relative L2 of sampled rows
    failure: str = ""


@dataclass
class Outcome:
    name: str
    description: str
    cache_bytes: int
    flops: float
    timings: list[Timing] = field(default_factory=list)

    @property
    def label(self) -> str:
        """A listed workload's name, or another's shape."""
        return self.name if re.fullmatch(r"[A-Z]\d+", self.name) else self.description

    def seconds(self, name: str) -> float | None:
        return next((timing.seconds for timing in self.timings if timing.name == name), None)

    def speed_over(self, name: str) -> float | None:
        """Halation's speed as a multiple of another's."""
        ours, theirs = self.seconds(HALATION), self.seconds(name)
        return theirs / ours if ours and theirs else None

    def rate(self, seconds: float) -> str:
        if self.seconds(PURE_READ):
            gigabytes = self.cache_bytes / seconds / 1e9
            return f"{gigabytes:,.{0 if gigabytes >= 100 else 1}f} GB/s"
        return f"{self.flops / seconds / 1e12:.3g} TFLOP/s"

    def summary(self) -> str:
        lines = [f"{self.name} {self.description}"]
        for timing in self.timings:
            if timing.seconds is None:
                lines.append(f"    {timing.name:36} FAILED: {timing.failure}")
                continue
            ratio = self.speed_over(timing.name)
            note = timing.kernel if timing.name == HALATION else f"Halation is {ratio:.3f} x" if ratio else ""
            error = "" if timing.error is None else f"{timing.error:.1e}"
            speed = f"{timing.seconds * 1e6:10.1f} us {self.rate(timing.seconds):>14}"
            lines.append(f"    {timing.name:36} {speed} {error:>8}  {note}")
        return "\n".join(lines)


@dataclass
class Results:
    machine: str
    outcomes: list[Outcome] = field(default_factory=list)

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")

    @staticmethod
    def load(path: Path) -> "Results":
        saved = json.loads(path.read_text())
        outcomes = [
            Outcome(**{**o, "timings": [Timing(**t) for t in o["timings"]]}) for o in saved["outcomes"]
        ]
        return Results(saved["machine"], outcomes)

    def halation_failed(self) -> bool:
        return any(t.failure and (t.kernel or t.name == HALATION) for o in self.outcomes for t in o.timings)

    def markdown(self) -> str:
        """One table for each family of workloads, with the contenders that it had."""
        families: dict[str, list[Outcome]] = {}
        for outcome in self.outcomes:
            families.setdefault(re.sub(r"\d+\+?$", "", outcome.name), []).append(outcome)
        caption = f"{self.machine}. Times are µs. In brackets is Halation's speed over that column's."
        return "\n\n".join([caption, *map(_table, families.values())]) + "\n"


def contenders(outcomes: list[Outcome]) -> list[str]:
    """Halation first and the pure read last."""
    names = dict.fromkeys(timing.name for outcome in outcomes for timing in outcome.timings if timing.seconds)
    return sorted({HALATION: None, **names}, key=lambda name: name == PURE_READ)


def _cell(outcome: Outcome, name: str) -> str:
    seconds, ratio = outcome.seconds(name), outcome.speed_over(name)
    if seconds is None:
        return "failed" if any(timing.name == name for timing in outcome.timings) else ""
    time = f"{seconds * 1e6:,.1f}"
    if name == HALATION or ratio is None:
        return time
    return f"{time} ({ratio:.1%})" if name == PURE_READ else f"{time} ({ratio:.2f})"


def _table(outcomes: list[Outcome]) -> str:
    others = contenders(outcomes)[1:]
    rows = [["Workload", HALATION, "Rate", *others], ["---"] * (len(others) + 3)]
    for outcome in outcomes:
        ours = outcome.seconds(HALATION)
        start = [outcome.label, _cell(outcome, HALATION), outcome.rate(ours) if ours else ""]
        rows.append(start + [_cell(outcome, name) for name in others])
    ratios = [[outcome.speed_over(name) for outcome in outcomes] for name in others]
    means = [
        f"({statistics.geometric_mean(filter(None, column)):.2f})" if all(column) else "" for column in ratios
    ]
    if len(outcomes) > 1 and any(means):
        rows.append(["Geometric mean", "", "", *means])
    return markdown_rows(rows)


def markdown_rows(rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
