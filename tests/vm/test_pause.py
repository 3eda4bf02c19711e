"""Labels, a timeout that moves, and pausing."""
import json
import os
import signal

import pytest

from support.host import wait_until
from support.policies import set_policy
from support.sandbox import Sandbox, create, succeed  # noqa: F401
from support.service_sandboxes import Box, tidy  # noqa: F401
from support.shapes import SMALL


def state(box):
    return (box.listed() or {}).get("state")


def is_alive(pid):
    try:
        return "Z" not in open(f"/proc/{pid}/stat").read().rpartition(")")[2].split()[0]
    except OSError:
        return False


@pytest.mark.every_level
def test_labels_find_a_sandbox_whose_end_can_move(mayfly, create):  # noqa: F811
    box = create("--label", "task=a=b", "-l", "who=me", "--lifetime", "1h")
    create("-l", "task=2")

    def found(*labels):
        rows = json.loads(succeed(mayfly("ps", "--json", [["-l", each] for each in labels])))
        return [row["id"] for row in rows]

    assert (found("task=a=b", "who"), len(found("task")), found("who=you")) == ([box.id], 2, [])
    before = box.listed()["expires"]
    box("extend", "2h")
    assert (box.listed()["expires"] > before, box.listed()["idle_timeout"]) == (True, 7200)
    set_policy(mayfly, tenants={"*": {"max_lifetime": "3h"}})
    assert b"max_lifetime" in mayfly("extend", box.id, "4h").stderr
    box("extend", "100ms")
    wait_until(lambda: not box.listed())


def test_a_paused_sandbox_has_no_process_and_resumes_whole(mayfly, create):  # noqa: F811
    box = create("-l", "a=b")
    pid = box.start("echo before; cat", "--open-stdin")
    box.result("--keep", "-c", "x = 42; open('note', 'w').write('kept')").expect("ok")
    running = mayfly.popen("exec", box.id, "--", "sh", "-c", "echo up; sleep 1000")
    assert running.stdout.readline() == b"up\n"
    keeper = box.listed()["keeper_pid"]
    box("pause")
    box("pause")
    assert running.wait() != 0
    wait_until(lambda: not is_alive(keeper))
    succeed(mayfly("gc"))
    assert (state(box), box.listed()["labels"]) == ("paused", {"a": "b"})

    users = [mayfly.popen("exec", box.id, "--", "cat", "note") for _ in range(3)]
    assert [each.communicate() for each in users] == [(b"kept", b"")] * 3
    box.result("--keep", "-c", "x").expect("ok", stdout="42\n")
    assert box("attach", pid, input=b"after") == "before\nafter"

    box("pause")
    box("resume", "--cold")
    assert (box("fs cat", "note"), box.json("ps")) == ("kept", [])
    box("pause")
    succeed(mayfly("rm", box.id))
    assert not list(mayfly.home.glob(f"sandboxes/{box.id}*"))


def test_it_pauses_when_idle_or_told_to_stop(create):  # noqa: F811
    box = create("--on-idle", "pause", "--idle-timeout", "1s")
    box.sh("echo kept >note")
    wait_until(lambda: state(box) == "paused")
    fork = Sandbox(box.mayfly, box.mayfly("fork", box.id, "--idle-timeout", "1h"))
    os.kill(fork.listed()["keeper_pid"], signal.SIGTERM)
    wait_until(lambda: state(fork) != "running")
    assert fork.sh("cat note") == "kept\n"


def test_a_kill_during_either_step_loses_nothing(mayfly, create):  # noqa: F811
    box = create()
    box.sh("echo kept >note")
    pausing = mayfly.popen("pause", box.id)
    while not list(mayfly.home.glob(f"sandboxes/{box.id}.paus*")):
        pass
    pausing.kill()
    assert box.sh("cat note") == "kept\n"  # which waits for the pause, and then resumes it
    box("pause")

    resuming = mayfly.popen("resume", box.id)
    while resuming.poll() is None and not (mayfly.home / f"sandboxes/{box.id}.sock").exists():
        pass
    resuming.kill()
    box("pause")
    box("resume")
    os.kill(box.listed()["keeper_pid"], signal.SIGKILL)
    wait_until(lambda: state(box) != "running")
    assert box.sh("cat note") == "kept\n"


def test_a_paused_sandbox_counts_as_storage_and_not_as_a_sandbox(serve):
    service = serve(SMALL, "--ready", 0, isolation="microvm",
                    policy={"tenants": {"*": {"max_sandboxes": 1}}})

    def quota_at(box, route):
        return service.post(f"{box.path}/{route}").json(429)["error"]["quota"]

    first = Box.create(service, on_idle="pause")
    size = service.post(f"{first.path}/pause").json()["size_bytes"]
    second = Box.create(service)
    assert quota_at(first, "resume") == "max_sandboxes"
    service.post(f"{second.path}/pause").json()

    # A client that hangs up does not free the place of the sandbox that it has woken.
    resuming = service.send("POST", f"{first.path}/resume")
    while not (service.mayfly.home / f"sandboxes/{first.id}.json").exists():
        pass
    resuming.close()
    assert quota_at(second, "resume") == "max_sandboxes"
    wait_until(lambda: service.get(first.path).json()["state"] == "running")

    service.stop()
    service.start()
    service.reload({"tenants": {"*": {"max_storage": size * 3 // 2}}})
    assert quota_at(first, "pause") == "max_storage"
    assert first.sh("echo up") == "up\n"
    service.reload({"tenants": {"*": {"max_storage": "1M"}}})
    succeed(service.mayfly("pause", first.id))
    assert quota_at(first, "resume") == "max_storage"
    service.delete(second.path)
    service.post(f"{first.path}/resume").json()
