"""A sandbox's processes, files and cells from Python. test_python_service.py repeats these."""
import asyncio
import pickle
import signal

import pytest

from mayfly import Error, Sandbox, aio
from support.service_sandboxes import SMALL
from vm.test_python_package import package  # noqa: F401


@pytest.mark.every_level
def test_another_worker_finds_a_sandbox_and_its_process():
    with Sandbox(labels={"task": "7 & é"}, **SMALL) as first:
        pid = first.start(command="echo up; cat; echo no >&2; exit 3").pid
        [box] = Sandbox.list(labels={"task": "7 & é"})
        assert (box.id, Sandbox.connect(box.id).labels) == (first.id, {"task": "7 & é"})
        [process] = box.processes()
        pieces = process.follow()
        assert (process.pid, next(pieces).stdout) == (pid, "up\n")
        with pytest.raises(TimeoutError):
            process.wait(0.05)
        process.write(b"\xc3")
        process.write(b"\xa9")
        process.close_stdin()
        assert sorted(pieces) == ["no\n", "é"]
        assert (process.wait().exit_code, box.process(pid).output()) == (3, "up\néno\n")

        shell = box.start(command="sleep 1000", terminal_size="5x9")
        shell.resize(6, 10)
        shell.kill(signal.SIGTERM)
        assert shell.wait().signal == signal.SIGTERM
        with pytest.raises(ProcessLookupError):
            box.process(1)
        with pytest.raises(Error, match="absent"):
            box.start(command=["absent"])
        box.extend(7200)
        assert box.info()["idle_timeout"] == 7200
    with pytest.raises(Error, match="no sandbox"):
        Sandbox.connect(first.id)


@pytest.mark.every_level
def test_files_and_folders_go_both_ways(tmp_path):
    (tmp_path / "in/empty").mkdir(parents=True)
    (tmp_path / "in/run").write_bytes(b"\xff")
    (tmp_path / "in/run").chmod(0o755)
    (tmp_path / "in/twin").hardlink_to(tmp_path / "in/run")
    with Sandbox(**SMALL) as box:
        box.mkdir("a")
        box.mkdir("a", exist_ok=True)
        with box.watch("a") as changes:
            box.upload(tmp_path / "in", "a/b")
            assert next(changes) == ("create", "b")
        box.move("a/b", "-c")
        assert [(each.name, each.is_dir) for each in box.ls("-c")] == [
            ("empty", True), ("run", False), ("twin", False)]
        box.upload(tmp_path / "in/run", "one")
        assert (box.stat("one").mode, box.stat("one").size) == (0o755, 1)
        box.download("-c", tmp_path / "new/out")
        box.download("one", tmp_path / "new/out/one")
        assert {each.name: each.is_dir() or (each.read_bytes(), each.stat().st_mode & 0o100)
                for each in (tmp_path / "new/out").iterdir()} == {
            "empty": True, **dict.fromkeys(["run", "twin", "one"], (b"\xff", 0o100))}

        box.write("\udcff", "odd")
        assert box.read("\udcff") == b"odd"
        box.remove("-c")
        box.write("key", "x", mode=0o600, user=1000)
        for kind, call in [(FileNotFoundError, lambda: box.read("-c")),
                           (FileNotFoundError, lambda: box.download("-c", tmp_path / "no")),
                           (FileExistsError, lambda: box.mkdir("one", exist_ok=True)),
                           (IsADirectoryError, lambda: box.read("a")),
                           (IsADirectoryError, lambda: box.download("one", tmp_path)),
                           (FileNotFoundError, lambda: box.read("")),
                           (OSError, lambda: box.write("a\0b", "")),
                           (NotADirectoryError, lambda: box.ls("one")),
                           (PermissionError, lambda: box.read("key", user=7)),
                           (PermissionError, lambda: box.upload(tmp_path / "in", "/in", user=7))]:
            with pytest.raises(kind) as caught:
                call()
            copy = pickle.loads(pickle.dumps(caught.value))
            assert isinstance(copy, Error) and copy.errno == caught.value.errno


@pytest.mark.every_level
def test_asyncio_streams_an_exec_and_gets_a_cells_fields():
    async def main():
        async with aio.Sandbox(**SMALL) as box:
            seen = []

            async def release(text):
                seen.append(text)
                await box.write("go", "")

            result = await box.exec(command="echo up; until [ -e go ]; do sleep .05; done; cat >&2",
                                    stdin=b"\xff", on_stdout=release, on_stderr=seen.append)
            assert seen == ["up\n", "\ufffd"]
            assert (result.stdout, result.stderr_bytes) == ("up\n", b"\xff")
            process = await box.start(command="cat", stdin="given")
            assert [piece async for piece in process.follow()] == ["given"]
            assert (await box.exec("x = 6; x * 7", context="c")).value == "42"
            await box.restart_context("c")
            assert (await box.exec("x", context="c")).exception.name == "NameError"
            await box.remove_context("c")
            assert "c" not in await box.contexts()

    asyncio.run(main())


def test_pausing():
    with Sandbox(on_idle="pause", **SMALL) as box:
        box.pause()
        assert box.info()["state"] == "paused"
        box.resume()
        assert box.info()["state"] == "running"
