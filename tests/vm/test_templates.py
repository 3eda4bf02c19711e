"""Templates are a cache: built once, shared safely, and rebuilt when they cannot be trusted."""
import os
import shutil
import time

import pytest

from support.bare_monitor import listed_pages
from support.command import Result, python
from support.host import descendants, is_alive, monitors, wait_until
from support.paths import LIB
from support.shapes import SMALL

HELLO = [SMALL, python("print('hello')")]


def templates(mayfly):
    return sorted(mayfly.home.glob("templates/*.snapshot"))


def identity(path):
    status = path.stat()
    return status.st_ino, status.st_mtime_ns


def run_warm(mayfly):
    mayfly.result(HELLO).expect("ok", stdout="hello\n", start="warm")


@pytest.fixture
def own_mayfly(mayfly, tmp_path_factory):
    """A state folder that only this file's tests use, with a 200-character path."""
    return mayfly.using(MAYFLY_HOME=f"{tmp_path_factory.getbasetemp()}/".ljust(200, "h"))


@pytest.fixture
def template(own_mayfly):
    if not templates(own_mayfly):
        run_warm(own_mayfly)
    [path] = templates(own_mayfly)
    return path


def test_four_first_runs_at_once_all_succeed(own_mayfly):
    """Preparing the template takes longer than their timeout in the rig, and does not count."""
    shutil.rmtree(own_mayfly.home, ignore_errors=True)
    jobs = [own_mayfly.popen("run", "--json", "--timeout", "4s", HELLO) for _ in range(4)]
    for job in jobs:
        Result(job.stdout.read(), job.wait()).expect("ok", stdout="hello\n")
    assert len(templates(own_mayfly)) == 1


def test_a_template_is_reused_and_kept_private(own_mayfly, template):
    before = identity(template)
    run_warm(own_mayfly)
    assert identity(template) == before
    assert any(path.stat().st_mode & 0o077 == 0
               for path in (template, template.parent, own_mayfly.home))


def test_a_template_lists_the_pages_that_a_job_touches_and_holds_nothing_of_that_job(
        own_mayfly, template):
    with template.open("rb") as file:
        file.seek(int.from_bytes(file.read(40)[32:], "little"))
        command, script, imports = (listed_pages(b"MAYFLYPL" + rest)
                                    for rest in file.read().split(b"MAYFLYPL")[1:])
    written = list(script.values())
    assert 100 < written.count(True) < written.count(False)
    assert len(command) > 500 and len(imports) > len(script) + 100
    assert "main.py" not in own_mayfly.output(SMALL, "--", "ls", "/job")


def test_a_clone_has_the_right_clock_long_after_its_template_was_made(own_mayfly, template):
    time.sleep(max(0, template.stat().st_mtime + 4 - time.time()))
    before = time.time()
    now = float(own_mayfly.output(SMALL, python("import time as t; t.sleep(0.1); print(t.time())")))
    assert before - 0.5 <= now <= time.time() + 0.5


def truncate(path):
    os.truncate(path, path.stat().st_size // 2)


def blank_the_start(path):
    with path.open("r+b") as file:
        file.write(bytes(4096))


@pytest.mark.parametrize("spoil", [truncate, blank_the_start])
def test_a_spoilt_template_is_rebuilt(own_mayfly, template, spoil):
    template.chmod(0o600)
    spoil(template)
    spoilt = identity(template)
    run_warm(own_mayfly)
    assert identity(template) != spoilt


def test_an_old_template_is_rebuilt_even_after_a_build_was_killed(own_mayfly, template):
    os.utime(template, (0, time.time() - 25 * 3600))
    old = identity(template)
    builder = own_mayfly.popen("run", HELLO)
    wait_until(lambda: monitors(builder.pid))
    left = descendants(builder.pid)
    builder.kill()
    wait_until(lambda: not any(map(is_alive, left)))
    template.with_suffix(".tmp").write_text("half of a template")
    run_warm(own_mayfly)
    assert identity(template) != old
    assert own_mayfly("gc").returncode == 0
    assert {path.suffix for path in template.parent.iterdir()} <= {".snapshot", ".lock"}


def test_a_changed_agent_never_gets_the_old_template(own_mayfly, template, tmp_path):
    (tmp_path / "initrd").write_bytes(bytes((LIB / "initrd.cpio").stat().st_size))
    result = own_mayfly.using(MAYFLY_INITRD=tmp_path / "initrd").result(HELLO)
    assert result.status == 125 and result["message"]
    assert templates(own_mayfly) in ([], [template])


def test_cold_boots_with_no_template(fresh_mayfly):
    fresh_mayfly.result("--cold", SMALL, python("print(input())"), input=b"in\n").expect(
        "ok", stdout="in\n", start="cold")
    assert templates(fresh_mayfly) == []
