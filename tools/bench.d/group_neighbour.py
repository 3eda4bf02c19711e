"""What one tenant's abuse costs another."""

from contest import Group, Measure, Stage, Target
from neighbour import Neighbours


def contenders(stage: Stage) -> dict[str, Measure]:
    neighbours = Neighbours(stage)

    def beside_abuse() -> float:
        with neighbours.abused():
            return neighbours.slowest_in_a_hundred()

    return {"alone": neighbours.slowest_in_a_hundred, "beside abuse": beside_abuse}


GROUP = Group("a tenant's latency at the 99th percentile", contenders,
              targets=(Target("beside abuse", "alone", 3),), rounds=3, starts_guests=False,
              outside_rig=True)
