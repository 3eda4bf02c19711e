"""Bytes in through stdin and back through stdout."""

import os

from contest import Group, Measure, Stage, Target
from other_sandboxes import runsc

MIB = 64


def contenders(stage: Stage) -> dict[str, Measure]:
    data, path = os.urandom(MIB << 20), stage.folder / "stream"
    path.write_bytes(data)
    commands = {"mayfly": [str(stage.mayfly), "run", "--"], "runsc": runsc(stage)}
    return {name: stage.timed(*command, "cat", stdin=path, expect=data)
            for name, command in commands.items()}


GROUP = Group(f"{MIB} MiB through cat", contenders, targets=(Target("mayfly", "runsc", 1),),
              rounds=3,
              programs=("runsc", "cat"))
