"""usage: client.py LEVEL PROGRAM

A user's program, which makes each call of the first release's package. Prints the package's path.
"""
import asyncio
import subprocess
import sys

import mayfly
from mayfly import aio

SMALL = {"memory": "64M", "disk": "128M"}
LEVEL, PROGRAM = sys.argv[1:]


def expect(actual, wanted):
    assert actual == wanted, f"{actual!r} is not {wanted!r}"


def run_one():
    result = mayfly.run(command=r"cat - note; echo $WHO; cp blob out; printf '\377' >&2",
                        stdin="é ", files={"note": "text ", "blob": b"\0\xfe"}, env={"WHO": "me"},
                        id=7, meta={"seed": 2**64 - 1}, **SMALL)
    expect((result.ok, result.isolation, result.stdout), (True, LEVEL, "é text me\n"))
    expect((result.id, result.meta), ("7", {"seed": 2**64 - 1}))
    expect((result.stderr_bytes, result.files), (b"\xff", {"blob": b"\0\xfe"}))


def run_many():
    cases = [{"stdin": "1", "expected_stdout": "1"}, {"stdin": "2", "expected_stdout": "3"}]
    jobs = [{"command": "exit 3"}, {"code": "1", "tiemout": 1}, {"code": "banned"},
            {"code": "print(input())", "cases": cases}]
    results = {result.id: result for result in mayfly.run_many(jobs, parallel=2, **SMALL)}
    expect({id: result.verdict for id, result in results.items()},
           {"1": "failed", "2": "invalid", "3": "denied", "4": "wrong_answer"})
    expect((results["1"].exit_code, results["4"].passed), (3, 1))


def use_sandbox():
    with mayfly.Sandbox(files={"first": b"\xff"}, env={"WHO": "me"}, idle_timeout="1h",
                        **SMALL) as box:
        box.write("second", b"\0")
        expect(box.exec(command="cat first second - >all; echo $WHO", stdin="in").stdout, "me\n")
        expect(box.read("all"), b"\xff\0in")
        expect(box.exec("x = 42", keep=True).verdict, "ok")
        expect(box.exec("x", keep=True).stdout, "42\n")
        expect(box.exec("1", timeout="soon").verdict, "invalid")
        try:
            expect(box.read("missing"), mayfly.Error)
        except mayfly.Error:
            pass


def use_snapshots():
    with mayfly.Sandbox(from_="of-app") as box:
        box.write("/tmp/more", "more")
        with box.fork() as copy:
            expect(copy.exec(command="cat /tmp/note /tmp/more").stdout, "saved\nmore")
        box.snapshot(box.id)
    with mayfly.Sandbox(from_=box.id) as again:
        expect(again.read("/tmp/more"), b"more")


def close_ended_sandbox():
    with mayfly.Sandbox(**SMALL) as box:
        subprocess.run([PROGRAM, "rm", box.id], check=True)


async def use_asyncio():
    expect((await aio.run("print(1)", **SMALL)).stdout, "1\n")
    expect([each.stdout async for each in aio.run_many([{"command": "echo 2"}], **SMALL)], ["2\n"])
    async with aio.Sandbox(**SMALL) as box:
        expect((await box.exec(command="echo 3")).stdout, "3\n")


run_one()
# The other calls are the same at every level, and far quicker outside the rig.
if LEVEL == "microvm":
    use_snapshots()
else:
    run_many()
    use_sandbox()
    close_ended_sandbox()
    asyncio.run(use_asyncio())
print(mayfly.__file__)
