"""`checker`, `interactor` and `cases_from`."""
import pytest

from support.judging import cases, judge, verdicts
from support.shapes import SMALL

pytestmark = pytest.mark.every_level

# Any divisor will do.
TESTLIB = """import sys
given, output, answer = (open(path).read() for path in sys.argv[1:])
if int(given) % int(output):
    sys.exit(f'{output.strip()} does not divide it')"""
ICPC = """import sys
if int(open(sys.argv[1]).read()) % int(input()) == 0:
    sys.exit(42)
print('no divisor', file=open(sys.argv[3] + 'judgemessage.txt', 'w'), flush=True)
sys.exit(43)"""
HOST = """import sys
secret = int(open(sys.argv[1]).read())
for _ in range(5):
    guess = int(sys.stdin.readline() or sys.exit(1))
    print('<=>'[(secret >= guess) + (secret > guess)], flush=True)
    if guess == secret:
        sys.exit(0)
sys.exit('too many guesses')"""
GUESSER = """low, high = 0, 16
while (hint := input(f'{(low + high) // 2}\\n')) != '=':
    low, high = (low, (low + high) // 2) if hint == '<' else ((low + high) // 2, high)"""


def python(code, **keys):
    return {"lang": "python", "code": code, **keys}


@pytest.mark.parametrize("checker, words", [(python(TESTLIB), "3 does not divide it"),
                                            (python(ICPC, protocol="icpc"), "no divisor")],
                         ids=["testlib", "icpc"])
def test_a_checker_decides_and_says_why(mayfly, checker, words):
    [result] = judge(mayfly, {"code": "print(3)", "checker": checker,
                              "cases": cases(("12", "2"), ("8", "2"))})
    assert verdicts(result["cases"]) == ["ok", "wrong_answer"] and words in result["message"]


def test_a_checker_that_crashes_is_not_the_solutions_fault(mayfly):
    checkers = [python("1 / 0"), python("import os; os.abort()"), python("", protocol="icpc"),
                python("while True: pass", timeout=0.5), {"lang": "sh", "code": "if then"}]
    results = judge(mayfly, *({"code": "", "checker": each, "cases": cases(("", ""))}
                              for each in checkers))
    assert verdicts(results) == ["invalid"] * 5
    assert all("the checker failed" in result["message"] for result in results)
    assert "ZeroDivisionError" in results[0]["message"]


def test_upsetting_the_checker_does_not_wipe_out_a_wrong_answer(mayfly):
    [result] = judge(mayfly, {"code": "print({'8': 3}.get(input()))", "checker": python(TESTLIB),
                              "cases": cases(("8", ""), ("9", ""))})
    assert verdicts([result, *result["cases"]]) == ["wrong_answer", "wrong_answer", "invalid"]


def test_a_solution_cannot_reach_its_checker_or_the_answer(mayfly):
    checker = {"lang": "sh", "code": '! grep -q . "$2" # needle'}
    [result] = judge(mayfly, {"lang": "sh", "code": "grep -rls 'need[l]e' /job /tmp; true",
                              "checker": checker, "cases": cases(("", "needle"))})
    assert result["verdict"] == "ok"


def test_a_checker_is_compiled_once_for_a_batch(mayfly):
    checker = {"lang": "c", "compile_timeout": 300, "code": """#include <stdio.h>
               int main() { fputs(__TIME__, stderr); return 1; }"""}
    job = {"lang": "sh", "code": "sleep 1", "checker": checker, "cases": cases(("", ""))}
    first, second = judge(mayfly, job, job, shape=[])
    assert first["verdict"] == "wrong_answer" and first["message"] == second["message"]


def test_an_interactor_talks_to_the_solution(mayfly):
    samples = [(GUESSER, HOST, "ok"), ("while True: input('0\\n')", HOST, "wrong_answer"),
               (GUESSER, "1 / 0", "invalid"), ("input()", HOST, "timeout")]
    results = judge(mayfly, *({"code": code, "interactor": python(host),
                               "timeout": 1 if verdict == "timeout" else 60,
                               "cases": [{"stdin": "11"}]} for code, host, verdict in samples))
    assert verdicts(results) == [verdict for *_, verdict in samples]


@pytest.mark.slow
def test_a_checker_has_the_jobs_room_for_what_the_interactor_wrote(mayfly):
    job = {"lang": "sh", "code": "", "cases": [{}],
           "interactor": {"lang": "sh", "code": 'head -c 17000000 /dev/zero >"$2"'},
           "checker": {"lang": "sh", "code": '[ $(wc -c <"$2") = 17000000 ]'}}
    assert verdicts(judge(mayfly, job, {**job, "max_output": "32M"})) == ["invalid", "ok"]


def test_a_case_has_its_own_name_files_arguments_and_timeout(mayfly):
    [result] = judge(mayfly, {"lang": "sh", "code": 'cat a; sleep "$1"', "cases": [
        {"name": "first", "files": {"a": "x"}, "args": [0], "expected_stdout": "x"},
        {"args": ["1000"], "timeout": 0.5, "expected_stdout": ""}]})
    assert [(each["id"], each["verdict"], each["stdout"]) for each in result["cases"]] == [
        ("first", "ok", "x"), ("2", "timeout", "")]


def test_comparisons_of_letters_and_whole_numbers(mayfly):
    loose = {"float": 1e-6}
    samples = [("Yes", "YES", "lines", False), ("Yes", "YES", {"ignore_case": True}, True),
               ("100000001 .5", "100000000 0.5", loose, True),
               ("100000001 .5", "100000000 0.5", {**loose, "exact_integers": True}, False),
               ("100000000 .5", "100000000 0.5000001", {**loose, "exact_integers": True}, True)]
    results = judge(mayfly, *({"lang": "sh", "code": "cat", "compare": compare,
                               "cases": cases((output, expected))}
                              for output, expected, compare, _ in samples))
    assert [each == "ok" for each in verdicts(results)] == [sample[3] for sample in samples]


def test_cases_come_from_a_folder_beneath_the_root(mayfly, tmp_path):
    folder = tmp_path / "root" / "sum"
    folder.mkdir(parents=True)
    for name, text in {"2.in": "ab", "2.ans": "2\r\n", "10.in": "x" * 3000000,
                       "10.out": "3000000", "notes.txt": ""}.items():
        (folder / name).write_text(text)
    (tmp_path / "root" / "link").symlink_to("sum")
    for name in ("sum/group/1.in", "sum/group/1.ans", "upper/1.IN", "orphan/1.ans"):
        (folder.parent / name).parent.mkdir(exist_ok=True)
        (folder.parent / name).write_text("1")
    jobs = [{"lang": "sh", "code": "wc -c", "cases_from": name}
            for name in ("sum", "link", "../root/sum", str(folder), "missing", "upper", "orphan")]
    good, *refused = judge(mayfly, *jobs, shape=[SMALL, "--cases-root", folder.parent])
    assert (good["passed"], [each["id"] for each in good["cases"]]) == (3, ["2", "10", "group/1"])
    assert verdicts(refused) == ["invalid"] * 6
    assert "lower case" in refused[4]["message"] and "has no .in" in refused[5]["message"]
    assert "--cases-root" in judge(mayfly, jobs[0])[0]["message"]
