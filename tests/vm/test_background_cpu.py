"""What an exec leaves running is held to the tenant's max_cpu_time."""
import json

import pytest

from support.host import wait_until
from support.marks import slow_in_rig
from support.policies import set_policy
from support.sandbox import create  # noqa: F401

LIMIT = 3  # emulated or under gVisor, even a shell can need a good part of a second
SPIN = "yes >/dev/null & echo $! >pid"
IS_ALIVE = "grep -qs '^State:.[^Z]' /proc/$(cat {})/status"


def limit_cpu_time(mayfly, seconds):
    set_policy(mayfly, tenants={"*": {"max_cpu_time": seconds}})


def is_running(box, pid_file="pid"):
    result = box.result("--", "sh", "-c", IS_ALIVE.format(pid_file))
    assert result["verdict"] in ("ok", "failed"), result
    return result["verdict"] == "ok"


@pytest.mark.every_level
def test_a_busy_leftover_is_killed_and_an_idle_one_stays(mayfly, create):  # noqa: F811
    limit_cpu_time(mayfly, LIMIT)
    box = create()
    box.sh("sleep 1000 & echo $! >idle")
    box.sh(SPIN)
    wait_until(lambda: not is_running(box))
    assert is_running(box, "idle")


@pytest.mark.every_level
def test_the_kept_interpreter_cannot_spin_between_calls(mayfly, create):  # noqa: F811
    box = create()
    box.result("--keep", "-c", "import os; x = 1").expect("ok")
    limit_cpu_time(mayfly, LIMIT)
    box.result("--keep", "-c", f"os.system({SPIN!r})").expect("ok")
    wait_until(lambda: not is_running(box))
    set_policy(mayfly)
    assert "variables were lost" in box.result("--keep", "-c", "x").expect("failed")["stderr"]


@pytest.mark.every_level
def test_the_host_ends_a_sandbox_past_the_limit(mayfly, create, level, request):  # noqa: F811
    box = create()
    if level in ("microvm", "dedicated"):
        limit_cpu_time(mayfly, 1)
        box.sh(f"{SPIN}; cat pid >/sys/fs/cgroup/cgroup.procs", "--user", "root")
    else:
        request.getfixturevalue("cgroups")
        # Here a job cannot get away from its agent, so this one starts before there is a policy.
        box.sh(f"{SPIN}; {SPIN}; {SPIN}")
        limit_cpu_time(mayfly, 1)
        box.sh("true")
    wait_until(lambda: not box.listed())
    records = map(json.loads, (mayfly.home / "audit.jsonl").read_text().splitlines())
    assert {"job_id": box.id, "limit": "cpu_time"} in [
        {key: record.get(key) for key in ("job_id", "limit")} for record in records]


@slow_in_rig
@pytest.mark.every_level
def test_without_a_policy_cpu_time_does_not_bound_a_leftover(create):  # noqa: F811
    box = create()
    box.sh("sh -c 'ulimit -St 2; trap \"touch done; exit\" XCPU; while :; do :; done' &",
           "--cpu-time", 1)
    wait_until(lambda: box.result("--", "test", "-e", "done")["verdict"] == "ok")
