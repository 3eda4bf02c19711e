"""`test` and `cases`."""
import json

import pytest

from support.judging import cases, judge, verdicts

pytestmark = pytest.mark.every_level


def test_only_a_test_that_reaches_its_end_passes(mayfly):
    samples = {
        "def f(): return 1": "ok",
        "def f(): return 2": "failed",
        "import sys; sys.exit(0)": "wrong_answer",
        "import os\ndef f(): os._exit(0)": "wrong_answer",
        "import atexit, os; atexit.register(os._exit, 0); f = int": "wrong_answer",
        "swallowed = '''": "failed",
    }
    results = judge(mayfly, *({"code": code, "test": "assert f() == 1  # '''"} for code in samples))
    assert verdicts(results) == list(samples.values())
    assert (results[0]["stdout"], results[0]["stderr"]) == ("", "")
    assert "files_base64" not in results[0]


def test_a_shell_test_keeps_its_exit_code(mayfly):
    jobs = ({"lang": "sh", "code": code, "test": '[ "$x" = 1 ]'} for code in ("x=1", "x=2", "exit"))
    assert verdicts(judge(mayfly, *jobs)) == ["ok", "failed", "wrong_answer"]


def test_a_javascript_test_goes_on_in_its_callbacks(mayfly):
    samples = {"const f = () => 1; function process() {}": "ok", "const f = () => 2": "failed",
               "const f = () => process.exit(0)": "wrong_answer"}
    test = "setTimeout(() => require('assert').equal(f(), 1))"
    jobs = ({"lang": "js", "code": code, "test": test} for code in samples)
    assert verdicts(judge(mayfly, *jobs, shape=[])) == list(samples.values())


def test_a_compiled_language_is_sent_to_cases(mayfly):
    [result] = judge(mayfly, {"lang": "c", "code": "", "test": ""})
    assert result["verdict"] == "invalid" and "cases" in result["message"]


def test_each_case_starts_clean_and_has_its_own_verdict(mayfly):
    code = "open('mark', 'x'); n = int(input()); print(12 // n, '')"
    job = {"code": code, "cases": cases(("4", "3"), ("6", "7"), ("0", ""), ("2", "6\n"))}
    whole, hasty = judge(mayfly, job, {**job, "fail_fast": True})
    assert verdicts(whole["cases"]) == ["ok", "wrong_answer", "failed", "ok"]
    assert (whole["verdict"], whole["passed"]) == ("wrong_answer", 2)
    assert whole["message"].startswith("case 2") and whole["cases"][1]["stdout"] == "2 \n"
    assert verdicts(hasty["cases"]) == ["ok", "wrong_answer"]


def test_what_is_expected_never_enters_the_sandbox(mayfly):
    search = "env; cat; grep -rah 'sec[r]et' /job /tmp /proc/self/cmdline; true"
    [result] = judge(mayfly, {"lang": "sh", "code": search, "cases": cases(("given", "secret"))})
    assert result["verdict"] == "wrong_answer"
    assert "given" in result["cases"][0]["stdout"] and "secret" not in json.dumps(result)


def test_a_program_is_compiled_once_and_each_case_has_the_limits(mayfly):
    code = "int getchar(void), putchar(int); int main() { volatile int c = getchar(); " \
           "while (c == 'z'); putchar(c + 1); }"
    [result] = judge(mayfly, {"lang": "c", "code": code,
                              "cpu_time": 2, "cases": cases(("z", ""), ("a", "b"))}, shape=[])
    assert verdicts(result["cases"]) == ["cpu_limit", "ok"]
    assert result["compile"]["verdict"] == "ok" and "compile" not in result["cases"][1]
