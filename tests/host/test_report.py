"""What `mayfly report` makes of a batch's results."""
import base64
import gzip
import hashlib
import json
import os
from html.parser import HTMLParser
from math import comb

import pytest

from support.batches import jsonl, sh
from support.command import MIB, complaint

TRACEBACK = 'Traceback (most recent call last):\n  File "main.py", line 1, in <module>\n    f()\n'
HOSTILE = '</pre></title><script>alert(1)</script><img src="//x">&amp;\x1b[2J\u202e\x9b'


def result(verdict="ok", meta=None, **fields):
    return {"verdict": verdict, "meta": meta, **fields}


def samples(meta, count, passed):
    return [result("ok" if number < passed else "wrong_answer", meta) for number in range(count)]


@pytest.fixture
def report(mayfly):
    def run(results, *options):
        done = mayfly("report", "-", "--json", *options,
                      input=results if isinstance(results, bytes) else jsonl(results))
        assert done.returncode == 0, done.stderr
        found = json.loads(done.stdout)
        assert done.stderr.decode() == "".join(f"mayfly: {each}\n" for each in found["warnings"])
        return found
    return run


def kinds(found):
    return [(kind["verdict"], kind["exception"], kind["count"]) for kind in found["failures"]]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.style = [], "", ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data
        self.style = self.style or (data if self.lasttag == "style" else "")


def test_the_results_of_a_real_batch(mayfly, report):
    def job(task, code, **keys):
        return {"lang": "python", "code": code, "meta": {"task_id": task}, **keys}

    cases = [{"stdin": "1", "expected_stdout": "1"}, {"stdin": "0", "expected_stdout": "0"}]
    jobs = [job("a", "x = 1", test="assert x == 1"), job("a", "x = 2", test="assert x == 1"),
            job("b", "def ("), job("b", "print(1 // int(input()))", cases=cases, id="divides"),
            sh("kill -SEGV $$", meta={"task_id": "c"}), sh("missing", meta={"task_id": "c"}),
            {"no such key": 1}]
    batch = mayfly("batch", "-", "--isolation", "container", input=jsonl(jobs))
    found = report(batch.stdout, "-k", "1,2")
    assert found["verdicts"] == {"failed": 4, "ok": 1, "signaled": 1, "invalid": 1}
    assert found["pass_at"] == pytest.approx({"1": 1 / 6, "2": 1 / 3})
    by_name = {kind["exception"]: kind["examples"] for kind in found["failures"]}
    assert set(by_name) == {"AssertionError", "SyntaxError", "ZeroDivisionError", "SIGSEGV",
                            "command not found", None}
    example, = by_name["ZeroDivisionError"]
    assert (example["line"], example["id"], example["case"]) == (4, "divides", "2")
    assert len(found["slowest"]) == 6


def test_pass_at_k_is_the_unbiased_estimator(report):
    groups = [(100, 0), (100, 100), (150, 3), (2000, 17), (120, 95)]
    found = report([each for task, group in enumerate(groups) for each in samples(task, *group)])
    assert found["pass_at"] == pytest.approx({
        str(k): sum(1 - comb(n - c, k) / comb(n, k) for n, c in groups) / len(groups)
        for k in (1, 10, 100)}, abs=1e-14)
    assert (found["groups"], found["min_samples"], found["max_samples"]) == (5, 100, 2000)


def test_a_group_with_too_few_samples_makes_pass_at_k_unknown(report):
    results = samples("a", 10, 5) + samples("b", 4, 0)
    assert report(results)["pass_at"] == {"1": 0.25}
    found = report(results, "-k", "10, 1,10")
    assert found["pass_at"] == {"1": 0.25, "10": None}
    assert "1 group with fewer than 10 samples" in found["warnings"][0]


def test_a_fault_of_the_host_is_left_out_and_said(report):
    found = report(samples("a", 2, 1) + [result("error", "a"), result("cancelled", "b"),
                                         result("invalid")])
    assert (found["pass_at"], found["unjudged"], found["groups"]) == ({"1": 0.5}, 3, 1)
    assert "leaves out 3 results" in found["warnings"][0]
    assert "leaves out 1 group" in found["warnings"][1]


