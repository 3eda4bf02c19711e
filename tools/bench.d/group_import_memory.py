"""How the peak memory of an import grows with the image."""

from contest import Group, Measure, Stage, Target
from group_import import import_command


def contenders(stage: Stage) -> dict[str, Measure]:
    return {f"{scale}x": stage.peak_memory(*import_command(stage, scale)) for scale in (1, 10)}


GROUP = Group("peak memory of importing ten times the data", contenders,
              targets=(Target("10x", "1x", 1.5),), rounds=1, unit="MiB", starts_guests=False,
              programs=("/usr/bin/time",))
