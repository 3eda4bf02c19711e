"""What a release stored works with today's programs, in containers and on microVMs.

Storing is slow, so the tests share one state folder. Those that only look at something come before
those that use it up."""
import json

import pytest

from support.batches import by_line
from support.command import Result, complaint, python
from support.host import kvm_works
from support.paths import LIB
from support.sandbox import Sandbox, succeed
from support.service import FOREVER, shell_job
from support.shapes import SMALL
from upgrade.builds import command_of, service_of
from upgrade.compare import assert_kept
from upgrade.store import (
    APP_SHAPE, BATCH, BLOB, COUNT, KEY, KEYED_JOB, store_and_upgrade, succeed_with_notes)
from upgrade.tour import KNOCK, VARYING, tour_microvm

# The first test also waits for all the storing.
pytestmark = [pytest.mark.hang_guard(900)]
every_level = pytest.mark.every_level

READ_NOTES = ["--no-entrypoint", "--", "sh", "-c", "cat /tmp/note /srv/note; busybox nproc"]


@pytest.fixture(scope="module")
def stored(release, level, tmp_path_factory):
    if level == "microvm" and not kvm_works():
        pytest.skip("KVM is unusable here: use tools/rig")
    folder = tmp_path_factory.mktemp("stored")
    with command_of(folder / "prefix", folder, level) as mayfly:
        yield store_and_upgrade(release, mayfly, level)


@pytest.fixture(scope="module")
def service(stored):
    """Today's, on the release's database."""
    with service_of(stored.mayfly, "-j", 2, SMALL) as service:
        yield service


@pytest.fixture
def user(stored, service):
    return service.tcp.using(token=stored.service.tokens["user"])


def assert_is_prepared(box):
    """It has what the release left in its sandbox: variables, files, settings and a process."""
    box.result("--keep", "-c", "math.prod(kept)").expect("ok", stdout="42\n")
    assert box.sh(f"echo $WHO; wc -c <blob; {COUNT}") == f"box\n{len(BLOB)}\n41\n"


@every_level
def test_every_listing_says_what_it_said(stored, level):
    empty = [command for command, rows in stored.listings.items() if not rows]
    assert empty == ([] if level == "microvm" else ["snapshots --all-tenants"])

    def named(command, rows):
        if command.startswith("image"):  # A later release may bring more built-in ones.
            return {row["name"]: row for row in rows if not row["builtin"]}
        # Sandboxes of the same second come in no fixed order.
        return {row["id"]: row for row in rows} if command.startswith("ps") else rows

    before, today = ({command: named(command, rows) for command, rows in listings.items()}
                     for listings in (stored.listings, stored.listings_today))
    assert_kept(before, today, ["folder"])


@every_level
def test_an_image_runs_with_its_settings(stored, level):
    mayfly = stored.mayfly
    assert mayfly.output(APP_SHAPE, "--image", "app") == "app 7 layered\n"
    mayfly.result("--image", "private").expect("invalid")
    succeed(mayfly("image", "rm", "--tenant", "acme", "private"))
    if level == "container":
        assert mayfly.output("--image", "built", python("import tool; tool.main()")) == "built\n"


@every_level
def test_the_policy_and_the_languages_hold(stored):
    assert "No." in stored.mayfly.result(python("banned")).expect("denied")["message"]
    stored.mayfly.result("--tenant", "acme", "--memory", "1G", python("")).expect("denied")
    assert stored.mayfly.output(SMALL, "--lang", "sed", "-c", "s/a/b/", input=b"a\n") == "b\n"


def test_a_snapshot_keeps_its_variables_and_processes(stored):
    mayfly = stored.mayfly
    mayfly.result("--from", "prepared", "--keep", python("kept")).expect("ok", stdout="[6, 7]\n")
    assert mayfly.output("--from", "prepared", "--in", "blob:in", "--", "cmp", "in", "blob") == ""
    box = Sandbox(mayfly, mayfly("create", "--from", "prepared"))
    box("pause")
    assert_is_prepared(box)
    succeed(mayfly("rm", box.id))