@pytest.mark.parametrize("verdict", ["crashed", "denied", "from_a_later_release"])
def test_a_doubtful_verdict_fails_and_is_said(report, verdict):
    found = report([result("ok", "a"), result(verdict, "a", new_field=[{}])])
    assert (found["pass_at"], found["verdicts"]) == ({"1": 0.5}, {"ok": 1, verdict: 1})
    assert verdict in found["warnings"][0]


@pytest.mark.parametrize("first, second, options, groups", [
    ('"é"', '"\\u00e9"', [], 1),
    ("7", "7.0", [], 1),
    ("7", "70", [], 2),
    ("7", '"7"', [], 2),
    ("null", "null", [], 2),
    (f"{2**70}", f"{2**70 + 1}", [], 2),
    (f'{{"a": [1, {2**64}]}}', f'{{"a": [1, {2**64 + 1}]}}', [], 2),
    ('{"a": 1, "b": [2, "x"]}', '{"b":[ 2,"x" ],"a":1}', [], 1),
    ('{"a": 1, "b": 2}', '{"a": 2, "b": 1}', [], 2),
    ('{"task_id": 0, "seed": 1}', '{"task_id": 0, "seed": 2}', [], 1),
    ('{"task_id": 0, "seed": 1}', '{"task_id": 0, "seed": 2}', ["--group-by", "meta"], 2),
    ('{"a": {"b": 1, "c": 1}}', '{"a": {"c": 2, "b": 1}}', ["--group-by", "meta.a.b"], 1),
    ('{"a": 1, "a.b": 1}', '{"a": 1, "a.b": 2}', ["--group-by", "meta.a.b"], 2),
])
def test_what_makes_a_group(report, first, second, options, groups):
    lines = "".join(f'{{"verdict": "ok", "meta": {meta}}}\n' for meta in (first, second))
    assert report(lines.encode(), *options)["groups"] == groups


def test_results_without_the_key(mayfly, report):
    results = [result("ok", {"task": 1}), result("failed", {"other": 1})]
    found = report(results, "--group-by", "meta.task")
    assert found["pass_at"] == {"1": 1}
    assert found["warnings"] == ["pass@k leaves out 1 result with no meta.task."]
    assert "no result has meta.tusk" in complaint(
        mayfly("report", "-", "--group-by", "meta.tusk", input=jsonl(results)))


@pytest.mark.parametrize("stderr, name", [
    (f"{TRACEBACK}KeyError: 1\n\nDuring handling...\n\n{TRACEBACK}a.Oops: x\nTypeError: y\n",
     "a.Oops"),
    ("x\n" * 200_000 + TRACEBACK + "KeyboardInterrupt\n", "KeyboardInterrupt"),
    ('  + Exception Group Traceback (most recent call last):\n  |   File "m.py", line 1\n'
     "  |     f()\n  | ExceptionGroup: two (2 sub-exceptions)\n", "ExceptionGroup"),
    ("main.js:1\nnull.x\n     ^\n\nTypeError: Cannot read\n    at main.js:1:6\n", "TypeError"),
    ("AssertionError [ERR_ASSERTION]: Expected:\n\n1 !== 2\n\n    at m.js:1\n", "AssertionError"),
    ("Oops [Error]: no\n    at main.js:1:6\n", "Oops"),
    ("throw 1\n^\n1\n(Use `node --trace-uncaught ...` to show where)\n", "uncaught value"),
    ('Exception in thread "main" java.lang.StackOverflowError\n' + "\tat M.f(M.java:1)\n" * 1024,
     "java.lang.StackOverflowError"),
    ("panic: runtime error: index out of range [5] with length 3\n", "panic: index out of range"),
    ("panic: my own words\n\ngoroutine 1 [running]:\n", "panic"),
    ("runtime: ...\nfatal error: stack overflow\n", "fatal error: stack overflow"),
    ("thread 'main' panicked at 'attempt to divide by zero', m.rs:1:1\n",
     "panic: attempt to divide by zero"),
    ("thread 'main' (7) panicked at m.rs:1:1:\nindex out of bounds: the len is 0\n",
     "panic: index out of bounds"),
    ("thread 'main' panicked at m.rs:1:1:\nmy own words\n", "panic"),
    ("terminate called after throwing an instance of 'std::bad_alloc'\n", "std::bad_alloc"),
    ("a.out: main.c:1: main: Assertion `0' failed.\n", "assertion failed"),
    ("something went wrong\n", "exit code 3"),
], ids=lambda value: value[-24:])
def test_the_name_of_an_exception(report, stderr, name):
    assert kinds(report([result("failed", stderr=stderr, exit_code=3)])) == [("failed", name, 1)]


