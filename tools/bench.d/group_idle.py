"""What a waiting clone costs the host. PSS leaves out the kernel's own memory for the VM, and the
fall in available memory has that and the waiting `mayfly` too."""

import re
import statistics
from functools import partial
from pathlib import Path

from contest import Group, Measure, Stage, Target
from idle_clones import idle_clones

CLONES = 100
BUDGET_MIB = 2.0


def proportional_mib(pid: int) -> float:
    rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
    return int(re.findall(r"^Pss:\s+(\d+)", rollup, re.MULTILINE)[0]) / 1024


def available_mib() -> float:
    return int(re.findall(r"MemAvailable:\s+(\d+)", Path("/proc/meminfo").read_text())[0]) / 1024


def contenders(stage: Stage) -> dict[str, Measure]:
    unreported: dict[str, float] = {}

    def measure(figure: str) -> float:
        """One set of clones gives both figures."""
        if figure not in unreported:
            before = available_mib()
            with idle_clones(stage, CLONES, "2G") as monitors:
                unreported.update(pss=statistics.mean(map(proportional_mib, monitors)),
                                  available=(before - available_mib()) / CLONES)
        return unreported.pop(figure)

    return {"clone": partial(measure, "pss"), "fall in available": partial(measure, "available"),
            "budget": lambda: BUDGET_MIB}


GROUP = Group(f"the memory of each of {CLONES} idle clones with its monitor", contenders,
              targets=(Target("clone", "budget", 1),), rounds=1, unit="MiB")
