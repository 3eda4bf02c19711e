"""The benchmark's arithmetic and its refusals. Its figures are never asserted."""
import json
import os
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.host import has_virtualization
from support.paths import BUILD, ROOT


@pytest.fixture(autouse=True)
def bench_modules(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tools/bench.d")


def bench(*arguments):
    return subprocess.run([ROOT / "tools/bench", *arguments], capture_output=True, text=True)


@pytest.mark.skipif(has_virtualization(), reason="this CPU has vmx or svm")
def test_no_guest_starts_without_virtualization():
    done = bench("cold")
    assert (done.returncode, done.stdout) == (1, "")
    assert "neither vmx nor svm" in done.stderr


def test_an_unknown_group_is_told_the_known_ones():
    done = bench("tepid")
    assert done.returncode == 1 and "tepid" in done.stderr and "warm" in done.stderr


def test_a_resumed_run_keeps_what_was_measured_and_measures_the_rest(tmp_path):
    results = tmp_path / "results.json"

    def resume(*groups):
        done = bench("--build", BUILD, "--rounds", "1", "--json", results, "--resume", *groups)
        assert done.returncode == 0, done.stderr
        return json.loads(results.read_text())["groups"]

    [first] = resume("import")
    kept, second = resume("import", "import_memory")
    assert (kept, second["name"]) == (first, "import_memory")

    for text, cause in [(results.read_text().replace('"real"', '"counted"'), "clock"),
                        ("[", "does not hold")]:
        results.write_text(text)
        refused = bench("--json", results, "--resume", "import")
        assert (refused.returncode, results.read_text()) == (1, text) and cause in refused.stderr


def test_contenders_take_turns_and_the_first_round_is_dropped():
    from rounds import collect
    calls = []

    def contender(name):
        return lambda: calls.append(name) or len(calls)

    assert collect({"a": contender("a"), "b": contender("b")}, 2) == {"a": [4, 5], "b": [3, 6]}
    assert "".join(calls) == "abbaab"


def test_ratios_are_taken_within_rounds_and_held_against_their_targets(tmp_path):
    from contest import Group, Target
    from report import Host, describe_outcome, write_json
    from rounds import summarize
    group = Group("title", None, (Target("a", "b", 2), Target("b", "a", 0.4)), rounds=3)
    outcome = summarize("name", group, {"a": [1, 20, 300], "b": [1, 10, 100]}, "real")
    assert describe_outcome(outcome).splitlines()[-2:] == [
        "  a / b    2.000 x  (1.500 to 2.500)  target 2 x: met",
        "  b / a    0.500 x  (0.417 to 0.750)  target 0.4 x: MISSED"]
    write_json(tmp_path / "out.json", Host.this(), [outcome])
    [written] = json.loads((tmp_path / "out.json").read_text())["groups"]
    assert written["comparisons"][0]["ratio"] == {"low": 1.5, "median": 2, "high": 2.5}


@pytest.mark.parametrize("script", ["echo wrong", "echo right; false"])
def test_a_contender_that_skips_its_work_gets_no_time(tmp_path, script):
    from contest import BenchError, Stage
    with pytest.raises(BenchError, match="did not do its work"):
        Stage(tmp_path, tmp_path).timed("sh", "-c", script, expect=b"right")()


@pytest.mark.parametrize("unit, clock, recorded, said", [
    ("s", "counted", "counted", "counted clock"),
    ("s", "real", "real", "real clock"),
    ("MiB", "counted", None, "no clock"),
])
def test_every_form_of_the_report_names_a_figures_clock(tmp_path, unit, clock, recorded, said):
    from chart import draw_chart
    from contest import Group, Target
    from report import Host, describe_outcome, write_json
    from rounds import summarize
    group = Group("title", None, (Target("a", "b", 2),), rounds=1, unit=unit)
    outcome = summarize("name", group, {"a": [1], "b": [1]}, clock)
    assert said in describe_outcome(outcome)
    assert f">{said}<" in draw_chart(Host.this(), [outcome])
    write_json(tmp_path / "out.json", Host.this(), [outcome])
    assert json.loads((tmp_path / "out.json").read_text())["groups"][0]["clock"] == recorded


def test_a_copy_keeps_the_links_on_its_way_and_its_time_and_takes_nothing_else(tmp_path):
    from memory_root import copy_into
    host, root = tmp_path / "host", tmp_path / "root"
    (host / "usr/lib").mkdir(parents=True)
    root.mkdir()
    (host / "usr/real").write_text("wanted")
    os.utime(host / "usr/real", (5, 5))
    (host / "usr/lib/other").touch()
    (host / "usr/lib/link").symlink_to("../real")
    (host / "lib").symlink_to("usr/lib")
    copy_into(root, [host / "lib/link", host / "usr/real"])
    copy = root / host.relative_to("/")
    assert (copy / "lib").is_symlink() and os.listdir(copy / "usr/lib") == ["link"]
    assert ((copy / "lib/link").read_text(), (copy / "lib/link").stat().st_mtime) == ("wanted", 5)


def test_of_the_built_in_images_only_python_is_copied_into_memory(tmp_path):
    from memory_root import needed_paths
    images = tmp_path / "lib/mayfly/images"
    for name in "python", "rust":
        (images / name).mkdir(parents=True)
    copied = [path for path in needed_paths(tmp_path, []) if path.is_relative_to(tmp_path)]
    assert copied == [images / "python"]


@pytest.mark.skipif(has_virtualization(), reason="with vmx or svm there is no counted clock")
@pytest.mark.hang_guard(600)
def test_a_counted_run_starts_microvms_from_memory_and_reports_to_the_host(tmp_path):
    done = subprocess.run(
        [ROOT / "tools/rig", ROOT / "tools/bench", "--build", BUILD, "--rounds", "1",
         "--json", "out.json", "warm"],
        env={**os.environ, "MAYFLY_RIG_CLOCK": "counted", "MAYFLY_HOME": str(tmp_path / "state")},
        cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "into the rig's memory" in done.stdout
    [written] = json.loads((tmp_path / "out.json").read_text())["groups"]
    assert (written["clock"], set(written["samples"])) == ("counted", {"no sandbox", "warm"})


@pytest.mark.parametrize("as_nobody", [False, True])
def test_the_root_in_memory_runs_python_and_reaches_only_the_report_on_the_host(as_nobody):
    if as_nobody and os.geteuid() != 0:
        pytest.skip("without root, the other case shows this")
    program = f"""
import ctypes, os, subprocess, sys
from pathlib import Path
sys.path.insert(0, {str(ROOT / "tools/bench.d")!r})
from memory_root import enter_memory_root, keep_reachable, needed_paths
if {as_nobody}:
    os.setgroups([]); os.setgid(65534); os.setuid(65534)
    ctypes.CDLL(None).prctl(4, 1)  # PR_SET_DUMPABLE, as after an exec
report = keep_reachable(Path(sys.argv[1], "report"))
enter_memory_root(needed_paths(Path("/absent"), []))
subprocess.run(["/usr/bin/python3", "-c", "import sqlite3, ssl"], check=True)
assert not os.path.exists(sys.argv[1])
report.write_text(Path("/proc/self/mounts").read_text())
"""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chmod(folder, 0o777)
        before = set(Path("/dev/shm").glob("mayfly-bench-*"))
        subprocess.run(["/usr/bin/python3", "-IBSc", program, folder], check=True)
        mounts = [line.split()[1:3] for line in Path(folder, "report").read_text().splitlines()]
    assert [each for each in mounts if not each[0].startswith(("/dev", "/proc", "/sys"))] == [
        ["/", "tmpfs"]]
    assert set(Path("/dev/shm").glob("mayfly-bench-*")) == before
