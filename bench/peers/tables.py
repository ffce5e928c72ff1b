"""Results as Markdown tables."""

import re
import statistics

from results import HALATION, PURE_READ, Outcome, Results, Timing, contenders, mean_over_best

LEVEL = 0.985  # a smaller shortfall is within the noise of a run


def markdown_rows(rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def table(headings: list[str], rows: list[list[str]]) -> str:
    return markdown_rows([headings, ["---"] * len(headings), *rows])


def microseconds(seconds: float | None) -> str:
    return "failed" if seconds is None else f"{seconds * 1e6:,.{1 if seconds < 1e-4 else 0}f}"


def _families(results: Results) -> dict[str, list[Outcome]]:
    families: dict[str, list[Outcome]] = {}
    for outcome in results.outcomes:
        families.setdefault(re.sub(r"\d+\+?$", "", outcome.name), []).append(outcome)
    return families


def _named_time(peer: Timing) -> str:
    return f"{peer.name.removesuffix(' (planned)')} {microseconds(peer.seconds)}"


def _rate(outcome: Outcome) -> str:
    """Halation's share of a read, or else its rate; and its share of the peak if that is the nearer limit."""
    ours, read, peak = outcome.seconds(HALATION), outcome.speed_over(PURE_READ), outcome.share_of_peak()
    rate = f"{read:.0%} of a read" if read else outcome.rate(ours) if ours else ""
    return f"{rate}, {peak:.0%} of the peak" if peak and peak > (read or 0) else rate


def _best_peer_row(outcome: Outcome) -> list[str]:
    ours, best, ratio = outcome.seconds(HALATION), outcome.best_peer(), outcome.speed_over_best()
    apart = [f"{_named_time(peer)} ({peer.apart})" for peer in outcome.peers() if peer.apart]
    failed = [f"{timing.name} failed" for timing in outcome.timings if timing.failure and not timing.is_ours]
    return [
        outcome.label,
        outcome.name,
        microseconds(ours),
        _rate(outcome),
        _named_time(best) if best else "",
        "" if ratio is None else f"{ratio:.2f}" if ratio >= LEVEL else f"**{ratio:.2f}**",
        "; ".join(apart[:1] + failed),
    ]


def _mean_row(name: str, outcomes: list[Outcome]) -> list[str]:
    ratios = list(filter(None, map(Outcome.speed_over_best, outcomes)))
    behind = sum(ratio < LEVEL for ratio in ratios)
    return [name, str(len(ratios)), str(behind), f"{mean_over_best(outcomes):.3f}"]


def best_peers(results: Results) -> str:
    """Each workload beside its best peer, and then the means."""
    parts = [
        f"{results.machine}. Times are µs. **Bold** is behind by more than {1 - LEVEL:.1%}.",
        table(
            ["Workload", "Code", HALATION, "Rate", "Best peer", "Speed over it", "Not counted"],
            [_best_peer_row(outcome) for outcome in results.outcomes],
        ),
    ]
    groups = {**_families(results), "All": results.outcomes}
    means = [
        _mean_row(name, group) for name, group in groups.items() if any(map(Outcome.speed_over_best, group))
    ]
    if means:
        parts.append(
            table(["Codes", "Rows with a peer", "Behind", "Speed over the best, geometric mean"], means)
        )
    return "\n\n".join(parts) + "\n"


def _cell(outcome: Outcome, name: str) -> str:
    seconds, ratio = outcome.seconds(name), outcome.speed_over(name)
    if seconds is None and name != HALATION:
        return ""
    time = microseconds(seconds)
    if name == HALATION or ratio is None:
        return time
    return f"{time} ({ratio:.1%})" if name == PURE_READ else f"{time} ({ratio:.2f})"


def _family_table(outcomes: list[Outcome]) -> str:
    others, rows = contenders(outcomes)[1:], []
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
    return table(["Workload", HALATION, "Rate", *others], rows)


def every_peer(results: Results) -> str:
    """One table for each family of workloads, with the contenders that it had."""
    caption = f"{results.machine}. Times are µs. In brackets is Halation's speed over that column's."
    return "\n\n".join([caption, *map(_family_table, _families(results).values())]) + "\n"
