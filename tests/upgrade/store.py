"""Has a release store everything that it can, and then installs today's programs over it."""
import json
from pathlib import Path
from types import SimpleNamespace

from support import images
from support.batches import jsonl, sh
from support.host import wait_until
from support.policies import rule
from support.sandbox import Sandbox, succeed
from support.service import shell_job
from support.service_sandboxes import Box
from support.shapes import SMALL
from support.wheels import make_wheel
from upgrade.builds import TODAY, service_of, write_config
from upgrade.tour import tour_microvm

POLICY = {"version": 1,
          "rules": [rule("approve", match="risky"), rule("deny", match="banned", message="No.")],
          "tenants": {"acme": {"max_memory": "128M"}}}
LANGUAGES = {"version": 1, "languages": [
    {"name": "sed", "extensions": ["sed"], "image": "python", "run": ["sed", "-f", "{source}"]}]}
# A process that shows, each time that it is asked, that it has kept its memory and its pipes.
COUNTER = "n=40; while read line <ask; do n=$((n + 1)); echo $n >answer; done"
COUNT = "echo >ask; cat answer"
BLOB = bytes(range(256)) * 1024
KEYED_JOB, KEY = shell_job("echo keyed"), {"Idempotency-Key": "once"}
BATCH = ["batch", "jobs", "-o", "results", "--resume", "-j", 1, SMALL]
APP_SHAPE = [SMALL, "--cpus", 2]
LISTINGS = ["image ls", "image ls --tenant acme", "ps --all-tenants", "snapshots --all-tenants",
            "token ls", "approvals", "audit show"]


def listings(mayfly):
    return {command: json.loads(succeed(mayfly(command.split(), "--json"))) for command in LISTINGS}


def store_images(mayfly, level):
    layers = [images.tar(images.folder("bin"),
                         images.file("bin/busybox", Path("/bin/busybox").read_bytes(), mode=0o755),
                         *(images.symlink(f"bin/{name}", "busybox") for name in ("sh", "cat"))),
              images.tar(images.folder("srv"), images.file("srv/note", b"layered", uid=7))]
    layout = images.layout(mayfly.folder / "layout", *layers, User="7", WorkingDir="/srv",
                           Env=["PATH=/bin", "WHO=app"], Entrypoint=["sh", "-c"],
                           Cmd=["echo $WHO $(busybox id -u) $(cat note)"])
    images.imported(mayfly, layout, "app")
    images.imported(mayfly, layout, "private", "--tenant", "acme")
    # Building takes minutes under emulation, and its result is an image like the others.
    if level == "container":
        wheel = make_wheel(mayfly.folder / "wheels", "tool", "VALUE = 'built'")
        done = mayfly("image", "build", "built", "--pip", wheel, "--preload", "tool")
        assert done.returncode == 0, done.stderr


def store_sandboxes(mayfly, level):
    (mayfly.folder / "blob").write_bytes(BLOB)
    box = Sandbox(mayfly, mayfly("create", SMALL, "--in", "blob", "-e", "WHO=box",
                                 "--idle-timeout", "1h"))
    box.sh("mkfifo ask answer")
    box.sh(COUNTER, "--detach")
    box.result("--keep", "-c", "import math; kept = [6, 7]").expect("ok")
    online = Sandbox(mayfly, mayfly("create", SMALL, "--allow", "allowed.test:443",
                                    "--idle-timeout", "1h"))
    # Checksums are slow under emulation, so all snapshots but one are of this small image.
    app = Sandbox(mayfly, mayfly("create", APP_SHAPE, "--image", "app", "--idle-timeout", "1h"))
    app.sh("echo saved >/tmp/note", "--no-entrypoint")
    if level == "microvm":
        succeed(mayfly("snapshot", box.id, "prepared"))
    return box, online, app


