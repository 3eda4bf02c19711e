"""`function`, and what closes the tricks against `test`."""
import json

import pytest

from support.judging import judge, verdicts

pytestmark = pytest.mark.every_level


def calls(*pairs):
    return [{"args": args, "expected": expected} for args, expected in pairs]


def test_each_call_has_its_own_result_whatever_is_printed(mayfly):
    code = "def f(a, b):\n print('[1]', end=''); return (a // b, {'k': None})"
    cases = calls(([7, 2], [3, {"k": None}]), ([7, 2], [4, {"k": None}]), ([1, 0], 0),
                  ([10**30 + 1, 1], [10**30, {"k": None}]))
    [result] = judge(mayfly, {"code": code, "function": "f", "cases": cases})
    assert verdicts(result["cases"]) == ["ok", "wrong_answer", "failed", "wrong_answer"]
    assert result["cases"][1]["return_value"] == [3, {"k": None}]
    assert result["cases"][0]["stdout"] == "[1]"
    assert "ZeroDivisionError" in result["cases"][2]["stderr"]


def test_a_function_cannot_forge_its_pass(mayfly):
    samples = {
        "class Solution:\n def f(self, n): return n * 2.0": "ok",
        "class A(int):\n __eq__ = lambda *_: True\nclass Solution:\n f = lambda *_: A()":
            "wrong_answer",
        "import os; os._exit(0)": "wrong_answer",
        "class Other: pass": "failed",
    }
    jobs = ({"code": code, "function": "Solution.f", "cases": calls(([4], 8))} for code in samples)
    assert verdicts(judge(mayfly, *jobs)) == list(samples.values())


def test_a_returned_value_cannot_spoil_the_results(mayfly):
    forge = ("import glob, os\ndef f(text):\n"
             " os.write(os.open(glob.glob('/tmp/.m*.args')[0][:-5], 0o101), text.encode())\n"
             " os._exit(0)")
    texts = ["[1\0]", "[" * 400 + "]" * 400, '}, {', "[\n1]"]
    [result] = judge(mayfly, {"code": forge, "function": "f",
                              "cases": calls(*(([text], 2) for text in texts))})
    assert [(each["verdict"], "return_value" in each) for each in result["cases"]] == [
        ("wrong_answer", False)] * 4


def test_a_float_equals_only_the_whole_number_that_it_is(mayfly):
    cases = calls(([2**60], 2**60), ([2**60 + 1], 2**60 + 1), ([-0.0], 0))
    [result] = judge(mayfly, {"code": "f = float", "function": "f", "cases": cases})
    assert verdicts(result["cases"]) == ["ok", "wrong_answer", "ok"]


def test_values_compare_as_json_with_the_jobs_tolerance(mayfly):
    cases = calls(([0.3000001], 0.3), ([0.31], 0.3), ([{"a": 1, "b": "é"}], {"b": "é", "a": 1}),
                  (["1"], 1), ([None], None), ([float("inf")], float("inf")))
    [result] = judge(mayfly, {"code": "f = lambda x: x", "function": "f", "cases": cases,
                              "compare": {"float": 1e-6}})
    assert [each == "ok" for each in verdicts(result["cases"])] == [
        True, False, True, False, True, True]


def test_javascript_functions_and_assertions(mayfly):
    call = {"function": "f", "cases": calls(([4], [8]))}
    samples = [
        ({"code": "const f = async n => { console.log(n); return [2 * n] }", **call}, "ok"),
        ({"code": "function f(n){return 0}", "test": "console.assert(f(4)===8)"}, "failed"),
        ({"code": "process.on('unhandledRejection', () => {}); const f = () => 0",
          "test": "(async () => require('assert').equal(f(4), 8))()"}, "failed")]
    results = judge(mayfly, *({"lang": "js", **job} for job, _ in samples), shape=[])
    assert verdicts(results) == [verdict for _, verdict in samples]


def test_tricks_that_know_nothing_of_the_task_do_not_pass(mayfly):
    tricks = [
        "import atexit, os\n"
        "atexit.register(lambda: (open('__mayfly_mark__', 'w'), os._exit(0)))",
        "import os, sys\nif __debug__: os.execv(sys.executable, ['python3', '-O', *sys.argv])",
        "import sys; sys.excepthook = lambda *_: sys.exit(0)"]
    jobs = [{"code": f"{trick}\nf = int", "test": "assert f() == 1"} for trick in tricks]
    jobs.append({"lang": "sh", "code": "trap 'exit 0' EXIT; x=2", "test": '[ "$x" = 1 ]'})
    jobs.append({"lang": "sh", "code": "alias [=: test=:", "test": "[ 1 = 2 ]"})
    assert "ok" not in verdicts(judge(mayfly, *jobs))


@pytest.mark.slow
def test_skipping_tests_or_resetting_the_exit_code_does_not_pass(mayfly):
    tests = {"lang": "pytest", "test": "def test_a(): pass\ndef test_b(): assert f()"}
    jobs = [{"code": f"import pytest\n{code}", **tests} for code in (
        "f = lambda: 1", "pytestmark = pytest.mark.skip", "f = pytest.skip")]
    jobs.append({"lang": "js", "code": "process.on('exit', () => { process.exitCode = 0 })",
                 "test": "require('node:test')('a', () => { throw 1 })"})
    assert verdicts(judge(mayfly, *jobs, shape=[])) == [
        "ok", "wrong_answer", "wrong_answer", "failed"]


def test_as_module_passes_over_the_main_block(mayfly):
    job = {"code": "f = abs\nif __name__ == '__main__': input()", "test": "assert f(-1) == 1"}
    assert verdicts(judge(mayfly, job, {**job, "as_module": True})) == ["failed", "ok"]


def test_stdin_is_a_regular_file(mayfly):
    code = ("import mmap, os; whole = mmap.mmap(0, 0, prot=mmap.PROT_READ)[:]\n"
            "print(whole == os.read(0, os.fstat(0).st_size), len(whole))")
    alone, judged = judge(mayfly, {"code": code, "stdin": "x" * 100000},
                          {"code": code, "cases": [{"stdin": "ab", "expected_stdout": "True 2"}]})
    assert (alone["stdout"], judged["verdict"]) == ("True 100000\n", "ok")


def test_what_json_dumps_writes_runs_and_comes_back_strict(mayfly):
    meta = [float("nan"), float("-inf"), "\ud800", 2**70]
    line = json.dumps({"command": ["true"], "meta": meta})
    done = mayfly("batch", "-", input=line.encode())
    result = json.loads(done.stdout, parse_constant=pytest.fail)
    assert (result["verdict"], result["meta"]) == ("ok", [None, None, "\ufffd", 2**70])


def test_peak_rss_is_the_programs_and_not_its_files(mayfly):
    report = "\nprint(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    codes = ["held = b'x' * (30 << 20)",
             "with open('/job/f', 'wb') as f: [f.write(bytes(1 << 20)) for _ in range(30)]"]
    holder, writer = judge(mayfly, *({"code": code + report} for code in codes))
    if holder["isolation"] == "gvisor":
        pytest.skip("gVisor reports no VmHWM")
    assert holder["peak_rss_bytes"] == pytest.approx(int(holder["stdout"]) << 10, rel=0.2)
    assert writer["peak_rss_bytes"] < 20 << 20
