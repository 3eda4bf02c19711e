"""The audit log's chain and commands. A job with no such image is recorded, with no sandbox."""
import hashlib
import json
import re
import resource
import subprocess
import tarfile

import pytest

from support.command import complaint, shell

UNRUNNABLE = ["run", "--image", "missing", "--", "true"]


@pytest.fixture
def mayfly(mayfly, tmp_path):
    return mayfly.using(MAYFLY_HOME=tmp_path / "home", MAYFLY_ISOLATION="container")


def fill(mayfly, count, *options):
    for _ in range(count):
        mayfly(UNRUNNABLE[0], options, UNRUNNABLE[1:])
    return mayfly.home / "audit.jsonl"


def shown(mayfly, *options):
    return json.loads(mayfly("audit", "show", "--json", options).stdout)


def head(mayfly, *options):
    done = mayfly("audit", "verify", options)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode().strip()


def damage(mayfly, *options):
    done = mayfly("audit", "verify", options)
    assert (done.returncode, done.stdout) == (1, b"")
    return done.stderr.decode()


def test_the_chain_is_as_documented(mayfly):
    assert (head(mayfly), shown(mayfly)) == ("0" * 64, [])
    previous = "0" * 64
    for number, line in enumerate(fill(mayfly, 3).read_bytes().splitlines(), 1):
        record = json.loads(line)
        assert (record["version"], record["seq"], record["prev"]) == (1, number, previous)
        previous = hashlib.sha256(line[:line.rindex(b', "hash"')]).hexdigest()
        assert record["hash"] == previous
    assert head(mayfly) == previous


@pytest.mark.parametrize("change, line, cause", [
    (lambda a, b, c: [a, b.replace("invalid", "ok"), c], 2, "edited"),
    (lambda a, b, c: [a, b, c.replace("invalid", "ok")], 3, "edited"),
    (lambda a, b, c: [a, c], 2, "removed"),
    (lambda a, b, c: [b, c], 1, "missing"),
    (lambda a, b, c: [a, c, b], 2, "reordered"),
    (lambda a, b, c: [a, b, b, c], 3, "reordered"),
    (lambda a, b, c: [a, b, c, "{}\n"], 4, "by hand"),
])
def test_tampering_is_found_and_later_records_do_not_hide_it(mayfly, change, line, cause):
    log = fill(mayfly, 3)
    log.write_text("".join(change(*log.read_text().splitlines(True))))
    for _ in range(2):
        found = damage(mayfly)
        assert f"line {line}:" in found and cause in found
        fill(mayfly, 1)


def test_a_kept_head_catches_a_cut_off_tail(mayfly):
    log = fill(mayfly, 2)
    kept = head(mayfly)
    fill(mayfly, 1)
    assert head(mayfly, "--head", kept) != kept
    log.write_text(log.read_text().splitlines(True)[0])
    assert "cut off" in damage(mayfly, "--head", kept)


def test_a_torn_line_is_mended_and_that_is_recorded(mayfly):
    log = fill(mayfly, 2)
    log.write_bytes(log.read_bytes()[:-40])
    assert "torn" in damage(mayfly)
    fill(mayfly, 1)
    assert [record["event"] for record in shown(mayfly)] == ["job", "repair", "job"]
    assert head(mayfly) == shown(mayfly)[-1]["hash"]


def test_concurrent_writers_rotate_without_breaking_the_chain(mayfly):
    mayfly = mayfly.using(MAYFLY_AUDIT_ROTATE="2K")
    for process in [mayfly.popen(UNRUNNABLE) for _ in range(40)]:
        process.wait()
    records = shown(mayfly)
    assert [record["seq"] for record in records] == list(range(1, 41))
    assert head(mayfly) == records[-1]["hash"]

    oldest, second, *_ = sorted(mayfly.home.glob("audit-*.jsonl"))
    last_moved = json.loads(oldest.read_text().splitlines()[-1])["hash"]
    oldest.unlink()
    assert second.name in damage(mayfly)
    assert head(mayfly, "--from", last_moved) == records[-1]["hash"]


def test_a_crash_in_the_middle_of_rotating_loses_nothing(mayfly):
    fill(mayfly, 2).rename(mayfly.home / "audit-000000000002.jsonl")
    fill(mayfly, 1)
    assert head(mayfly) == shown(mayfly)[2]["hash"]


