"""Real programs as a batch, against a bare bubblewrap or runsc for each."""

import json
import shlex
from pathlib import Path

from contest import Group, Measure, Skipped, Stage, Target
from group_batch import SLOTS
from other_sandboxes import BUBBLEWRAP, runsc

DATA = Path(__file__).resolve().parents[3] / "shared/data/humaneval.jsonl"
# Solved and empty bodies alternate, so an odd step samples both.
STEP = 41


def contenders(stage: Stage) -> dict[str, Measure]:
    if not DATA.exists():
        raise Skipped("../shared/data/humaneval.jsonl is absent")
    lines = DATA.read_text().splitlines(keepends=True)[::STEP]
    jobs = [json.loads(line) for line in lines]
    (stage.folder / "humaneval.jsonl").write_text("".join(lines))
    (stage.folder / "humaneval.code").write_text("".join(job["code"] + "\0" for job in jobs))
    passes = sum(job["meta"]["expect"] == "ok" for job in jobs)

    def counting_passes(command: str) -> Measure:
        script = f"cd {shlex.quote(str(stage.folder))}; echo \"<$({command} | grep -c '\"ok\",')>\""
        return stage.timed("sh", "-c", script, expect=b"<%d>" % passes)

    def one_for_each(sandbox: str) -> Measure:
        each = shlex.quote(f"{sandbox} /usr/bin/python3 -c \"$0\" && echo '\"ok\",'")
        return counting_passes(f"xargs -0 -n1 -P {SLOTS} -a humaneval.code sh -c {each}")

    batch = f"{shlex.quote(str(stage.mayfly))} batch humaneval.jsonl -j {SLOTS}"
    return {"batch": counting_passes(batch), "bubblewrap": one_for_each(shlex.join(BUBBLEWRAP)),
            "runsc": one_for_each(shlex.join(runsc(stage)))}


GROUP = Group(f"every {STEP}st HumanEval job", contenders,
              targets=(Target("batch", "bubblewrap", 0.6), Target("batch", "runsc", 1)),
              rounds=2, programs=("xargs", "grep", "bwrap", "runsc"),
              files=(str(DATA),))
