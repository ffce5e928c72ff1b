"""What a run measured, as text and as JSON."""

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
    apart: str = ""  # why this peer cannot count as the best

    @property
    def is_ours(self) -> bool:
        return bool(self.kernel) or self.name.startswith(HALATION)


@dataclass
class Outcome:
    name: str
    description: str
    cache_bytes: int
    flops: float
    timings: list[Timing] = field(default_factory=list)
    title: str = ""
    peak_flops: float = 0  # of a CPU, measured right after the row

    @property
    def label(self) -> str:
        """A listed workload's title or code, or another's shape."""
        return self.title or (self.name if re.fullmatch(r"[A-Z]\d+", self.name) else self.description)

    def seconds(self, name: str) -> float | None:
        return next((timing.seconds for timing in self.timings if timing.name == name), None)

    def speed_over(self, name: str) -> float | None:
        """Halation's speed as a multiple of another's."""
        ours, theirs = self.seconds(HALATION), self.seconds(name)
        return theirs / ours if ours and theirs else None

    def peers(self) -> list[Timing]:
        """Those that have a time, fastest first."""
        timed = [t for t in self.timings if t.seconds and not t.is_ours and t.name != PURE_READ]
        return sorted(timed, key=lambda timing: timing.seconds or 0)

    def best_peer(self) -> Timing | None:
        return next((timing for timing in self.peers() if not timing.apart), None)

    def speed_over_best(self) -> float | None:
        return self.speed_over(best.name) if (best := self.best_peer()) else None

    def share_of_peak(self) -> float | None:
        ours = self.seconds(HALATION)
        return self.flops / ours / self.peak_flops if ours and self.peak_flops > 0 else None

    def rate(self, seconds: float) -> str:
        if not self.flops:
            return ""
        if self.seconds(PURE_READ):
            gigabytes = self.cache_bytes / seconds / 1e9
            return f"{gigabytes:,.{0 if gigabytes >= 100 else 1}f} GB/s"
        return f"{self.flops / seconds / 1e12:.3g} TFLOP/s"

    def summary(self) -> str:
        lines = [" ".join(filter(None, (self.name, self.title, self.description)))]
        for timing in self.timings:
            if timing.seconds is None:
                lines.append(f"    {timing.name:36} FAILED: {timing.failure}")
                continue
            ratio = self.speed_over(timing.name)
            note = f"Halation is {ratio:.3f} x" if ratio and timing.name != HALATION else ""
            if timing.kernel not in timing.name:
                note = f"{timing.kernel} {note}".strip()
            if timing.apart or timing is self.best_peer():
                note += f" ({timing.apart or 'the best peer'})"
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
        return any(t.failure and t.is_ours for o in self.outcomes for t in o.timings)


def mean_over_best(outcomes: list[Outcome]) -> float:
    """The geometric mean of Halation's speed over the best peer's. At least one outcome must have both."""
    return statistics.geometric_mean(filter(None, map(Outcome.speed_over_best, outcomes)))


def contenders(outcomes: list[Outcome]) -> list[str]:
    """Halation first and the pure read last."""
    names = dict.fromkeys(timing.name for outcome in outcomes for timing in outcome.timings if timing.seconds)
    return sorted({HALATION: None, **names}, key=lambda name: name == PURE_READ)
