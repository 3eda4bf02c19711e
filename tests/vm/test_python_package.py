"""The Python package on real sandboxes. tests/host/test_python_calls.py has its finer points."""
import asyncio
import json

import pytest

from mayfly import Error, Sandbox, aio, run, run_many
from support.marks import slow
from support.package import use_package
from support.shapes import SMALL_DISK, SMALL_MEMORY

SMALL = {"memory": SMALL_MEMORY, "disk": SMALL_DISK}


@pytest.fixture(autouse=True)
def package(mayfly, monkeypatch):
    use_package(mayfly, monkeypatch)


def living(mayfly, *options):
    return [each["id"] for each in json.loads(mayfly("ps", "--json", options).stdout)]


@pytest.mark.every_level
def test_a_job_takes_and_gives_text_and_bytes(level):
    code = """if True:
        import os, sys
        open('out/copy', 'wb').write(open('blob', 'rb').read())
        print(input(), open('note').read(), os.environ['WHO'], *sys.argv[1:], flush=True)
        os.write(2, b'\\xff')"""
    result = run(code, stdin="é\n", files={"note": "text", "blob": b"\0\xfe"}, env={"WHO": "me"},
                 args=["-x"], meta={"seed": 2**64 - 1}, **SMALL)
    assert (result.ok, result.isolation, result.stdout) == (True, level, "é text me -x\n")
    assert (result.stderr, result.stderr_bytes) == ("\ufffd", b"\xff")
    assert (result.files, result.meta) == ({"copy": b"\0\xfe"}, {"seed": 2**64 - 1})


@pytest.mark.every_level
def test_verdicts_are_values():
    cases = [{"stdin": "1", "expected_stdout": "1"}, {"stdin": "2", "expected_stdout": "3"}]
    jobs = [{"command": "exit 3"}, {"command": ["sleep", "1000"], "timeout": 0.2},
            {"code": "1", "tiemout": 1}, {"code": "print(input())", "cases": cases}]
    results = {result.id: result for result in run_many(jobs, parallel=2, **SMALL)}
    assert {id: result.verdict for id, result in results.items()} == {
        "1": "failed", "2": "timeout", "3": "invalid", "4": "wrong_answer"}
    assert results["1"].exit_code == 3 and "timeout" in results["3"].message
    assert (results["4"].passed, [case.ok for case in results["4"].cases]) == (1, [True, False])


@pytest.mark.every_level
def test_a_sandbox_keeps_files_and_variables_until_it_is_closed(mayfly):
    with Sandbox(files={"first": b"\xff"}, env={"WHO": "me"}, **SMALL) as box:
        assert living(mayfly) == [box.id]
        assert box.exec("x = 6", keep=True).ok
        assert box.exec("print(x * 7)", keep=True).stdout == "42\n"
        box.write("a:b", b"\0")
        assert box.exec(command="cat first a:b - >all; echo $WHO", stdin="in").stdout == "me\n"
        assert box.read("/job/all") == b"\xff\0in"
        for padding in ("", "#" * 200_000):
            code = f"import sys; print(sys.argv[1:]){padding}"
            result = box.exec(code, args=["-x"], id=7, meta=1)
            assert (result.stdout, result.id, result.meta) == ("['-x']\n", "7", 1)
        assert box.exec(command=["sleep", "1000"], timeout=0.2).verdict == "timeout"
        for mistake in ({"out": "/tmp"}, {"timeout": "soon"}, {"env": 1}, {"args": "x"}):
            assert box.exec("1", **mistake).verdict == "invalid"
        for path in ("missing", "/job/out"):
            with pytest.raises(Error, match=path):
                box.read(path)
        with pytest.raises(Error, match="/job/out"):
            box.write("out", "not a folder")
        box.write("/tmp/new/run", "#!/bin/sh\nstat -c %a /tmp")
        assert box.exec(command=["/tmp/new/run"]).stdout == "1777\n"
    assert living(mayfly) == []
    with pytest.raises(Error, match="closed"):
        box.exec("1")


@pytest.mark.every_level
def test_closing_a_sandbox_that_has_ended_is_no_failure(mayfly):
    with Sandbox(**SMALL) as box:
        assert mayfly("rm", box.id).returncode == 0
    assert living(mayfly) == []


@slow
def test_forks_and_snapshots_go_their_own_ways(mayfly):
    async def main():
        async with aio.Sandbox(**SMALL) as box:
            await box.exec("x = 1", keep=True)
            await box.write("note", "before")
            await box.snapshot("from-python")
            async with await box.fork() as copy:
                assert (await copy.exec("x += 1; print(x)", keep=True)).stdout == "2\n"
                await copy.write("note", "after")
            assert (await box.exec("print(x)", keep=True)).stdout == "1\n"
            assert await box.read("note") == b"before"

    asyncio.run(main())
    assert run(command="cat note", from_="from-python").stdout == "before"
    with Sandbox(from_="from-python") as box, box.fork() as copy:
        assert copy.exec("print(x)", keep=True).stdout == "1\n"
    assert living(mayfly) == []
    assert mayfly("snapshots", "rm", "from-python").returncode == 0
