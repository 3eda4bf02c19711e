"""`doctor` says what works here, and a host without virtualization is told its ways forward."""
import json
import os

import pytest

from support.command import complaint
from support.host import has_virtualization

without_virtualization = pytest.mark.skipif(has_virtualization(), reason="this CPU has vmx or svm")


def checks(mayfly):
    return json.loads(mayfly("doctor", "--json").stdout)


def test_both_forms_list_the_same_checks(mayfly):
    listed, text = checks(mayfly), mayfly("doctor").stdout.decode()
    assert listed
    for check in listed:
        assert isinstance(check["ok"], bool) and check["name"] in text
        assert check["ok"] or check["detail"]


def test_a_missing_kernel_is_found(mayfly):
    listed = checks(mayfly.using(MAYFLY_KERNEL="/no/such/kernel"))
    assert [check for check in listed if not check["ok"] and "/no/such/kernel" in check["detail"]]


@without_virtualization
def test_doctor_names_the_way_forward(mayfly):
    assert [check for check in checks(mayfly) if not check["ok"] and "--emulate" in check["detail"]]


@without_virtualization
def test_a_job_is_refused_and_never_run_more_weakly(mayfly):
    done = mayfly.run("--", "echo", "ran")
    line = complaint(done)
    assert "--emulate" in line and "--isolation gvisor" in line
    assert done.stdout == b""
    mayfly.result("--", "true").expect("error", status=125)


@without_virtualization
def test_a_self_test_that_cannot_run_fails_and_describes_the_host(mayfly):
    done = mayfly.using(MAYFLY_ISOLATION="container")("doctor", "--self-test", "--json")
    findings = {finding["name"]: finding for finding in json.loads(done.stdout)}
    assert done.returncode == 1 and "--emulate" in findings["self-test"]["detail"]
    assert os.uname().release in findings["host: kernel"]["detail"]
