"""`mayfly --emulate` runs a job in the rig, as if it ran here."""
import pytest

from support.batches import by_line, jsonl, sh
from support.command import Result
from support.files import tree
from support.host import kvm_works
from support.shapes import SMALL


def templates(mayfly):
    return {path: path.stat().st_mtime_ns for path in mayfly.home.rglob("*.snapshot")}


@pytest.mark.skipif(kvm_works(), reason="this host needs no emulation")
@pytest.mark.hang_guard(600)
def test_streams_files_and_templates_cross_into_the_rig(mayfly, tmp_path_factory):
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    (elsewhere / "input").write_text("file")
    (mayfly.folder / "job.sh").write_text("cat; echo err >&2; cp input out/copy; exit 3")
    job = [SMALL, "--in", elsewhere / "input", "--out", elsewhere / "out", "job.sh"]

    done = mayfly("--emulate", "run", "--result", elsewhere / "result", job, input=b"\0\xff\r\n")
    assert (done.returncode, done.stdout, done.stderr) == (3, b"\0\xff\r\n", b"err\n")
    Result((elsewhere / "result").read_text(), done.returncode).expect("failed", emulated=True)
    assert tree(elsewhere / "out") == {"copy": b"file"}
    built = templates(mayfly)
    assert len(built) == 1

    mayfly.using(MAYFLY_EMULATE="1").result(job).expect(
        "failed", status=3, emulated=True, start="warm", isolation="microvm")
    assert templates(mayfly) == built


@pytest.mark.skipif(kvm_works(), reason="this host needs no emulation")
@pytest.mark.hang_guard(600)
def test_a_batch_runs_in_one_rig_and_resumes_outside_it(mayfly, tmp_path_factory):
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    (elsewhere / "jobs").write_bytes(jsonl([sh("echo hi"), {}]))
    batch = ["batch", elsewhere / "jobs", SMALL, "-o", elsewhere / "out", "--resume"]
    assert mayfly("--emulate", batch).returncode == 1
    assert by_line((elsewhere / "out").read_bytes(), "verdict", "isolation", "emulated") \
        == [("ok", "microvm", True), ("invalid", None, True)]
    assert b"(2 from before)" in mayfly(batch, "--isolation", "container").stderr
