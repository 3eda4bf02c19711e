"""A script behaves under the warm runner as it does under `python3 script.py`."""
import io
import zipfile
from textwrap import dedent

import pytest

from support.runner_scripts import SHORTCUT_SCRIPTS

IS_WARM = "'mayfly-runner' in open('/proc/self/maps').read()"

NOISY = """
    class Noisy:
        def __init__(self, name): self.name = name
        def __del__(self): print("freed", self.name)
"""

# Each has a script, the exit code that it must give, and text that it must print on either stream.
SCRIPTS = {
    "what_a_script_sees": ("""
        import os, sys
        print(list(globals()), __name__, __file__, __spec__, __package__, __cached__, __doc__)
        print(type(__loader__), vars(__loader__), type(__builtins__))
        print(sys.argv, sys.orig_argv, sys.path, sys.executable, sys.flags, sorted(sys.modules))
        print(os.getcwd(), os.environ, sys._getframe().f_back, sys.path_importer_cache[__file__])
        for stream in sys.stdin, sys.stdout, sys.stderr:
            print(stream, stream.errors, stream.line_buffering, stream.seekable())
        for name in "cmdline", "environ", "comm", "limits", "oom_score_adj":
            print(open(f"/proc/self/{name}", "rb").read())
        print(os.readlink("/proc/self/exe"), os.listdir("/proc/self/fd"), os.umask(0))
        print([line for line in open("/proc/self/status") if line.startswith(
            ("Uid", "Gid", "Groups", "SigBlk", "SigIgn", "SigCgt", "CapEff", "Threads"))])
        def depth(n):
            try: return depth(n + 1)
            except RecursionError: return n
        print(depth(0), os.getsid(0) == os.getpid(), input(), repr(sys.stdin.read()))
        """, 0, "['x.py', 'one', '', 'é \\udcff']"),
    "a_traceback": ("""
        def inner(): raise KeyError("first")
        print("before")
        try: inner()
        except KeyError as error: raise ValueError("second") from error
        """, 1, 'File "/job/x.py", line 2, in inner'),
    "a_syntax_error": ("print(1)\ndef (:\n", 1, "SyntaxError"),
    "an_exit_code": ("import sys; print('out'); sys.exit(259)", 3, "out"),
    "a_negative_exit_code": ("raise SystemExit(-1)", 255, ""),
    "an_exit_message": ("import sys; sys.exit('gave up')", 1, "gave up"),
    "an_interrupt": ("import os; os.kill(os.getpid(), 2); input()", 130, "KeyboardInterrupt"),
    "input_at_its_end": ("print(input('? ')); input(); input()", 1, "EOFError"),
    "atexit_and_threads": ("""
        import atexit, sys, threading, traceback
        def late():
            threading.main_thread().join()
            print("thread")
        threading.Thread(target=late).start()
        threading.Thread(target=threading.Event().wait, daemon=True).start()
        atexit.register(lambda: print("atexit", len(traceback.extract_stack()), __file__))
        atexit.register(int, "not a number")
        sys.exit(4)
        """, 4, "thread\natexit 1 /job/x.py\n"),
    "finalizers": (NOISY + """
    plain, ring = Noisy("plain"), Noisy("ring")
    ring.next = ring
    """, 0, "freed ring"),
    "finalizers_after_an_exception": (NOISY + "\n    kept = Noisy('kept'); 1 / 0", 1, "freed kept"),
    "finalizers_after_a_hook_that_exits": (NOISY + """
    import os, sys
    os.kept, sys.excepthook = Noisy("kept"), lambda *_: sys.exit(5)
    1 / 0
    """, 5, "freed kept"),
    "finalizers_that_the_script_froze": (
        NOISY + "\n    import gc, os; os.kept = Noisy('kept'); gc.freeze()", 0, "freed kept"),
    "an_unflushed_file": ("file = open('/dev/stdout', 'w'); file.write('late')", 0, "late"),
    "a_suspended_generator": ("""
        def steps():
            try: yield
            finally: print("closed")
        running = steps()
        next(running)
        """, 0, "closed"),
    "a_weak_reference": ("""
        import os, sys, weakref
        class Thing: pass
        sys.reference = weakref.ref(thing := Thing(), lambda _, write=os.write: write(1, b"gone"))
        sys.last_value = thing
        del thing
        """, 0, "gone"),
    "a_tracer": ("import sys; sys.settrace(lambda *event: print(event[0].f_code.co_name))", 0, ""),
    "output_that_cannot_be_flushed": ("import os; print('lost'); os.close(1)", 120, "OSError"),
    "output_of_c": ("import ctypes; ctypes.CDLL(None).printf(b'from C')", 0, "from C"),
    "multiprocessing": ("""
        import multiprocessing
        def work(queue): queue.put(__name__)
        if __name__ == "__main__":
            for method in "fork", "spawn":
                context = multiprocessing.get_context(method)
                queue = context.SimpleQueue()
                child = context.Process(target=work, args=(queue,))
                child.start()
                print(queue.get(), child.join(), child.exitcode)
        """, 0, "__main__ None 0\n__mp_main__ None 0\n"),
    "unittest": ("""
        import time, unittest
        time.perf_counter = lambda: 0
        class Case(unittest.TestCase):
            def test_good(self): pass
            def test_bad(self): self.assertEqual(1, 2)
        unittest.main(argv=["x.py"])
        """, 1, "FAILED (failures=1)"),
}


