"""Shows the benchmark's outcomes, and the machine that they come from."""

import json
import os
import platform
import re
from dataclasses import asdict, dataclass
from pathlib import Path

from contest import BenchError
from rounds import Outcome, Samples, Spread

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Host:
    cpu: str
    cpus: int
    kernel: str
    virtualization: bool
    rig: bool
    clock: str  # "counted" or "real"

    @classmethod
    def this(cls) -> "Host":
        cpuinfo = Path("/proc/cpuinfo").read_text()
        model = re.search(r"^model name\s*: (.*)$", cpuinfo, re.MULTILINE)
        counted = "mayfly.clock=counted" in Path("/proc/cmdline").read_text().split()
        return cls(cpu=model[1] if model else platform.machine(),
                   cpus=len(os.sched_getaffinity(0)),
                   kernel=platform.release(),
                   virtualization=Path("/dev/kvm").exists() if platform.machine() == "aarch64"
                   else not {"vmx", "svm"}.isdisjoint(cpuinfo.split()),
                   rig=os.environ.get("MAYFLY_IN_RIG") == "1",
                   clock="counted" if counted else "real")


def describe_host(host: Host) -> str:
    place = ("In the rig: the CPU is emulated, so only ratios count, and they do not predict "
             "hardware." if host.rig else "Outside the rig.")
    return f"{host.cpus} x {host.cpu}, Linux {host.kernel}\n{place}"


def describe_spread(spread: Spread, unit: str) -> str:
    digits = 4 if unit == "s" else 3
    return (f"{spread.median:8.{digits}f} {unit}  "
            f"({spread.low:.{digits}f} to {spread.high:.{digits}f})")


def describe_clock(outcome: Outcome) -> str:
    return f"{outcome.clock or 'no'} clock"


def describe_outcome(outcome: Outcome) -> str:
    rounds = len(next(iter(outcome.samples.values())))
    rows = [(name, describe_spread(cost, outcome.unit)) for name, cost in outcome.costs.items()]
    for comparison in outcome.comparisons:
        target = comparison.target
        rows.append((f"{target.contender} / {target.against}",
                     f"{describe_spread(comparison.ratio, 'x')}  target {target.at_most:g} x: "
                     f"{'met' if comparison.met else 'MISSED'}"))
    width = max(len(label) for label, _ in rows)
    heading = (f"{outcome.name}: {outcome.title} "
               f"({describe_clock(outcome)}; median and quartiles of {rounds} rounds)")
    return "\n".join([heading, *(f"  {label:{width}} {figures}" for label, figures in rows)])


def write_json(path: Path, host: Host, outcomes: list[Outcome]) -> None:
    document = {"version": FORMAT_VERSION, "host": asdict(host),
                "groups": [asdict(outcome) for outcome in outcomes]}
    path.write_text(json.dumps(document, indent=1) + "\n")


def read_samples(path: Path, host: Host) -> dict[str, Samples]:
    """Each group's samples in a file of write_json's. A run that has not begun has none."""
    try:
        document = json.loads(path.read_bytes())
        if (document["version"], document["host"]) != (FORMAT_VERSION, asdict(host)):
            raise BenchError(f"cannot resume {path}: it is from another machine, clock or version")
        return {group["name"]: group["samples"] for group in document["groups"]}
    except FileNotFoundError:
        return {}
    except (ValueError, KeyError, TypeError):
        raise BenchError(f"cannot resume {path}: it does not hold a benchmark's results") from None
