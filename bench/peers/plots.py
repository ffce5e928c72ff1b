"""Draws results. A bar or a point is higher when it is faster."""

import math
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from results import HALATION, PURE_READ, Outcome, Results, contenders

OWN_COLOUR = "#d9480f"
PEER_COLOURS = ("#1c7ed6", "#868e96", "#2f9e44", "#7048e8", "#0c8599", "#a61e4d")


def _colours(results: Results) -> dict[str, str]:
    """A peer keeps its colour in every panel, whatever its name adds in brackets."""
    names = contenders(results.outcomes)[1:]
    stems = list(dict.fromkeys(name.partition(" (")[0] for name in names))
    peers = {name: PEER_COLOURS[stems.index(name.partition(" (")[0]) % len(PEER_COLOURS)] for name in names}
    return {HALATION: OWN_COLOUR, **peers}


def _series(axes: Axes, outcomes: list[Outcome]) -> dict[str, list[float]]:
    """Each contender's heights, in the unit that suits the panel. Labels the axis."""
    reads = [outcome.seconds(PURE_READ) for outcome in outcomes]
    if all(reads):
        work = [100 * read for read in reads if read]
        axes.set_ylabel("% of the speed of a pure read")
        axes.axhline(100, color="black", linewidth=0.8, linestyle=":")
    else:
        work = [outcome.flops / 1e12 for outcome in outcomes]
        axes.set_ylabel("TFLOP/s")
    axes.spines[["top", "right"]].set_visible(False)
    names = [name for name in contenders(outcomes) if name != PURE_READ]
    return {
        name: [w / (o.seconds(name) or math.nan) for w, o in zip(work, outcomes, strict=True)]
        for name in names
    }


def _finish(axes: Axes, title: str) -> None:
    axes.set_title(title, fontsize=10)
    axes.set_ylim(0, axes.get_ylim()[1] * 1.18)  # room for the legend
    axes.legend(frameon=False, fontsize=8, ncols=3, loc="upper center")


def draw_bars(results: Results, path: Path) -> None:
    panels = {
        "Bound by arithmetic": [o for o in results.outcomes if not o.seconds(PURE_READ)],
        "Bound by memory": [o for o in results.outcomes if o.seconds(PURE_READ)],
    }
    panels = {title: outcomes for title, outcomes in panels.items() if outcomes}
    figure, colours = Figure(figsize=(10, 0.4 + 3.2 * len(panels)), layout="constrained"), _colours(results)
    figure.suptitle(results.machine, fontsize=10)
    for number, (title, outcomes) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(len(panels), 1, number)
        series = _series(axes, outcomes)
        width = 0.8 / len(series)
        for place, (name, heights) in enumerate(series.items()):
            centres = [x - 0.4 + (place + 0.5) * width for x in range(len(outcomes))]
            axes.bar(centres, heights, width, label=name, color=colours[name])
        axes.set_xticks(range(len(outcomes)), [outcome.name for outcome in outcomes])
        _finish(axes, title)
    figure.savefig(path, dpi=130)


def draw_sweeps(results: Results, path: Path) -> None:
    """Outcomes of one name make a panel, whose axis is the field in which they differ."""
    panels: dict[str, list[Outcome]] = {}
    for outcome in results.outcomes:
        panels.setdefault(outcome.name, []).append(outcome)
    columns = min(len(panels), 3)
    rows = math.ceil(len(panels) / columns)
    figure, colours = (
        Figure(figsize=(4.6 * columns, 0.4 + 3.2 * rows), layout="constrained"),
        _colours(results),
    )
    figure.suptitle(results.machine, fontsize=10)
    for number, (title, outcomes) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(rows, columns, number)
        shapes = [dict(word.split("=") for word in outcome.description.split(",")) for outcome in outcomes]
        varied = [name for name in shapes[0] if len({shape.get(name) for shape in shapes}) > 1]
        for name, heights in _series(axes, outcomes).items():
            axes.plot(heights, marker="o", markersize=3, label=name, color=colours[name])
        ticks = [" ".join(shape.get(name, "") for name in varied) for shape in shapes]
        axes.set_xticks(range(len(outcomes)), ticks, fontsize=8, rotation=45)
        fixed = " ".join(f"{name}={value}" for name, value in shapes[0].items() if name not in varied)
        axes.set_xlabel(f"{', '.join(varied)}   ({fixed})", fontsize=8)
        _finish(axes, title)
    figure.savefig(path, dpi=130)
