"""Many VMs in a row, on a host that sleeps while it takes each apart."""

import json

from contest import HELLO_CODE, HELLO_OUTPUT, Group, Measure, Stage, Target
from slow_kernel import BATCH_JOBS, long_batch, with_and_without

CASES = 50
SLEEP_MS = 50


def contenders(stage: Stage) -> dict[str, Measure]:
    job = stage.folder / "cases.json"
    job.write_text(json.dumps({"lang": "python", "code": HELLO_CODE,
                               "cases": [{"expected_stdout": HELLO_OUTPUT.decode()}] * CASES}))
    cases = stage.timed(stage.mayfly, "run", "--json", "--job", job, expect=HELLO_OUTPUT)
    return with_and_without("teardown_ms", SLEEP_MS, {"batch": long_batch(stage), "cases": cases})


GROUP = Group(f"{BATCH_JOBS} jobs or {CASES} cases, with {SLEEP_MS} ms of sleep in each teardown",
              contenders, rounds=1,
              targets=(Target("batch, slowed", "batch", 1.1),
                       Target("cases, slowed", "cases", 1.1)))
