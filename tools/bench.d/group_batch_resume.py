"""How the time to read and resume a batch grows with its lines. No sandbox starts."""

import hashlib
import json
from pathlib import Path

from contest import HELLO_CODE, Group, Measure, Stage, Target

LINES = 100_000


def resume_command(stage: Stage, scale: int) -> list[str | Path]:
    """Every job already has its result."""
    lines = LINES * scale
    jobs, results = (stage.folder / f"{name}-{scale}.jsonl" for name in ("jobs", "results"))
    if not jobs.exists():
        digest = hashlib.blake2b(digest_size=32)
        with jobs.open("w") as job_file, results.open("w") as result_file:
            for line in range(1, lines + 1):
                text = f'{{"id": "job-{line}", "lang": "python", "code": "{HELLO_CODE}"}}'
                digest.update(f"{line} {len(text)}\n{text}".encode())
                job_file.write(text + "\n")
                result_file.write(f'{{"line": {line}, "id": "job-{line}", "verdict": "ok"}}\n')
        Path(f"{results}.resume").write_text(json.dumps({
            "version": 1, "jobs": lines, "last_line": lines, "complete": True,
            "blake2b": digest.hexdigest()}))
    return [stage.mayfly, "batch", jobs, "-o", results, "--resume", "--isolation", "container"]


def contenders(stage: Stage) -> dict[str, Measure]:
    return {f"{scale}x": stage.timed(*resume_command(stage, scale), expect=b"")
            for scale in (1, 10)}


GROUP = Group("resuming 100,000 lines, and a million", contenders,
              targets=(Target("10x", "1x", 11),), rounds=1, starts_guests=False,
              programs=("bwrap",))
