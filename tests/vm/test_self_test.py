"""`doctor --self-test`, on a host that works and on ones that do not."""
import errno
import json

import pytest

from support.host import MACHINE
from support.kvm_faults import injected
from support.marks import slow
from support.policies import await_held, finish, held, rule, set_policy

KVM_CREATE_VCPU = 0xAE41
TESTS = ["test: cold job", "test: warm job", "test: two vCPUs", "test: snapshot", "test: fork"]


def self_test(mayfly):
    done = mayfly("doctor", "--self-test", "--json")
    return done.returncode, {finding["name"]: finding for finding in json.loads(done.stdout)}


@slow
@pytest.mark.hang_guard(400)
def test_it_runs_real_jobs_and_leaves_only_their_records(mayfly):
    status, findings = self_test(mayfly.using(MAYFLY_ISOLATION="container"))
    assert status == 0, findings
    for name in [*TESTS, "time: warm job", "time: plain Python"]:
        assert findings[name]["ok"] and findings[name]["wall_ms"] > 0
    with open("/proc/sys/kernel/osrelease") as release:
        assert release.read().strip() in findings["host: kernel"]["detail"]
    last = json.loads((mayfly.home / "audit.jsonl").read_text().splitlines()[-1])
    assert (last["verdict"], last["isolation"]) == ("ok", "microvm")
    assert b"self-test" not in mayfly("snapshots").stdout
    assert json.loads(mayfly("ps", "--json").stdout) == []


def test_each_failure_has_its_cause(mayfly, tmp_path):
    (tmp_path / "kernel").write_text("not a kernel")
    status, findings = self_test(mayfly.using(MAYFLY_KERNEL=tmp_path / "kernel"))
    assert status == 1
    kind = {"x86_64": "ELF", "aarch64": "Image"}[MACHINE]
    for name in TESTS:
        assert not findings[name]["ok"] and kind in findings[name]["detail"]


def test_a_refused_call_and_a_slow_creation_are_named(mayfly):
    with injected(refusal_errno=errno.EXDEV, refused_ioctl=KVM_CREATE_VCPU, create_ms=20):
        status, findings = self_test(mayfly)
    assert status == 1 and "KVM_CREATE_VCPU" in findings["test: cold job"]["detail"]
    slow = findings["speed: creating a VM"]
    assert not slow["ok"] and "favordynmods" in slow["detail"]


def test_one_that_is_stopped_still_reports(mayfly):
    set_policy(mayfly, rule("approve", match="print"))
    doctor = mayfly.popen("doctor", "--self-test")
    await_held(mayfly, doctor)
    doctor.terminate()
    status, report, _ = finish(doctor)
    assert status == 1 and "host: kernel" in report and "interrupted" in report
    assert held(mayfly) == []
