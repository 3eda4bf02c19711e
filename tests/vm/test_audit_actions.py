"""Work on lasting sandboxes leaves whole records, from the command line and over HTTP."""
import json

import pytest

from support.policies import rule, set_policy
from support.sandbox import succeed
from support.service_sandboxes import Box, tidy  # noqa: F401
from support.shapes import SMALL


@pytest.fixture
def since(mayfly):
    """Gives the records that have been written since the test began."""
    log = mayfly.home / "audit.jsonl"
    known = log.stat().st_size if log.exists() else 0
    return lambda: [json.loads(line) for line in log.read_bytes()[known:].splitlines()]


def deeds(records):
    return [(each.get("operation") or each["action"], each.get("decision") or each.get("verdict"))
            for each in records]


@pytest.mark.every_level
def test_each_call_over_http_has_its_actor_and_its_end(serve, level, since):
    tenant = serve(isolation=level).tenant("acme")
    box = Box.create(tenant)
    box.write("private-name", b"")
    box.read("private-name")
    assert tenant.delete(box.path).status == 204
    added, *records = since()
    assert deeds(records) == [("create", "run"), ("create", "ok"), ("cp", "run"), ("cp", "ok"),
                              ("cp_out", None), ("rm", None)]
    assert records[1]["new_sandbox"] == box.id
    assert [each["sandbox"] for each in records[2:]] == [box.id] * 4
    assert {(each["tenant"], each["actor"]) for each in records} == {
        ("acme", f"token:{added['token']}")}
    assert "private-name" not in repr(records)


def test_forks_and_snapshots_are_recorded(mayfly, since):
    box = succeed(mayfly("create", SMALL)).strip()
    fork = succeed(mayfly("fork", box)).strip()
    succeed(mayfly("snapshot", box, "recorded"))
    succeed(mayfly("snapshots", "rm", "recorded"))
    records = since()[2:]
    assert deeds(records) == [("fork", "run"), ("fork", "ok"), ("snapshot", None),
                              ("snapshot_rm", None)]
    assert (records[1]["sandbox"], records[1]["new_sandbox"]) == (box, fork)
    assert records[2]["snapshot"] == records[3]["snapshot"] == "recorded"


@pytest.mark.every_level
def test_a_refused_call_has_its_end_too(mayfly, since):
    mayfly("create", "--image", "missing")
    set_policy(mayfly, rule("deny", when={"operation": "create"}))
    mayfly("create")
    assert deeds(each for each in since() if each["event"] == "job") == [
        ("create", "invalid"), ("create", "denied")]