@pytest.mark.parametrize("stderr, name", [
    ("m.c: In function ‘main’:\nm.c:1:9: error: ‘x’ undeclared (first use)\nm.c:2:1: error: more\n",
     "… undeclared"),
    ("m.c:1:10: fatal error: no.h: No such file or directory\n", "No such file or directory"),
    ("m.c:(.text+0x5): undefined reference to `f'\ncollect2: error: ld\n", "undefined reference"),
    ("Main.java:3: error: ';' expected\n", "';' expected"),
    ("# command-line-arguments\n./main.go:5:2: undefined: x\n", "undefined"),
    ("error[E0425]: cannot find value `x` in this scope\n", "cannot find value … in this scope"),
    ("", None),
])
def test_the_name_of_a_compiler_error(report, stderr, name):
    assert kinds(report([result("compile_error", stderr=stderr)])) == [("compile_error", name, 1)]


def test_pytest_names_its_exception_on_stdout(report):
    stdout = ">       assert 1 == 2\nE       assert 1 == 2\n\nmain.py:2: AssertionError\n"
    assert kinds(report([result("failed", stdout=stdout)])) == [("failed", "AssertionError", 1)]


def test_the_page_shows_the_first_failing_case(report, tmp_path):
    cases = [result("ok", id="small", stdout="of the first"),
             result("wrong_answer", id="large", stdout="of the second", return_value=[2**64 + 1]),
             result("wrong_answer", id="last", stdout="of the third")]
    found = report([result("wrong_answer", cases=cases)], "--html", "page.html")
    assert found["failures"][0]["examples"][0]["case"] == "large"
    text = Page(tmp_path / "page.html").text
    assert "of the second" in text and f"[{2**64 + 1}]" in text
    assert "of the first" not in text and "of the third" not in text


def test_the_slowest_and_the_largest(report):
    results = [result(line=line, wall_ms=line * 7 % 20, peak_memory_bytes=line * MIB,
                      peak_rss_bytes=1 if line == 20 else None) for line in range(1, 21)]
    results.append(result(line=21, peak_memory_bytes=1, peak_rss_bytes=99 * MIB))
    found = report(results)
    assert [job["wall_ms"] for job in found["slowest"]] == list(range(19, 9, -1))
    assert [(job["line"], job["bytes"], job["field"]) for job in found["largest"][:2]] == [
        (21, 99 * MIB, "peak_rss_bytes"), (19, 19 * MIB, "peak_memory_bytes")]


def test_kinds_verdicts_and_examples_are_bounded(report, tmp_path):
    results = [result("failed", stderr=f"E{number}Error: x") for number in range(1000)]
    results += [result(f"new{number}") for number in range(100)]
    results += [result("timeout", stdout="start" + "é" * 50_000 + "end")] * 20
    found = report(results, "--html", "page.html")
    assert kinds(found)[:3] == [("failed", "(others)", 700), ("(others)", None, 68),
                                ("timeout", None, 20)]
    assert sum(found["verdicts"].values()) == sum(count for *_, count in kinds(found)) == 1120
    text = Page(tmp_path / "page.html").text
    assert text.count("starté") == text.count("éend") == text.count("bytes left out") == 3
    assert text.count("é") < 3000


def test_the_text(mayfly):
    results = [result("ok", "a", line=1, id="one", wall_ms=1500, peak_memory_bytes=3 * MIB),
               result("failed", "a", line=2, id="two", stderr=TRACEBACK + "KeyError: 'x'\n")]
    done = mayfly("report", "-", "-k", "1,5", input=jsonl(results))
    assert [" ".join(line.split()) for line in done.stdout.decode().splitlines() if line] == [
        "Verdicts of 2 results", "1 50.0% failed", "1 50.0% ok",
        "Scores over 1 group by meta, each of 2 samples", "pass@1 0.5000", "pass@5 unknown",
        "Failures", "1 50.0% failed: KeyError", "such as two (line 2): KeyError: 'x'",
        "Slowest", "1.50 s ok one (line 1)", "Largest", "3.0 MiB ok one (line 1)"]