def test_show_filters_by_tenant_verdict_and_time(mayfly):
    fill(mayfly, 2, "--tenant", "acme")
    mayfly.run(shell("exit 3"))
    [job] = shown(mayfly, "--verdict", "failed")
    assert (job["tenant"], job["exit_code"]) == ("default", 3)
    assert len(shown(mayfly, "--tenant", "acme", "--since", "1h")) == 2
    assert shown(mayfly, "--since", job["time"]) == [job]
    assert len(shown(mayfly, "--until", job["time"].replace("Z", "+00:00"))) == 3
    assert shown(mayfly, "--until", "2001-01-01") == []
    assert b"verdict=failed" in mayfly("audit", "show", "--job", job["job_id"]).stdout
    assert "yesterday" in complaint(mayfly("audit", "show", "--since", "yesterday"))
    assert "02-31" in complaint(mayfly("audit", "show", "--since", "2031-02-31"))
    assert len(shown(mayfly, "--event", "Job")) == 3
    assert "not an event" in complaint(mayfly("audit", "show", "--event", "connections"))


def test_a_job_does_not_run_if_the_log_cannot_be_written(mayfly):
    log = fill(mayfly, 1)
    before, room = log.read_bytes(), log.stat().st_size + 50
    done = mayfly.run(shell("echo ran"), preexec_fn=lambda: resource.setrlimit(
        resource.RLIMIT_FSIZE, (room, room)))
    assert "cannot write the audit log" in complaint(done)
    assert log.read_bytes() == before
    log.unlink()
    log.symlink_to("/dev/null")
    assert "not a regular file" in complaint(mayfly.run(shell("echo ran")))


def write_root(path):
    with tarfile.open(path, "w") as archive:
        archive.addfile(tarfile.TarInfo("etc/empty"))


def test_a_label_reaches_the_file_as_ascii(mayfly):
    label = "a\u202eb\u009b2J\U0001f600"
    job = {"id": label, "image": "missing", "command": "true"}
    mayfly("batch", "-", input=json.dumps(job, ensure_ascii=False).encode())
    assert (mayfly.home / "audit.jsonl").read_bytes().isascii()
    assert [record["label"] for record in shown(mayfly)] == [label]
    assert head(mayfly)


def test_changes_to_images_and_tokens_are_recorded(mayfly, tmp_path):
    write_root(tmp_path / "root")
    token = json.loads(mayfly("token", "add", "acme", "--role", "admin", "--json").stdout)
    for words in (["token", "revoke", token["token"]],
                  ["image", "import", "--tenant", "acme", "root", "mine"],
                  ["image", "rm", "--tenant", "acme", "mine"]):
        assert mayfly(words).returncode == 0
    records = shown(mayfly, "--event", "action", "--tenant", "acme")
    assert [(each["action"], each.get("token") or each["image"]) for each in records] == [
        ("token_add", token["id"]), ("token_revoke", token["id"]),
        ("image_import", "mine"), ("image_rm", "mine")]
    assert records[0]["role"] == "admin" and records[2]["image_hash"].startswith("sha256:")
    assert token["token"] not in (mayfly.home / "audit.jsonl").read_text()


def test_with_no_log_nothing_is_added_and_all_can_be_removed(mayfly, tmp_path):
    write_root(tmp_path / "root")
    token = mayfly("token", "add", "acme").stdout.strip()
    assert mayfly("image", "import", "root", "old").returncode == 0
    (mayfly.home / "audit.jsonl").unlink()
    (mayfly.home / "audit.jsonl").mkdir()
    for words in (["token", "add", "acme"], ["image", "import", "root", "new"]):
        done = mayfly(words)
        assert "audit log" in complaint(done) and done.stdout == b""
    assert mayfly("token", "revoke", token).returncode == 0
    assert mayfly("image", "rm", "old").returncode == 0
    assert json.loads(mayfly("token", "ls", "--json").stdout) == []
    assert all(each["builtin"] for each in json.loads(mayfly("image", "ls", "--json").stdout))


def test_the_service_syncs_a_jobs_records_before_its_result(serve, mayfly, tmp_path):
    trace = tmp_path / "trace"
    service = serve()
    tracer = subprocess.Popen(["strace", "-fy", "-b", "execve", "-e", "trace=write,fsync,fdatasync",
                               "-o", trace, "-p", str(service.process.pid)], stderr=subprocess.PIPE)
    try:
        assert b"attached" in tracer.stderr.readline()
        assert service.run({"command": "true"})["verdict"] == "ok"
    finally:
        tracer.terminate()
        tracer.communicate()
    calls = re.findall(r"(write|sync)\(\d+<[^>]*/(audit.jsonl|service.db-wal)>", trace.read_text())
    assert calls[-3:] == [("write", "audit.jsonl"), ("sync", "audit.jsonl"),
                          ("sync", "service.db-wal")]