def run_both_ways(mayfly, options=(), arguments=(), **keywords):
    """Runs x.py, checks that the two ways agree, and returns the exit code and all the output."""
    warm = mayfly.run(options, "x.py", arguments, **keywords)
    fresh = mayfly.run(options, "--in", "x.py", "--", "python3", "x.py", arguments, **keywords)
    assert warm.stderr.decode() == fresh.stderr.decode()
    assert warm.stdout.decode() == fresh.stdout.decode()
    assert warm.returncode == fresh.returncode
    return warm.returncode, (warm.stdout + warm.stderr).decode()


def test_a_script_gets_the_runner_and_a_command_does_not(mayfly, tmp_path):
    (tmp_path / "x.py").write_text(f"print({IS_WARM})")
    assert mayfly.output("x.py") == "True\n"
    assert mayfly.output("-e", "ORDINARY=1", "x.py") == "True\n"
    assert mayfly.output("--in", "x.py", "--", "python3", "x.py") == "False\n"


@pytest.mark.parametrize("name", SCRIPTS)
def test_the_runner_matches_a_fresh_interpreter(mayfly, tmp_path, name):
    source, code, text = SCRIPTS[name]
    (tmp_path / "x.py").write_text(dedent(source))
    status, output = run_both_ways(mayfly, ["-e", "ADDED=a=é"], ["one", "", b"\xc3\xa9 \xff"],
                                   input=b"first\nsecond")
    assert status == code and text in output, output


def test_a_local_file_shadows_the_same_modules(mayfly, tmp_path):
    names = ["random", "os", "gc", "atexit"]
    for name in names:
        (tmp_path / f"{name}.py").write_text(f"print('local {name}')")
    (tmp_path / "x.py").write_text(f"import {', '.join(names)}")
    options = [["--in", f"{name}.py"] for name in names]
    assert run_both_ways(mayfly, options) == (0, "local random\n")


@pytest.mark.parametrize("options, expression, value", [
    (["-e", "PYTHONHASHSEED=0"], "sys.flags.hash_randomization", "0"),
    (["-e", "PYTHONPATH=/extra"], "sys.path[1]", "/extra"),
    (["-e", "TZ=XYZ-3"], "time.tzname[0]", "XYZ"),
    (["-e", "LC_ALL=C"], "sys.flags.utf8_mode", "1"),
    (["--in", "x.py:/usr/lib/python3.11/usercustomize.py"], "__name__", "usercustomize\n__main__"),
])
def test_what_python_reads_as_it_starts_takes_effect(mayfly, tmp_path, options, expression, value):
    (tmp_path / "x.py").write_text(f"import sys, time; print({expression})")
    assert mayfly.output(options, "x.py") == f"{value}\n"


def test_a_zip_application_runs(mayfly, tmp_path):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("__main__.py", "print(__file__)")
    (tmp_path / "x.py").write_bytes(b"#!/usr/bin/python3\n" + packed.getvalue())
    assert run_both_ways(mayfly) == (0, "/job/x.py/__main__.py\n")


# tests/host/test_python_shortcuts.py has all of these scripts.
@pytest.mark.parametrize("name", ["the_usual_imports", "a_file_in_place_of_what_a_module_needs"])
def test_modules_that_were_imported_ahead_match_fresh_ones(mayfly, tmp_path, name):
    source, text = SHORTCUT_SCRIPTS[name]
    (tmp_path / "x.py").write_text(dedent(source))
    assert text in run_both_ways(mayfly)[1]


def test_a_common_module_is_handed_over_with_a_seed_of_its_own(mayfly, tmp_path):
    (tmp_path / "x.py").write_text(dedent("""
        import sys
        events = set()
        sys.addaudithook(lambda event, _: events.add(event))
        import json, random
        print("exec" in events, random.random())
        """))
    first, second = (mayfly.output("x.py").split() for _ in range(2))
    assert first[0] == second[0] == "False" and first[1] != second[1]


@pytest.mark.parametrize("imports", ["sys", "dataclasses, datetime, json, pathlib, typing"])
def test_modules_that_a_script_leaves_alone_do_not_count_as_its_memory(mayfly, tmp_path, imports):
    (tmp_path / "x.py").write_text(f"import {imports}")
    warm = mayfly.result("x.py").expect("ok")
    fresh = mayfly.result("--in", "x.py", "--", "python3", "x.py").expect("ok")
    assert warm["peak_rss_bytes"] == pytest.approx(fresh["peak_rss_bytes"], rel=0.2)


def test_modules_that_were_imported_ahead_are_not_charged_to_the_job(mayfly, tmp_path):
    (tmp_path / "x.py").write_text(dedent("""
        def figure(path, name): return int(open(path).read().partition(name)[2].split()[0])
        group = open("/proc/self/cgroup").read().strip().partition("::")[2]
        print(figure("/proc/self/status", "RssAnon:") * 1024
              - figure(f"/sys/fs/cgroup{group}/memory.stat", "anon "))
        """))
    assert int(mayfly.output("x.py")) > 2 << 20
