"""Python scripts that do more than print a line."""

from contest import HELLO_CODE, HELLO_OUTPUT, Group, Measure, Stage, Target

# Each has its code and its target. The warm runner holds none of the "other imports".
SCRIPTS = {
    "common imports": ("import json, re, collections, typing, itertools, math", 0.6),
    "other imports": ("import fractions, logging, pprint, queue, statistics", 0.9),
    "computing": ("total = sum(n * n % 7 for n in range(1_000_000))", 1.0),
    "allocating": ("data = b'x' * (64 << 20)", 2.0),
}


def contenders(stage: Stage) -> dict[str, Measure]:
    measures = {}
    for number, (name, (code, _)) in enumerate(SCRIPTS.items()):
        script = stage.folder / f"script{number}.py"
        script.write_text(f"{code}\n{HELLO_CODE}\n")
        measures[name] = stage.timed(stage.mayfly, "run", script, expect=HELLO_OUTPUT)
        measures[f"{name}, plain"] = stage.timed("/usr/bin/python3", script, expect=HELLO_OUTPUT)
    return measures


GROUP = Group("Python scripts that import, compute or allocate", contenders, rounds=10,
              targets=tuple(Target(name, f"{name}, plain", target)
                            for name, (_, target) in SCRIPTS.items()))
