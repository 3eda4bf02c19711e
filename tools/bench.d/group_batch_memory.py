"""The peak memory of resuming a million lines."""

from contest import Group, Measure, Stage, Target
from group_batch_resume import resume_command

BUDGET_MIB = 100.0


def contenders(stage: Stage) -> dict[str, Measure]:
    return {"resume": stage.peak_memory(*resume_command(stage, 10)), "budget": lambda: BUDGET_MIB}


GROUP = Group("peak memory of resuming a million lines", contenders,
              targets=(Target("resume", "budget", 1),), rounds=1, unit="MiB", starts_guests=False,
              programs=("/usr/bin/time", "bwrap"))
