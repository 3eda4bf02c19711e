"""Languages beside Python, scripts as editors save them, and the user's own table."""
import json

import pytest

from support.batches import by_line, jsonl, sh
from support.images import BUSYBOX, file, imported, symlink, tar
from support.marks import slow_in_rig
from support.sandbox import create, succeed  # noqa: F401
from support.shapes import SMALL

pytestmark = pytest.mark.every_level

CONTEST = """#include <bits/stdc++.h>
long depth(long n) { volatile char pad[256] = {1}; return n ? depth(n - 1) + pad[0] : 0; }
int main() { long n; std::cin >> n; std::vector v{depth(n)};
             std::cout << v[0] << ' ' << __cplusplus; }
"""


def write(folder, name, text, encoding="utf-8"):
    (folder / name).write_bytes(text.encode(encoding))
    return name


def test_javascript_with_a_mark_before_its_first_line(mayfly, tmp_path):
    name = write(tmp_path, "Café 1.JS", "#!/usr/bin/env node\r\nconsole.log(process.argv[2])\r\n",
                 "utf-8-sig")
    assert not mayfly.result(name, "é").expect("ok", stdout="é\n")["message"]


def test_c_gets_its_flags_inputs_and_libm_and_warnings_stay_apart(mayfly, tmp_path):
    write(tmp_path, "more.c", "double base(void) { return 27; }")
    name = write(tmp_path, "MAIN.C", """#include <math.h>\n#include <stdio.h>\n#warning careful
        double base(void);
        int main(int new, char **v) { printf("%g %ld %s", cbrt(base()) * N, __STDC_VERSION__, v[1]);
                                      return new; }""")
    result = mayfly.result("--in", "more.c", "--compile-arg", "more.c", "--compile-arg=-DN=2",
                           name, "word")
    result.expect("failed", exit_code=2, stdout="6 201710 word", stderr="")
    assert result["compile"]["verdict"] == "ok"
    assert "careful" in result["compile"]["stderr"]


@slow_in_rig
def test_contest_code_has_a_deep_stack_and_a_precompiled_header(mayfly, tmp_path):
    done = mayfly.run("--json", "--compile-arg=-H", write(tmp_path, "a.cpp", CONTEST),
                      input=b"100000")
    result = json.loads(done.stdout)
    assert (result["verdict"], result["stdout"]) == ("ok", "100000 202002")
    # That is how gcc marks one that it could use.
    assert any(line.startswith("! ") for line in result["compile"]["stderr"].splitlines())


def test_a_compile_error_is_told_on_stderr(mayfly):
    code = ["--lang", "C", "-c", "int main(void) { return nowhere; }"]
    done = mayfly.run(code)
    assert (done.returncode, done.stdout) == (1, b"")
    assert b"nowhere" in done.stderr
    result = mayfly.result(code)
    result.expect("compile_error", exit_code=None, status=1)
    assert "nowhere" in result["stderr"] and result["compile"]["exit_code"] == 1


def test_the_compiler_has_a_time_limit_of_its_own(mayfly):
    result = mayfly.result("--compile-timeout", "300ms", "--lang", "c", "-c",
                           '#include "/dev/ptmx"')
    result.expect("compile_error")
    assert result["compile"]["verdict"] == "timeout" and "--compile-timeout" in result["message"]


def test_a_compiler_that_makes_nothing_is_a_compile_error(mayfly):
    mayfly.result("--compile-arg=-fsyntax-only", "--lang", "c", "-c",
                  "int main(void) {}").expect("compile_error")


@pytest.mark.parametrize("name, text, encoding", [
    ("A B.SH", "if true; then\r\n  echo é\r\nfi\r\n", "utf-8-sig"),
    ("arrays.sh", "#!/usr/bin/env bash\r\na=(x é)\r\necho ${a[1]}\r\n", "utf-8"),
    ("old-mac.sh", "#!/bin/sh\recho é\r", "utf-8"),
    ("né.PY", "print('é')\r\n", "utf-16"),
    ("no-extension", "#!/usr/bin/python3.11\r\nprint('é')\r\n", "utf-8-sig"),
    ("-dash.py", "print('é')", "utf-8"),
])
def test_a_script_runs_as_its_author_meant(mayfly, tmp_path, name, text, encoding):
    assert mayfly.output(SMALL, "./" + write(tmp_path, name, text, encoding)) == "é\n"


def with_languages(mayfly, tmp_path, *languages):
    (tmp_path / "mayfly").mkdir()
    write(tmp_path / "mayfly", "languages.json", json.dumps({"version": 1, "languages": languages}))
    return mayfly.using(XDG_CONFIG_HOME=tmp_path)


def test_a_user_adds_a_language_that_compiles_to_a_folder(mayfly, create, tmp_path):  # noqa: F811
    mayfly = with_languages(mayfly, tmp_path, {
        "name": "shout", "extensions": [".txt"], "image": "python",
        "compile": ["sh", "-c", 'mkdir "$1" && tr a-z A-Z <"$0" >"$1/loud"', "{source}",
                    "{program}"],
        "run": ["sh", "-c", 'cat "$0/loud"', "{program}"]})
    assert mayfly.output(write(tmp_path, "a.txt", "quiet")) == "QUIET"
    box = create()
    assert succeed(mayfly("exec", box.id, "a.txt")) == "QUIET"
    assert box.sh("ls -A") == "out\n"


@pytest.mark.parametrize("rest, named", [
    ({"image": "python"}, 'needs "run"'), ({"image": None, "run": ["x"]}, '"image" must'),
    ({"image": "python", "rum": ["x"]}, 'did you mean "run"'),
    ({"image": "python", "run": "x"}, '"run" must be an array')])
def test_a_mistake_in_the_table_is_named(mayfly, tmp_path, rest, named):
    mayfly = with_languages(mayfly, tmp_path, {"name": "x", "extensions": ["x"], **rest})
    result = mayfly.result("--lang", "x", "-c", "")
    result.expect("invalid")
    assert "languages.json, line 1: " in result["message"] and named in result["message"]


def run_batch(mayfly, jobs, *options):
    done = mayfly("batch", "-", "-j", 1, "--timeout", "2m", options, input=jsonl(jobs))
    return by_line(done.stdout, "verdict", "stdout")


def test_javascript_may_be_a_module_and_have_a_test(mayfly):
    code = 'import os from "os"; const seven = await Promise.resolve(7)'
    assert run_batch(mayfly, [{"code": code, "test": "console.log(seven)"},
                              {"code": code + "; process.exit()", "test": ""}],
                     "--lang", "js") == [("ok", "7\n"), ("wrong_answer", "")]


@slow_in_rig
def test_pytest_runs_the_tests_of_the_code(mayfly):
    test = "def test_it(): assert double(2) == 4"
    jobs = [{"code": f"import os\ndef double(n): return {body}", "test": test}
            for body in ("2 * n", "os._exit(0)")]
    (passed, report), (escaped, _) = run_batch(mayfly, jobs, "--lang", "pytest")
    assert (passed, escaped) == ("ok", "wrong_answer") and "1 passed" in report


def test_a_default_image_gives_way_if_it_lacks_the_languages_program(mayfly):
    imported(mayfly, tar(BUSYBOX, symlink("bin/sh", "/busybox"), file("mine")), "shell")
    jobs = [sh("/busybox ls /mine"), {"lang": "python", "code": "print(1)"},
            {"lang": "python", "code": "", "image": "shell"}]
    assert run_batch(mayfly, jobs, "--image", "shell") == [
        ("ok", "/mine\n"), ("ok", "1\n"), ("failed", "")]
