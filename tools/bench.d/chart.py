"""Draws each ratio beside its target."""

import math
from collections.abc import Iterator
from html import escape

from report import Host, describe_clock
from rounds import Comparison, Outcome

WIDTH, LEFT, RIGHT, TOP, ROW = 1000, 380, 170, 70, 24
# The axis is logarithmic, so that half and double lie equally far from 1.
TICKS = (1 / 64, 1 / 16, 1 / 4, 1, 4, 16)
MET, MISSED = "#1a7f37", "#cf222e"


def position(ratio: float) -> int:
    share = math.log(max(ratio, TICKS[0]) / TICKS[0], TICKS[-1] / TICKS[0])
    return round(LEFT + min(share, 1) * (WIDTH - LEFT - RIGHT))


def text(x: int, y: int, words: str, anchor: str = "start") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'


def line(x1: int, y1: int, x2: int, y2: int, colour: str, width: int) -> str:
    return f'<path d="M{x1} {y1}L{x2} {y2}" stroke="{colour}" stroke-width="{width}"/>'


def draw_row(y: int, outcome: Outcome, comparison: Comparison) -> Iterator[str]:
    target, ratio = comparison.target, comparison.ratio
    colour = MET if comparison.met else MISSED
    yield text(10, y + 4, f"{outcome.name}: {target.contender} / {target.against}")
    yield line(position(ratio.low), y, position(ratio.high), y, colour, 3)
    yield f'<circle cx="{position(ratio.median)}" cy="{y}" r="5" fill="{colour}"/>'
    yield line(position(target.at_most), y - 8, position(target.at_most), y + 8, "black", 2)
    yield text(WIDTH - RIGHT + 60, y + 4, f"{ratio.median:.2f}×", "end")
    yield text(WIDTH - RIGHT + 70, y + 4, describe_clock(outcome))


def draw_chart(host: Host, outcomes: list[Outcome]) -> str:
    rows = [(outcome, each) for outcome in outcomes for each in outcome.comparisons]
    height = TOP + ROW * len(rows)
    place = "in the rig, on an emulated CPU" if host.rig else f"on {host.cpu}"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" '
        'font-family="sans-serif" font-size="13">',
        f'<rect width="{WIDTH}" height="{height}" fill="white"/>',
        text(10, 20, f"Ratios {place}. Dot: median, with quartiles. Bar: target. Left is better."),
    ]
    for tick in TICKS:
        parts.append(text(position(tick), TOP - 24, f"{tick:.2g}×", "middle"))
        parts.append(line(position(tick), TOP - 18, position(tick), height - 8, "#ddd", 1))
    for index, (outcome, comparison) in enumerate(rows):
        parts.extend(draw_row(TOP + ROW * index, outcome, comparison))
    return "\n".join([*parts, "</svg>\n"])
