"""Restores on hosts that differ from this one, and on a KVM that refuses calls.

Some of these can fail only on Linux 6.1, where `make test-restores-6.1` runs them.
"""
import itertools
import os
import re

import pytest

from support.bare_monitor import BAD_SNAPSHOT, HOST_FAILURE, SNAPSHOT, Monitor
from support.host import wait_until
from support.kvm_faults import RESTORING_CALLS, injected, request
from support.marks import only_on
from support.snapshot_file import FirstVcpu
from support.tiny import guest

pytestmark = only_on("x86_64")

TSC, SPEC_CTRL, ARCH_CAPABILITIES, NO_SUCH_MSR = 0x10, 0x48, 0x10a, 0x12345
RSBA, SKIP_L1D_FLUSH, RRSBA, UNASSIGNED = 1 << 2, 1 << 3, 1 << 19, 1 << 50

# Prints its TSC for ever, a line for each reading, with the lowest hexadecimal digit first.
TELL_THE_TSC = """
    1: rdtsc; shl rdx, 32; or rdx, rax; mov ecx, 16
    2: mov al, dl; and al, 15; add al, 'a'; call put; shr rdx, 4; loop 2b
    mov al, 10; call put
    mov ecx, 100000; 3: loop 3b; jmp 1b
"""

CALLS = {
    **RESTORING_CALLS,
    "KVM_GET_SUPPORTED_CPUID": request("RW", 0x05, 8),
    "KVM_CREATE_IRQCHIP": request("", 0x60),
    "KVM_SET_CLOCK": request("W", 0x7b, 48),
    "KVM_GET_MSRS": request("RW", 0x88, 8),
    "KVM_SET_MSRS": request("W", 0x89, 8),
    "KVM_SET_CPUID2": request("W", 0x90, 8),
    "KVM_SET_XCRS": request("W", 0xa7, 392),
}


def readings(monitor):
    """Waits for a whole line. A restored guest begins in the middle of one that is out of date."""
    wait_until(lambda: monitor.output().count(b"\n") > 1 or monitor.process.poll() is not None)
    numbers = monitor.numbers()[1:]
    assert numbers, monitor.report()
    return numbers


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tsc")
    kernel = guest.kernel(folder / "kernel", TELL_THE_TSC)
    with Monitor(folder / "console", "--kernel", kernel) as monitor:
        readings(monitor)
        return monitor.snapshot(folder / "saved").read_bytes()


@pytest.fixture
def vcpu(image):
    return FirstVcpu(image)


@pytest.fixture
def restore(tmp_path):
    numbers = itertools.count()

    def start(vcpu):
        path = tmp_path / f"snapshot{next(numbers)}"
        path.write_bytes(vcpu.edited_image())
        return Monitor(path.with_suffix(".console"), "--restore", path)

    return start


def test_a_tsc_of_less_than_a_second_does_not_go_back(vcpu, restore):
    vcpu.msrs[TSC] = vcpu.tsc_khz * 990
    with restore(vcpu) as monitor:
        assert readings(monitor)[0] >= vcpu.msrs[TSC]


def test_a_host_without_xsave_restores_its_own_snapshots(vcpu, restore):
    vcpu.parts["xcrs"][:] = bytes(len(vcpu.parts["xcrs"]))
    with injected(refused_ioctl=CALLS["KVM_SET_XCRS"]), restore(vcpu) as monitor:
        assert readings(monitor)


def test_an_msr_that_kvm_refuses_matters_only_if_the_guest_has_set_it(vcpu, restore):
    vcpu.msrs = {NO_SUCH_MSR if index == SPEC_CTRL else index: value
                 for index, value in vcpu.msrs.items()}
    assert vcpu.msrs[NO_SUCH_MSR] == 0
    vcpu.msrs[TSC] = 1 << 55
    with restore(vcpu) as monitor:
        assert readings(monitor)[0] >= 1 << 55, "the MSRs after the refused one were not written"
    vcpu.msrs[NO_SUCH_MSR] = 4
    with restore(vcpu) as monitor:
        end, cause = monitor.ending()
    assert end == BAD_SNAPSHOT and "KVM_SET_MSRS refuses the value 0x4 for MSR 0x12345" in cause


@pytest.fixture
def capabilities(vcpu):
    if ARCH_CAPABILITIES not in vcpu.msrs and not os.getenv("MAYFLY_IN_RIG"):
        pytest.skip("this host's KVM offers no ARCH_CAPABILITIES")
    return vcpu.msrs[ARCH_CAPABILITIES]


def test_a_guest_may_not_count_on_an_immunity_that_this_host_lacks(vcpu, restore, capabilities):
    vcpu.msrs[ARCH_CAPABILITIES] = capabilities | UNASSIGNED
    with restore(vcpu) as monitor:
        end, cause = monitor.ending()
    assert end == BAD_SNAPSHOT and f"ARCH_CAPABILITIES bits {UNASSIGNED:#x}" in cause


@pytest.mark.usefixtures("capabilities")
def test_a_warier_guest_is_restored_and_stays_as_wary(vcpu, restore, tmp_path):
    vcpu.msrs[ARCH_CAPABILITIES] = wary = RSBA | RRSBA | SKIP_L1D_FLUSH
    with restore(vcpu) as monitor:
        readings(monitor)
        again = monitor.snapshot(tmp_path / "again").read_bytes()
    assert FirstVcpu(again).msrs[ARCH_CAPABILITIES] == wary


def test_a_failed_entry_is_the_hosts_and_has_its_reason(vcpu, restore):
    # No processor enters a code segment that is both 64-bit and 32-bit, and KVM does not look.
    code_is_32_bit = 17
    vcpu.parts["sregs"][code_is_32_bit] = 1
    with restore(vcpu) as monitor:
        end, cause = monitor.ending()
    assert end == HOST_FAILURE
    assert re.search(r"KVM_EXIT_FAIL_ENTRY, reason (0x80000021|0xf{8,16}),", cause)


@pytest.mark.parametrize("call", CALLS)
def test_a_call_that_fails_in_a_restore_is_named(vcpu, restore, call):
    with injected(refused_ioctl=CALLS[call]), restore(vcpu) as monitor:
        end, cause = monitor.ending()
    assert end in (BAD_SNAPSHOT, HOST_FAILURE) and f"{call} failed" in cause


def test_a_call_that_fails_in_a_snapshot_is_named(vcpu, restore, tmp_path):
    with restore(vcpu) as monitor, injected(refused_ioctl=request("R", 0x8e, 1024)):
        assert "KVM_GET_LAPIC failed" in monitor.request_file(SNAPSHOT, tmp_path / "saved")[2]