def store_batch(mayfly):
    """Killed with two results of four, and in the middle of writing a third."""
    codes = ["echo first $N", "echo second $N; exit 3", "sleep $N; echo third $N", "echo last $N"]
    (mayfly.folder / "jobs").write_bytes(jsonl(sh(code, id=f"é{number}")
                                               for number, code in enumerate(codes)))
    results = mayfly.folder / "results"
    batch = mayfly.popen(BATCH, "-e", "N=1000")
    wait_until(lambda: results.exists() and results.read_bytes().count(b"\n") == 2)
    batch.kill()
    batch.wait()
    finished = results.read_bytes()
    results.write_bytes(finished + b'{"line": 3, "id"')
    return finished


def store_service(mayfly, level, app):
    """Killed with a job in each state, so that its last writes are in the write-ahead log."""
    with service_of(mayfly, "-j", 1, SMALL) as service:
        tokens = {role: service.token("default", role) for role in ("user", "approver", "admin")}
        tokens.update(acme=service.token("acme"), revoked=service.token("default"))
        succeed(mayfly("token", "revoke", tokens["revoked"].split("_")[1]))
        answers = tour_microvm(mayfly, service, app.id, "of-app") if level == "microvm" else None
        user = service.tcp.using(token=tokens["user"])
        box = Box.create(user, files={"note": "over HTTP"}, idle_timeout="1h")
        large = shell_job(r"seq 30000; printf '\377' >&2; echo made >out/file",
                          id="large", meta={"seed": 2**64 - 1})
        done = [user.submit(large), user.submit(KEYED_JOB, KEY)]
        assert [user.result(job)["verdict"] for job in done] == ["ok", "ok"]
        running = user.occupy()
        queued = [user.submit(shell_job("cat - note", stdin=f"{number} ", files={"note": "queued"}))
                  for number in range(2)]
        queued_exec = user.post(f"{box.path}/exec?wait=false", {"command": "cat note"}).json(202)
        # An approval covers the image, and only a built-in one can change with an upgrade.
        held = [user.await_state(user.submit(shell_job(f"echo risky {number}", image=image)),
                                 "pending_approval")
                for number, image in enumerate(["app", "app", "python"])]
        paths = [box.path, "/v1/snapshots", *(f"/v1/jobs/{job}" for job in done + held)]
        return SimpleNamespace(
            tokens=tokens, box=box.path, done=done, running=running, queued=queued, held=held,
            queued_exec=queued_exec["job_id"], usage=user.get("/v1/usage").json()["usage"],
            approvals=service.get("/v1/approvals").json(), jobs=user.get("/v1/jobs").json()["jobs"],
            replies={path: user.get(path).json() for path in paths}, microvm_answers=answers)


def store_and_upgrade(release, mayfly, level):
    """`mayfly` is the release's command until this returns, and today's from then on."""
    prefix = mayfly.program.parents[1]
    release.install(prefix)
    write_config(mayfly, "policy.json", POLICY)
    write_config(mayfly, "languages.json", LANGUAGES)
    rotating = mayfly.using(MAYFLY_AUDIT_ROTATE="4K")
    store_images(mayfly, level)
    box, online, app = store_sandboxes(rotating, level)
    stored = SimpleNamespace(mayfly=mayfly, box=box, online=online, app=app,
                             batch=store_batch(rotating), service=store_service(mayfly, level, app))
    stored.listings = listings(mayfly)
    stored.audit_head = succeed_with_notes(mayfly("audit", "verify")).strip()

    TODAY.install(prefix)
    # Without these notes, today's checksums must agree with the release's.
    for note in mayfly.home.glob("snapshots/default/of-app/*.checked"):
        note.unlink()
    # Whatever `gc` mistakes for rubbish is then missed by a test.
    succeed_with_notes(mayfly("gc"))
    stored.listings_today = listings(mayfly)
    return stored


def succeed_with_notes(done):
    assert done.returncode == 0, done.stderr
    return done.stdout.decode()
