"""The Python package: installing, failing, laziness and cancelling, at the container level."""
import asyncio
import contextlib
import itertools
import os
import queue
import random
import shutil
import signal
import subprocess
import sys
from subprocess import PIPE

import pytest

from mayfly import Error, Sandbox, __version__, aio, run, run_many
from support.host import descendants, wait_until
from support.package import SOURCE, sleepers, use_package

TRUE = {"command": ["true"]}


@pytest.fixture(autouse=True)
def package(mayfly, monkeypatch):
    use_package(mayfly.using(MAYFLY_ISOLATION="container"), monkeypatch)


@pytest.fixture
def marker():
    return str(random.randrange(10**8, 10**9))


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """Replaces the command with a script that reads its input first."""
    def install(script):
        path = tmp_path / "stand-in"
        path.write_text(f"#!/bin/sh\ncat >/dev/null\n{script}\n")
        path.chmod(0o755)
        monkeypatch.setenv("MAYFLY_PROGRAM", str(path))
    return install


def test_pip_installs_it_offline_with_its_types(mayfly, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH")
    source = shutil.copytree(SOURCE, tmp_path / "source")
    subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", "--no-index",
                    "--no-build-isolation", "--target", tmp_path / "site", source], check=True)
    assert (tmp_path / "site/mayfly/py.typed").exists()
    code = "import mayfly, mayfly.aio; print(mayfly.run('print(42)').stdout, end='')"
    assert subprocess.check_output([sys.executable, "-S", "-c", code],
                                   cwd=tmp_path / "site") == b"42\n"
    assert __version__ in mayfly("--version").stdout.decode().split()


def test_verdicts_and_fields_of_later_releases_are_values(stand_in):
    stand_in("""echo '{"id": "1", "verdict": "eaten", "by": "trout"}'""")
    result = run("1")
    assert (result.verdict, result.ok, result.json["by"]) == ("eaten", False, "trout")


def test_error_raises_from_one_job_and_is_a_value_among_many(stand_in):
    stand_in("""echo '{"id": "1", "verdict": "error", "message": "disk full"}'; exit 1""")
    with pytest.raises(Error, match="disk full") as raised:
        run("1")
    assert raised.value.result.verdict == "error"
    assert [result.verdict for result in run_many([TRUE])] == ["error"]


@pytest.mark.parametrize("script, words", [
    ("echo 'mayfly: no room' >&2; exit 125", "^no room$"),
    ("printf '{\"verdict\": '; kill -9 $$", "signal 9"),
    ("exit 0", "exited with 0"),
    ("echo nonsense", "cannot read"),
])
def test_a_missing_result_raises(stand_in, script, words):
    stand_in(script)
    with pytest.raises(Error, match=words):
        list(run_many([TRUE]))


def test_a_missing_command_raises_with_the_cure(monkeypatch):
    monkeypatch.setenv("MAYFLY_PROGRAM", "/nowhere/mayfly")
    with pytest.raises(Error, match="MAYFLY_PROGRAM"):
        run("1")


def test_a_single_job_has_no_line_number():
    result = run("1", lang="klingon")
    assert result.verdict == "invalid" and result.message.startswith("unknown language")


def test_a_job_overrides_the_defaults_but_cannot_weaken_isolation():
    job = {"command": "echo $A $B", "Timeout": 50, "env": {"B": "own"}}
    [result] = run_many([job], timeout="1ms", env={"A": "shared", "B": "shared"})
    assert result.stdout == "shared own\n"
    [result] = run_many([{**TRUE, "isolation": "container"}], isolation="gvisor")
    assert result.verdict == "denied"
    assert list(run_many([])) == []


def test_an_endless_source_is_read_only_a_little_ahead():
    taken, earlier = itertools.count(), set(descendants(os.getpid()))
    results = run_many((TRUE for _ in taken), parallel=2)
    assert next(taken) == 0
    assert all(result.ok for result in itertools.islice(results, 5))
    results.close()
    assert next(taken) <= 5 + 64 + 1
    wait_until(lambda: earlier.issuperset(descendants(os.getpid())))