def test_a_snapshot_takes_a_network_and_says_that_it_cannot_take_a_secret(stored):
    options = ["--from", "prepared", "--allow", "*.test:443", "--allow", "a.test:443"]
    assert "a.test" in stored.mayfly.output(options, "--", "cat", "/etc/hosts")
    done = stored.mayfly.using(KEY="value").run(options, "--secret", "KEY@a.test:443", "--", "true")
    assert "cannot use secrets" in complaint(done)


@pytest.mark.parametrize("start", [[], ["--cold"]], ids=["warm", "cold"])
def test_a_snapshot_of_two_cpus_keeps_its_image_and_disk(stored, start):
    assert stored.mayfly.output(start, "--from", "of-app", READ_NOTES) == "saved\nlayered2\n"


def test_a_running_sandbox_can_be_forked(stored):
    mayfly = stored.mayfly
    fork = Sandbox(mayfly, mayfly("fork", stored.box.id))
    assert_is_prepared(fork)
    succeed(mayfly("rm", fork.id))


@every_level
def test_a_running_sandbox_serves_under_its_old_keeper(stored):
    mayfly, box = stored.mayfly, stored.box
    assert_is_prepared(box)
    succeed(mayfly("cp", "blob", f"{box.id}:copy"))
    succeed(mayfly("cp", f"{box.id}:copy", "back"))
    assert (mayfly.folder / "back").read_bytes() == BLOB
    box.sh("cmp blob given; ln -s blob link", "--in", "blob:given")
    assert "earlier release" in complaint(mayfly("cp", "-L", f"{box.id}:link", "."))
    for words in (["port", box.id, 8000], ["ps", box.id], ["fs", "ls", box.id],
                  ["extend", box.id, "1h"], ["exec", box.id, "--context", "a", "-c", "1"]):
        assert "create another" in complaint(mayfly(words))
    assert succeed(mayfly("fs", "cat", box.id, "/etc/hostname")) == "mayfly\n"
    box.sh("true", "--detach")
    done = mayfly("exec", box.id, "--json", "--", "sh", "-c", "cat >out/file", input=b"abc")
    Result(done.stdout, done.returncode).expect("ok", files_base64={"file": "YWJj"})
    box.result("--timeout", "200ms", "--", "sleep", "1000").expect("timeout")


@every_level
def test_a_running_sandbox_keeps_its_old_proxy_until_it_is_removed(stored):
    stored.online.result("-c", KNOCK).expect("ok", stdout="403\n")
    succeed(stored.mayfly("rm", stored.online.id))
    assert stored.online.listed() is None


@every_level
def test_a_batch_is_resumed(stored):
    succeed_with_notes(stored.mayfly(BATCH, "-e", "N=0"))
    results = (stored.mayfly.folder / "results").read_bytes()
    assert results.startswith(stored.batch)
    assert by_line(results, "id", "verdict", "stdout") == [
        ("é0", "ok", "first 1000\n"), ("é1", "failed", "second 1000\n"),
        ("é2", "ok", "third 0\n"), ("é3", "ok", "last 0\n")]


@every_level
def test_the_service_answers_as_it_did(stored, service, user):
    before = stored.service
    # In a tmpfs, a snapshot's holes take up room once a guest has touched them.
    assert_kept(before.replies, {path: user.get(path).json() for path in before.replies},
                ["size_bytes"])
    assert_kept(before.approvals, service.get("/v1/approvals").json())
    ids = [job["job_id"] for job in before.jobs]
    assert [job["job_id"] for job in user.get("/v1/jobs").json()["jobs"]
            if job["job_id"] in ids] == ids
    assert "".join(data["text"] for name, data in user.events(before.done[0])
                   if name == "stdout") == "".join(f"{number}\n" for number in range(1, 30001))
    assert service.sql("PRAGMA integrity_check") == [("ok",)]


def test_a_running_sandbox_can_be_saved_with_the_same_answers(stored, service):
    released = stored.service.microvm_answers
    assert released["POST /v1/sandboxes/{id}/snapshot"][0]["status"] == 201
    today = tour_microvm(stored.mayfly, service, stored.app.id, "late")
    assert_kept(released, today, [*VARYING, "name"])
    assert stored.mayfly.output("--from", "late", READ_NOTES) == "saved\nlayered2\n"
    assert service.delete("/v1/snapshots/late").status == 204


