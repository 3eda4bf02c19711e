"""A batch of short jobs, each in a new VM, against as many plain processes."""

import json
import os

from contest import HELLO_CODE, HELLO_OUTPUT, Group, Measure, Stage, Target

JOBS = 30
SLOTS = str(len(os.sched_getaffinity(0)))


def contenders(stage: Stage) -> dict[str, Measure]:
    scripts = stage.folder / "batch-scripts"
    scripts.write_text(f"{stage.hello_script()}\0" * JOBS)
    jobs = stage.folder / "batch.jsonl"
    jobs.write_text((json.dumps({"lang": "python", "code": HELLO_CODE}) + "\n") * JOBS)
    return {
        "no sandbox": stage.timed("xargs", "-0", "-n1", "-P", SLOTS, "/usr/bin/python3",
                                  stdin=scripts, expect=HELLO_OUTPUT),
        "batch": stage.timed(stage.mayfly, "batch", jobs, "-j", SLOTS, expect=HELLO_OUTPUT),
    }


GROUP = Group(f"{JOBS} one-line Python jobs", contenders,
              targets=(Target("batch", "no sandbox", 0.6),), rounds=5,
              programs=("xargs",))
