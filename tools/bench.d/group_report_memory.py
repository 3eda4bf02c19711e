"""The peak memory of a report on a million results, each with a group of its own."""

from contest import Group, Measure, Stage, Target

BUDGET_MIB = 200.0
RESULTS = 1_000_000


def result(line: int) -> str:
    """One in four fails, with an exception of its own and more output than an example keeps."""
    stderr, verdict = "", "ok"
    if line % 4 == 0:
        verdict = "failed"
        stderr = "noise\\n" * (500 if line < 10_000 else 0)
        stderr += f'  File \\"main.py\\", line 1\\nNumber{line}Error: no\\n'
    return (f'{{"line": {line}, "id": "job-{line}", "verdict": "{verdict}", "stderr": "{stderr}", '
            f'"wall_ms": {line % 997}.5, "peak_memory_bytes": {line * 512}, '
            f'"meta": {{"task_id": "task/{line}"}}}}\n')


def contenders(stage: Stage) -> dict[str, Measure]:
    results = stage.folder / "report-results.jsonl"
    with results.open("w") as file:
        file.writelines(map(result, range(1, RESULTS + 1)))
    page = stage.folder / "report.html"
    return {"report": stage.peak_memory(stage.mayfly, "report", results, "--json", "--html", page),
            "budget": lambda: BUDGET_MIB}


GROUP = Group("peak memory of a report on a million results", contenders,
              targets=(Target("report", "budget", 1),), rounds=1, unit="MiB", starts_guests=False,
              outside_rig=True, programs=("/usr/bin/time",))