@every_level
def test_tokens_keep_their_tenants_and_roles(stored, service):
    def statuses(path, **headers):
        return {name: service.tcp.using(token=token, **headers).get(path).status
                for name, token in stored.service.tokens.items()}

    assert statuses(f"/v1/jobs/{stored.service.done[0]}") == {
        "user": 200, "approver": 200, "admin": 200, "acme": 404, "revoked": 401}
    assert statuses("/v1/approvals") == {
        "user": 403, "approver": 200, "admin": 200, "acme": 403, "revoked": 401}
    assert statuses("/v1/jobs", tenant="other") == {
        "user": 403, "approver": 403, "admin": 200, "acme": 403, "revoked": 401}


@every_level
def test_unfinished_jobs_run(stored, user):
    before = stored.service
    assert next(user.events(before.running)) == ("stdout", {"text": "started\n"})
    user.delete(f"/v1/jobs/{before.running}")
    assert user.result(before.running)["verdict"] == "cancelled"
    assert [user.result(job)["stdout"] for job in (*before.queued, before.queued_exec)] == [
        "0 queued", "1 queued", "over HTTP"]
    assert user.get(f"{before.box}/files/note").body == b"over HTTP"


@every_level
def test_held_jobs_can_be_decided(stored, service, user):
    approved, denied, on_built_in = stored.service.held
    approver = service.tcp.using(token=stored.service.tokens["approver"])
    approver.post(f"/v1/approvals/{approved}/approve").json()
    approver.post(f"/v1/approvals/{denied}/deny").json()
    assert user.result(approved)["stdout"] == "risky 0\n"
    assert user.result(denied)["verdict"] == "denied"

    (shown,) = (each for each in stored.service.approvals["approvals"]
                if on_built_in in json.dumps(each))
    today = json.loads((LIB / "images/python/image.json").read_text())["digest"]
    approver.post(f"/v1/approvals/{on_built_in}/approve").json()
    result = user.result(on_built_in)
    if today.removeprefix("sha256:") in json.dumps(shown):
        assert result["stdout"] == "risky 2\n"
    else:
        assert result["verdict"] == "denied" and "submit it again" in result["message"]


@every_level
def test_an_idempotency_key_still_names_its_job(stored, user):
    assert user.submit(KEYED_JOB, KEY) == stored.service.done[1]
    user.post("/v1/jobs", FOREVER, KEY).refused(409, "idempotency_conflict")


@every_level
def test_usage_goes_on_from_where_it_was(stored, user):
    (before,) = stored.service.usage
    assert user.run(shell_job(""))["verdict"] == "ok"
    (after,) = user.get("/v1/usage").json()["usage"]
    jobs = user.get("/v1/jobs?state=done").json()["jobs"]
    assert before["jobs"] == 2 and after["jobs"] >= sum(job["verdict"] == "ok" for job in jobs) > 2
    assert all(after[key] > before[key] > 0 for key in ("sandbox_seconds", "cpu_seconds"))


@every_level
def test_the_audit_chain_goes_on(stored):
    mayfly, before = stored.mayfly, stored.listings["audit show"]
    assert list(mayfly.home.glob("audit-*.jsonl")), "the release did not rotate its log"
    job = mayfly.result(python("banned"))["id"]
    head = succeed_with_notes(mayfly("audit", "verify", "--head", stored.audit_head))
    records = json.loads(succeed(mayfly("audit", "show", "--json")))
    assert records[:len(before)] == before and head.strip() != stored.audit_head
    assert job in [record.get("job_id") for record in records[len(before):]]


@every_level
@pytest.mark.parametrize("way", ["command", "service"])
def test_the_released_python_package_works(release, stored, service, level, way):
    mayfly = stored.mayfly.using(MAYFLY_PROGRAM=stored.mayfly.program)
    if way == "service":
        mayfly = mayfly.using(MAYFLY_PROGRAM="/nowhere", MAYFLY_URL=service.url,
                              MAYFLY_TOKEN=stored.service.tokens["user"])
    used = release.python("client.py", level, mayfly.program, environment=mayfly.environment)
    assert used.startswith(str(release.source))
