"""Draws results. A bar is further right, and a point is higher, when it is faster."""

import math
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from results import HALATION, PURE_READ, Outcome, Results, contenders, mean_over_best

OWN_COLOUR, BEHIND_COLOUR = "#d9480f", "#868e96"
RATIO_TICKS = (0.1, 0.25, 0.5, 0.67, 0.8, 1, 1.25, 1.5, 2, 3, 5, 10)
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


def _draw_ratio_bars(axes: Axes, outcomes: list[Outcome], places: int, limits: tuple[float, float]) -> None:
    """Bars start at 1 on a logarithmic axis, so that twice as fast is as long as half as fast."""
    for place, outcome in enumerate(outcomes):
        ratio, peer = outcome.speed_over_best(), outcome.best_peer()
        assert ratio and peer
        axes.barh(place, ratio - 1, 0.7, left=1, color=OWN_COLOUR if ratio >= 1 else BEHIND_COLOUR)
        note = f"{ratio:.2f}  {peer.name.partition(' (')[0]}"
        axes.annotate(note, (max(ratio, 1), place), (3, 0), textcoords="offset points", va="center", size=7)
    axes.set_xscale("log")
    axes.minorticks_off()
    ticks = [tick for tick in RATIO_TICKS if limits[0] <= tick <= limits[1]]
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks], fontsize=8)
    axes.set_xlim(*limits)
    axes.set_yticks(range(len(outcomes)), [outcome.label for outcome in outcomes], fontsize=8)
    axes.set_ylim(places - 0.4, -0.6)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel("Halation's speed over the best peer's", fontsize=8)


def draw_ratios(results: Results, path: Path) -> None:
    """A bar for each workload that has a peer."""
    ranked = sorted(
        filter(Outcome.speed_over_best, results.outcomes), key=lambda o: -(o.speed_over_best() or 0)
    )
    panels = {
        "Bound by arithmetic": [o for o in ranked if not o.seconds(PURE_READ)],
        "Bound by memory": [o for o in ranked if o.seconds(PURE_READ)],
    }
    panels = {title: outcomes for title, outcomes in panels.items() if outcomes}
    places = max(map(len, panels.values()), default=1)
    ratios = [1.0, *filter(None, map(Outcome.speed_over_best, ranked))]
    least, most = min(ratios) / 1.05, max(ratios) * 1.05
    limits = (least, most * (most / least) ** 0.4)  # room for the notes
    figure = Figure(figsize=(11, 1.3 + 0.19 * places), layout="constrained")
    figure.suptitle(results.machine, fontsize=9, wrap=True)
    for number, (title, outcomes) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(1, len(panels), number)
        _draw_ratio_bars(axes, outcomes, places, limits)
        axes.set_title(f"{title}: geometric mean {mean_over_best(outcomes):.2f}", fontsize=10)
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
