"""No tenant makes the cache of templates grow past its size, or builds templates for nothing."""
import pytest

from support.command import MIB, complaint
from support.service import eventually
from support.service_sandboxes import SMALL
from support.shapes import SMALL_DISK, SMALL_MEMORY

CACHE = 120 * MIB  # three small templates


def templates(mayfly, tenant):
    return {path.name: path.stat().st_ino
            for path in mayfly.home.glob(f"templates/*.{tenant}.snapshot")}


def run(client, disk=SMALL_DISK):
    result = client.run({"command": "true", "memory": SMALL_MEMORY, "disk": disk})
    assert (result["verdict"], result["start"]) == ("ok", "warm"), result


def usage(client):
    [row] = client.get("/v1/usage").json()["usage"]
    return row


@pytest.mark.hang_guard(600)
def test_a_tenant_that_asks_for_many_shapes_replaces_its_own_and_pays(serve, fresh_mayfly):
    mayfly = fresh_mayfly.using(MAYFLY_TEMPLATE_CACHE=str(CACHE))
    service = serve("--ready", 0, isolation="microvm", mayfly=mayfly)
    quiet, greedy = service.using(tenant="quiet"), service.using(tenant="greedy")
    run(quiet)
    before = templates(mayfly, "quiet")
    with_build = usage(quiet)

    run(greedy, SMALL_DISK + 1)
    first = templates(mayfly, "greedy")
    run(greedy, SMALL_DISK + 2)
    assert templates(mayfly, "greedy") == first
    run(greedy, SMALL_DISK + MIB)
    assert len(templates(mayfly, "greedy").keys() - first.keys()) == 1
    assert len(templates(mayfly, "greedy")) == 1
    assert sum(path.stat().st_blocks * 512 for path in mayfly.home.glob("templates/*")) <= CACHE

    run(quiet)
    assert len(before) == 1 and templates(mayfly, "quiet") == before
    # A boot is many times the work of `true` in a clone, on any host.
    for field in ("cpu_seconds", "sandbox_seconds"):
        assert with_build[field] > 2 * (usage(quiet)[field] - with_build[field])


def test_a_sandbox_that_fails_to_start_pays_for_its_build(serve):
    service = serve(isolation="microvm")
    reply = service.post("/v1/sandboxes", {**SMALL, "user": "no-such-user"})
    assert "no-such-user" in reply.refused(400, "bad_request")
    [row] = eventually(lambda: service.get("/v1/usage").json()["usage"])
    assert row["cpu_seconds"] > 0 and row["sandbox_seconds"] > 0


def test_a_size_that_is_none_is_named(mayfly):
    line = complaint(mayfly.using(MAYFLY_TEMPLATE_CACHE="lots").run("--", "true"))
    assert "MAYFLY_TEMPLATE_CACHE" in line and "256M" in line
