"""Runs a group's contenders side by side, and reduces their samples to ratios."""

import signal
import statistics
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from contest import HANG_GUARD_SECONDS, BenchError, Group, Measure, Target

Samples = dict[str, list[float]]

SETTLING_STEP_SECONDS = 0.06
MAX_SETTLING_STEPS = 10


@dataclass(frozen=True)
class Spread:
    """The median, between the first and third quartiles."""

    low: float
    median: float
    high: float

    @classmethod
    def of(cls, values: Sequence[float]) -> "Spread":
        if len(values) == 1:
            return cls(values[0], values[0], values[0])
        return cls(*statistics.quantiles(values, n=4, method="inclusive"))


@dataclass(frozen=True)
class Comparison:
    target: Target
    ratio: Spread
    met: bool


@dataclass(frozen=True)
class Outcome:
    name: str
    title: str
    unit: str
    clock: str | None  # None where the costs are not times
    samples: Samples
    costs: dict[str, Spread]
    comparisons: list[Comparison]


def guarded(name: str, measure: Measure) -> float:
    """An alarm, because subprocess's own timeout polls, which would round every time up."""
    def give_up(*_: object) -> None:
        raise BenchError(f"'{name}' hung for {HANG_GUARD_SECONDS} s")

    previous = signal.signal(signal.SIGALRM, give_up)
    signal.alarm(HANG_GUARD_SECONDS)
    try:
        return measure()
    finally:
        signal.alarm(0)
        signal.signal(signal.SIGALRM, previous)


def busy_ticks() -> int:
    user, nice, system = Path("/proc/stat").read_text().split()[1:4]
    return int(user) + int(nice) + int(system)


def settle() -> None:
    """A VM is taken apart after its job has ended, and the next contender must not pay for that."""
    for _ in range(MAX_SETTLING_STEPS):
        before = busy_ticks()
        time.sleep(SETTLING_STEP_SECONDS)
        if busy_ticks() - before <= 1:
            return


def collect(contenders: Mapping[str, Measure], rounds: int) -> Samples:
    """Each round runs every contender once. One more comes first, to fill caches and templates."""
    samples: Samples = {name: [] for name in contenders}
    order = list(contenders)
    for _ in range(1 + rounds):
        for name in order:
            settle()
            samples[name].append(guarded(name, contenders[name]))
        order.append(order.pop(0))
    return {name: values[1:] for name, values in samples.items()}


def compare(target: Target, samples: Samples) -> Comparison:
    """Ratios are taken within each round, so that a slow spell of the machine cancels out."""
    pairs = zip(samples[target.contender], samples[target.against])
    ratio = Spread.of([ours / theirs for ours, theirs in pairs])
    return Comparison(target, ratio, ratio.median <= target.at_most)


def summarize(name: str, group: Group, samples: Samples, clock: str) -> Outcome:
    costs = {contender: Spread.of(values) for contender, values in samples.items()}
    comparisons = [compare(target, samples) for target in group.targets]
    return Outcome(name, group.title, group.unit, clock if group.timed else None, samples, costs,
                   comparisons)
