"""Resuming a paused sandbox, against a fresh one."""

import time

from contest import Group, Measure, Stage, Target

HOLD = "import os; held = [os.urandom(1 << 20) * 100]"


def contenders(stage: Stage) -> dict[str, Measure]:
    sandbox = stage.output("create", "--memory", "2G")
    stage.endings.callback(stage.output, "rm", sandbox)
    stage.output("exec", sandbox, "--keep", "-c", HOLD)

    def resume() -> float:
        stage.output("pause", sandbox)
        start = time.perf_counter()
        stage.output("resume", sandbox)
        seconds = time.perf_counter() - start
        stage.output("exec", sandbox, "--keep", "-c", "assert len(held[0]) == 100 << 20")
        return seconds

    return {"warm run": stage.timed(stage.mayfly, "run", "--", "true", expect=b""),
            "resume": resume}


GROUP = Group("a sandbox of 2G that uses 100M", contenders,
              targets=(Target("resume", "warm run", 3),), rounds=10)
