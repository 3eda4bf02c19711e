"""How large one tenant's abuse makes the daemon."""

import time

from contest import Group, Measure, Stage, Target
from neighbour import Neighbours

BUDGET_MIB = 200.0
ABUSE_SECONDS = 15


def contenders(stage: Stage) -> dict[str, Measure]:
    neighbours = Neighbours(stage)

    def peak() -> float:
        with neighbours.abused():
            time.sleep(ABUSE_SECONDS)
        return neighbours.daemon.peak_mib()

    return {"daemon": peak, "budget": lambda: BUDGET_MIB}


GROUP = Group("the service's peak memory under one tenant's abuse", contenders,
              targets=(Target("daemon", "budget", 1),), rounds=1, unit="MiB", starts_guests=False,
              outside_rig=True)
