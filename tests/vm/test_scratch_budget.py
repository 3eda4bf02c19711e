"""What guests write counts against their tenant's share of the host's disk."""
import json
import os
import re
import shutil
import subprocess

import pytest

from support.command import MIB, shell
from support.host import monitors, read_proc, wait_until
from support.marks import needs_root
from support.service import eventually
from support.service_sandboxes import Box
from support.shapes import SMALL, SMALL_DISK


def write(megabytes):
    return f"yes | dd of=file bs=1M count={megabytes} iflag=fullblock conv=fsync status=none"


def cpu_seconds(pid):
    ticks = read_proc(pid, "stat").rpartition(")")[2].split()[11:13]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def max_file_size(pid):
    soft, hard = re.search(r"Max file size +(\S+) +(\S+)", read_proc(pid, "limits")).groups()
    assert soft == hard
    return int(hard)


def test_the_kernel_caps_a_jobs_scratch_file_at_its_disk(mayfly):
    job = mayfly.popen("run", SMALL, shell("echo; exec sleep 1000"))
    job.stdout.readline()
    [cap] = [max_file_size(pid) for pid in wait_until(lambda: len(monitors(job.pid)) == 1
                                                      and monitors(job.pid))]
    assert SMALL_DISK < cap < SMALL_DISK * 1.05


@pytest.fixture
def cramped(mayfly, tmp_path):
    """Has a state folder on a file system of its own. `.leave(BYTES)` sets the room on that."""
    disk = tmp_path / "disk"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=400M", "tmpfs", disk], check=True)
    cramped = mayfly.using(MAYFLY_HOME=disk)
    cramped.room = lambda: shutil.disk_usage(disk).free - 400 * MIB // 20

    def leave(room):
        (disk / "filler").unlink(missing_ok=True)
        subprocess.run(["fallocate", "-l", str(cramped.room() - room), disk / "filler"], check=True)

    cramped.leave = leave
    yield cramped
    subprocess.run(["umount", "--lazy", disk], check=True)


@needs_root
@pytest.mark.hang_guard(600)
def test_a_tenant_that_fills_its_share_stops_no_other(cramped, serve):
    service = serve(SMALL, isolation="microvm", mayfly=cramped)
    greedy, quiet = service.using(tenant="greedy"), service.using(tenant="quiet")
    box = Box.create(greedy)
    try:
        # Its bill starts with the building of its template.
        [usage] = eventually(lambda: greedy.get("/v1/usage").json()["usage"])
        [row] = json.loads(cramped("ps", "--json", "--all-tenants").stdout)
        assert usage["cpu_seconds"] > 2 * sum(map(cpu_seconds, monitors(row["keeper_pid"]))) + 0.02
        assert quiet.run({"command": "true"})["verdict"] == "ok"

        fork = Box(greedy, greedy.post(f"{box.path}/fork", {}))
        assert fork.sh("echo forked") == "forked\n"
        cramped.leave(16 * MIB)
        # The fork's state alone takes up the tenant's share of that.
        result = greedy.run({"command": write(6)})
        assert result["verdict"] == "error" and "share of the host's disk" in result["message"]
        assert greedy.run({"command": write(1)})["verdict"] == "ok"
        assert quiet.run({"command": write(6)})["verdict"] == "ok"
        for call, body in (("fork", {}), ("snapshot", {"name": "large"})):
            reply = greedy.post(f"{box.path}/{call}", body)
            reply.refused(429, "quota_exceeded")
            assert reply.json(429)["error"]["quota"] == "host_disk"
        assert box.sh("echo alive") == "alive\n"

        greedy.delete(fork.path)
        wait_until(lambda: cramped.room() > 40 * MIB)
        cramped.leave(16 * MIB)
        assert greedy.run({"command": write(6)})["verdict"] == "ok"
        result = box.exec(command=write(24))
        assert result["verdict"] == "error" and "share of the host's disk" in result["message"]
    finally:
        for sandbox in greedy.get("/v1/sandboxes").json()["sandboxes"]:
            greedy.delete(f"/v1/sandboxes/{sandbox['id']}")
