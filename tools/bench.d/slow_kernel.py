"""Pairs of contenders, of which one runs while the rig's kernel sleeps as a real host's does."""

import json
from pathlib import Path

from contest import HELLO_CODE, HELLO_OUTPUT, Measure, Skipped, Stage

FAULTS = Path("/proc/kvm_faults")
# The first creation and the last teardown of a batch overlap nothing, so it must not be too short.
BATCH_JOBS = 50


def with_and_without(setting: str, milliseconds: int,
                     works: dict[str, Measure]) -> dict[str, Measure]:
    """Gives each of `works` under its own name, and as "NAME, slowed"."""
    if not FAULTS.exists():
        raise Skipped("only the rig's kernel can delay KVM")

    def slowed(measure: Measure) -> Measure:
        def measure_slowed() -> float:
            (FAULTS / setting).write_text(str(milliseconds))
            try:
                return measure()
            finally:
                (FAULTS / setting).write_text("0")

        return measure_slowed

    return {**works, **{f"{name}, slowed": slowed(work) for name, work in works.items()}}


def long_batch(stage: Stage) -> Measure:
    jobs = stage.folder / "long-batch.jsonl"
    jobs.write_text((json.dumps({"lang": "python", "code": HELLO_CODE}) + "\n") * BATCH_JOBS)
    return stage.timed(stage.mayfly, "batch", jobs, "-j1", expect=HELLO_OUTPUT)
