"""Whether a job costs more among many clones, or with much memory."""

import statistics

from contest import HELLO_OUTPUT, Group, Measure, Stage, Target
from idle_clones import idle_clones

FEW, MANY = 3, 30
JOBS = 5


def contenders(stage: Stage) -> dict[str, Measure]:
    def among(clones: int, memory: str) -> Measure:
        job = stage.timed(stage.mayfly, "run", "--memory", memory, stage.hello_script(),
                          expect=HELLO_OUTPUT)

        def measure() -> float:
            with idle_clones(stage, clones, memory):
                return statistics.median(job() for _ in range(JOBS))

        return measure

    return {f"{FEW} at 256M": among(FEW, "256M"), f"{MANY} at 8G": among(MANY, "8G")}


GROUP = Group("a one-line Python script, among idle clones of its own size", contenders,
              targets=(Target(f"{MANY} at 8G", f"{FEW} at 256M", 1.1),), rounds=3)
