"""What a job with many cases costs beyond its parts."""

import json
from collections.abc import Mapping

from contest import HELLO_OUTPUT, Group, Measure, Stage, Target

GCC_IMAGE = "bench/gcc"
CASES = 100
CALLS = 20
SOURCE = '#include <cstdio>\nint main() { int n; scanf("%d", &n); printf("%d", 2 * n); }'


def contenders(stage: Stage) -> dict[str, Measure]:
    def judged(name: str, job: Mapping[str, object], expect: bytes) -> Measure:
        path = stage.folder / f"{name}.json"
        path.write_text(json.dumps(job))
        return stage.timed(stage.mayfly, "batch", path, "-j", "1", expect=expect)

    stage.add_image("cpp", GCC_IMAGE)
    program = {"lang": "cpp", "image": "cpp", "code": SOURCE, "compile_timeout": 600}
    cases = [{"stdin": str(n), "expected_stdout": str(2 * n)} for n in range(CASES)]
    calls = [{"args": [n], "expected": 2 * n} for n in range(CALLS)]
    function = {"lang": "python", "code": "def f(n): return 2 * n", "function": "f", "cases": calls}
    compile_and_run = judged("alone", {**program, "stdin": "4"}, b'"stdout": "8"')
    true = stage.timed(stage.mayfly, "run", "--", "true", expect=b"")
    python = stage.timed(stage.mayfly, "run", stage.hello_script(), expect=HELLO_OUTPUT)
    return {
        "cases": judged("cases", {**program, "cases": cases}, b'"passed": %d' % CASES),
        "compile and true": lambda: compile_and_run() + (CASES - 1) * true(),
        "function": judged("function", function, b'"passed": %d' % CALLS),
        "python": lambda: CALLS * python(),
    }


GROUP = Group(f"{CASES} cases of C++, and {CALLS} calls of a Python function", contenders,
              targets=(Target("cases", "compile and true", 1.3), Target("function", "python", 1)),
              rounds=2, files=(GCC_IMAGE,))