def test_a_source_may_wait_for_results():
    jobs = queue.SimpleQueue()
    jobs.put(TRUE)
    ids = []
    for result in run_many(iter(jobs.get, None)):
        ids.append(result.id)
        jobs.put(TRUE if len(ids) < 3 else None)
    assert ids == ["1", "2", "3"]


@pytest.mark.parametrize("bad", ['{"code": "1"}', {"code": b"1"}, {"code": "1", "meta": {1}}])
def test_what_is_no_job_raises_after_the_results_before_it(bad):
    results = run_many([TRUE, bad, TRUE])
    assert next(results).ok
    with pytest.raises(TypeError):
        next(results)


@pytest.mark.parametrize("call", ["mayfly.run(**job)", "list(mayfly.run_many([job]))",
                                  "asyncio.run(mayfly.aio.run(**job))",
                                  "with mayfly.Sandbox() as box: box.exec(**job)"])
def test_keyboard_interrupt_ends_the_job(marker, call):
    """The program lives on, so that its exit is not what ends the job."""
    code = (f"import asyncio, mayfly.aio\njob = dict(command=['sleep', '{marker}'], timeout=1000)\n"
            f"try:\n {call}\nexcept KeyboardInterrupt:\n print('caught', flush=True); input()")
    with subprocess.Popen([sys.executable, "-c", code], stdin=PIPE, stdout=PIPE,
                          preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as user:
        try:
            wait_until(lambda: sleepers(marker))
            user.send_signal(signal.SIGINT)
            assert user.stdout.readline() == b"caught\n"
            wait_until(lambda: not sleepers(marker))
        finally:
            user.kill()


async def cancel_once_sleeping(call, marker, count=1):
    task = asyncio.ensure_future(call)
    while len(sleepers(marker)) < count:
        assert not task.done(), task.result()
        await asyncio.sleep(0.05)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    wait_until(lambda: not sleepers(marker))


def test_cancelling_a_task_ends_its_jobs(marker):
    job = {"command": ["sleep", marker], "timeout": 1000}

    async def stalling_source():
        yield job
        await asyncio.Event().wait()

    async def main():
        # More than the loop's own executor has threads for on a small machine.
        await cancel_once_sleeping(asyncio.gather(*(aio.run(**job) for _ in range(8))), marker, 8)
        await cancel_once_sleeping(anext(aio.run_many(stalling_source())), marker)
        async with aio.Sandbox() as box:
            await cancel_once_sleeping(box.exec(**job), marker)
            assert (await box.exec(**TRUE)).ok

    asyncio.run(main())


def test_cancelling_a_sandbox_as_it_starts_leaves_none(mayfly):
    async def use():
        async with aio.Sandbox():
            await asyncio.Event().wait()

    for delay in (0.001, 0.01, 0.03, 0.1, 0.3):
        with pytest.raises(asyncio.TimeoutError):
            asyncio.run(asyncio.wait_for(use(), delay))
    wait_until(lambda: mayfly("ps", "--json").stdout.strip() == b"[]")


def test_asyncio_takes_either_kind_of_source():
    async def source():
        yield TRUE
        yield TRUE
        raise LookupError

    async def main():
        ids = [result.id async for result in aio.run_many([TRUE])]
        with contextlib.suppress(LookupError):
            async for result in aio.run_many(source(), parallel=1):
                ids.append(result.id)
            ids.append("the source's failure was lost")
        return ids

    assert asyncio.run(main()) == ["1", "1", "2"]


def test_a_sandbox_belongs_to_its_tenant(mayfly):
    with Sandbox(tenant="acme") as box:
        box.write("note", "é")
        assert box.exec(command="cat note").stdout == "é"
        assert mayfly("exec", box.id, "--", "true").returncode == 125
    with pytest.raises(Error, match="memory"):
        Sandbox(memory="lots")