def test_hostile_text_is_only_text(mayfly, tmp_path):
    fields = dict.fromkeys(["id", "stdout", "message", "meta", "return_value"], HOSTILE)
    fields.update(wall_ms=1, peak_memory_bytes=1,
                  stderr=f"terminate called after throwing an instance of '{HOSTILE}'")
    name = "<script>.jsonl"
    (tmp_path / name).write_bytes(jsonl([result(HOSTILE, **fields), result(
        "failed", cases=[result("failed", **fields)], **fields)]))
    done = mayfly("report", name, "--html", "page.html")
    page = Page(tmp_path / "page.html")
    for text in (done.stdout + done.stderr).decode(), page.text:
        assert '<img src="//x">&amp;\\x1b[2J\\u202e\\u009b' in text
        assert not set(text) & set("\x1b\u202e\x9b")
    assert not {tag for tag, _ in page.tags} & {"script", "img", "a", "link"}
    policy, = (each["content"] for _, each in page.tags if "http-equiv" in each)
    digest = base64.b64encode(hashlib.sha256(page.style.encode()).digest()).decode()
    assert policy.startswith(f"default-src 'none'; style-src 'sha256-{digest}';")


@pytest.mark.parametrize("save", [
    lambda text: text.encode("utf-16"),
    lambda text: text.encode("utf-16-be"),
    lambda text: gzip.compress(text.encode("utf-8-sig")),
    lambda text: text.replace("\n", "\r\n\r\n\ufeff").encode(),
    lambda text: text.strip().encode(),
], ids=["utf-16", "unmarked", "gzip", "joined", "unended"])
def test_files_as_they_are_saved(report, save):
    data = jsonl(samples("é", 3000, 1000))
    assert report(save(data.decode())) == report(data)


def test_a_last_line_that_is_torn_anywhere_is_left_out(report):
    line = '{"verdict": "ok", "a": [true, -1.5e3, "\\ud83d\\ude00😀"]}'.encode()
    for size in range(1, len(line)):
        found = report(line + b"\n" + line[:size])
        assert found["results"] == 1 and "Line 2 is cut short" in found["warnings"][0], size


@pytest.mark.parametrize("line, cause", [
    (b'{"verdict": "ok"\n', "bad JSON"),
    (b'{"verdict": "ok"}{"verdict": "ok"}', "bad JSON"),
    (b'{"lang": "sh", "code": "true"}', 'it has no "verdict"'),
    (b"[1]", "it is not a JSON object"),
])
def test_a_bad_line_is_named(mayfly, tmp_path, line, cause):
    done = mayfly("report", "-", "--html", "page.html", input=jsonl([result()]) + b"\n" + line)
    assert f"stdin: line 3: {cause}" in complaint(done)
    assert done.stdout == b"" and not (tmp_path / "page.html").exists()


def test_no_results(report, tmp_path):
    found = report(b"", "--html", "page.html")
    assert (found["results"], found["pass_at"], found["verdicts"]) == (0, {"1": None}, {})
    assert "There are no results." in Page(tmp_path / "page.html").text


def test_the_page_replaces_a_page_but_never_results(mayfly, tmp_path):
    data, path = jsonl([result()]), tmp_path / "results"
    path.write_bytes(data)
    os.link(path, tmp_path / "link")
    assert "overwrite" in complaint(mayfly("report", "results", "--html", "link"))
    assert "overwrite" in complaint(mayfly("report", "-", "--html", "results", input=data))
    assert path.read_bytes() == data
    assert [mayfly("report", "results", "--html", "page").returncode for _ in range(2)] == [0, 0]


@pytest.mark.parametrize("arguments, words", [
    ([], "give one file"), (["absent"], "cannot read absent"), (["."], "directory"),
    (["-", "-k", "0"], "whole number"), (["-", "-k", "1,,2"], "whole number"),
    (["-", "--group-by", "task_id"], "meta.task_id"), (["-", "--html", "-"], "name a file"),
    (["-", "--html", "/dev/full"], "No space left"),
])
def test_mistakes(mayfly, arguments, words):
    assert words in complaint(mayfly("report", arguments))
