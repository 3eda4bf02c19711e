"""The warm runner's imports and its exit, against the same Python with no runner.

MAYFLY_TEST_PYTHON names another interpreter to try.
"""
import os
import subprocess
from textwrap import dedent

import pytest

from support.runner_scripts import SHORTCUT_SCRIPTS
from support.runner import run_warm_python

PYTHON = os.environ.get("MAYFLY_TEST_PYTHON", "/usr/bin/python3")
ENVIRONMENT = {"LANG": "C.UTF-8", "PYTHONDONTWRITEBYTECODE": "1"}

# What each import adds, and whether it ran any code from a file.
EACH_MODULE = """
    import os, sys
    for name in {}:
        if os.fork() == 0:
            before, opened = set(sys.modules), []
            sys.addaudithook(lambda event, _: event == "exec" and opened.append(event))
            __import__(name)
            for each, module in list(sys.modules.items()):
                print(name, each, each in before or sorted(vars(module)))
            print(name, bool(opened), file=sys.stderr, flush=True)
            sys.stdout.flush()
            os._exit(0)
        os.wait()
"""


def run_both_ways(tmp_path, source):
    script = tmp_path / "x.py"
    script.write_text(dedent(source))
    return (run_warm_python(PYTHON, script, ENVIRONMENT),
            subprocess.run([PYTHON, script.name], cwd=tmp_path, env=ENVIRONMENT, text=True,
                           stdin=subprocess.DEVNULL, capture_output=True))


@pytest.mark.parametrize("name", SHORTCUT_SCRIPTS)
def test_a_script_cannot_tell_the_runner_from_a_fresh_interpreter(tmp_path, name):
    source, text = SHORTCUT_SCRIPTS[name]
    warm, fresh = run_both_ways(tmp_path, source)
    assert warm.stdout.splitlines() == fresh.stdout.splitlines()
    assert (warm.stderr, warm.returncode) == (fresh.stderr, fresh.returncode)
    assert text in warm.stdout + warm.stderr


def test_each_module_is_handed_over_with_just_what_its_import_brings(tmp_path):
    names = """__future__ argparse ast base64 bisect collections collections.abc contextlib copy
        csv dataclasses datetime enum functools heapq inspect json json.scanner numbers operator
        pathlib random re string struct textwrap traceback typing""".split()
    warm, fresh = run_both_ways(tmp_path, EACH_MODULE.format(names))
    assert warm.stdout.splitlines() == fresh.stdout.splitlines()
    assert warm.stderr.splitlines() == [f"{name} False" for name in names]
    assert fresh.stderr.splitlines() == [f"{name} True" for name in names]


def test_children_that_import_random_get_numbers_of_their_own(tmp_path):
    warm, _ = run_both_ways(tmp_path, """
        import os
        for _ in range(3):
            if os.fork() == 0:
                import random
                os._exit(print(random.random(), flush=True) or 0)
            os.wait()
        """)
    assert len(set(warm.stdout.split())) == 3


def test_an_exception_that_interrupts_a_hand_over_is_not_lost(tmp_path):
    # It stands for one from a signal's handler, which cannot be timed as well.
    warm, _ = run_both_ways(tmp_path, """
        import sys
        class Folder(str):
            __hash__ = str.__hash__
            def __eq__(self, other):
                del Folder.__eq__
                raise TimeoutError("time is up")
        sys.path.insert(0, Folder("."))
        import json
        """)
    assert warm.stderr.endswith("TimeoutError: time is up\n")
