"""What only an arm64 machine has: its kernel's format, PSCI, its registers and its timer."""
import errno
import struct

import pytest

from support.bare_monitor import (BAD_SNAPSHOT, FAULT, HALTED, HOST_FAILURE, RESET, SNAPSHOT,
                                  Monitor, assert_refused, disk)
from support.command import MIB
from support.host import wait_until
from support.kvm_faults import RESTORING_CALLS, injected, request
from support.marks import only_on
from support.paths import LIB
from support.snapshot_file import with_state
from support.tiny import aarch64

pytestmark = only_on("aarch64")

# As KVM_SET_ONE_REG names them.
COUNTER, DEBUG_FEATURES = 0x603000000013df1a, 0x603000000013c028

# Prints x0, with its lowest hexadecimal digit first, and then a newline.
PUT_LINE = """
    mov x1, x0; mov w2, 16
    8: and w0, w1, 15; add w0, w0, 'a'; bl put; lsr x1, x1, 4; subs w2, w2, 1; b.ne 8b
    mov w0, 10; bl put
"""

CALLS = {
    **RESTORING_CALLS,
    "KVM_SET_MP_STATE": request("W", 0x99, 4),
    "KVM_SET_VCPU_EVENTS": request("W", 0xa0, 64),
    "KVM_ENABLE_CAP": request("W", 0xa3, 104),
    "KVM_SET_ONE_REG": request("W", 0xac, 16),
    "KVM_ARM_VCPU_INIT": request("W", 0xae, 32),
    "KVM_CREATE_DEVICE": request("RW", 0xe0, 12),
}


def with_register(image, name, change):
    def edit(state):
        place = state.index(struct.pack("<Q", name)) + 8
        value, = struct.unpack_from("<Q", state, place)
        return state[:place] + struct.pack("<Q", change(value)) + state[place + 8:]
    return with_state(image, edit)


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    """A snapshot of a guest that prints its counter for ever."""
    folder = tmp_path_factory.mktemp("counter")
    kernel = aarch64.kernel(folder / "kernel", f"1: mrs x0, cntvct_el0; {PUT_LINE}; bl pause; b 1b")
    with Monitor(folder / "console", "--kernel", kernel) as monitor:
        monitor.await_output(b"\n")
        return monitor.snapshot(folder / "saved").read_bytes()


@pytest.fixture
def restore(start_monitor, tmp_path):
    return lambda image: start_monitor("--restore", disk(tmp_path / "snapshot", image, 0))


def test_the_guest_gets_no_virtualization_and_no_counters(start_monitor, tiny):
    registers = "CurrentEL", "id_aa64mmfr2_el1", "id_aa64dfr0_el1"
    program = "".join(f"mrs x0, {name}; {PUT_LINE}" for name in registers)
    with start_monitor(*tiny(program + aarch64.RESET)) as monitor:
        assert monitor.ending()[0] == RESET
        level, memory, debug = monitor.numbers()
    nested, counters, profiling = memory >> 24 & 15, debug >> 8 & 15, debug >> 32 & 15
    assert (level >> 2, nested, counters, profiling) == (1, 0, 0, 0)


def test_a_guest_that_turns_its_last_vcpu_off_has_halted(start_monitor, tiny):
    with start_monitor(*tiny(aarch64.psci(aarch64.CPU_OFF)), "--cpus", 2) as monitor:
        assert monitor.ending()[0] == HALTED


def test_a_bad_kernel_is_named(tmp_path):
    whole = (LIB / "vmlinux").read_bytes()
    assert_refused(("--kernel", "/bin/sh"), "not an uncompressed Image")
    assert_refused(("--kernel", disk(tmp_path / "padded", whole, 64 * MIB)), "damaged")


def test_the_counter_goes_on_from_its_saved_value(image, restore):
    with restore(with_register(image, COUNTER, lambda _: 1 << 50)) as monitor:
        # A restored guest may begin in the middle of a line that is out of date.
        wait_until(lambda: len(monitor.numbers()) > 1 or monitor.process.poll() is not None)
        assert monitor.numbers()[1] >> 40 == 1 << 10


def test_a_snapshot_for_another_timer_is_refused(image, restore):
    def slow_down(state):
        rate = 4 + struct.unpack_from("<I", state)[0]  # it follows the devices
        return state[:rate] + struct.pack("<Q", 12345) + state[rate + 8:]

    with restore(with_state(image, slow_down)) as monitor:
        end, cause = monitor.ending()
    assert end == BAD_SNAPSHOT and "a timer of 12345 Hz" in cause


def test_a_snapshot_cannot_grant_counters(image, restore):
    with restore(with_register(image, DEBUG_FEATURES, lambda value: value | 1 << 8)) as monitor:
        end, cause = monitor.ending()
    assert end == BAD_SNAPSHOT and f"register {DEBUG_FEATURES:#x}" in cause


@pytest.mark.parametrize("call", CALLS)
def test_a_call_that_fails_in_a_restore_is_named(image, restore, call):
    with injected(refused_ioctl=CALLS[call]), restore(image) as monitor:
        end, cause = monitor.ending()
    assert end in (BAD_SNAPSHOT, HOST_FAILURE) and f"{call} failed" in cause


def test_an_abort_that_kvm_does_not_know_is_not_blamed_on_the_host(image, restore):
    with injected(refusal_errno=errno.EFAULT, refused_ioctl=CALLS["KVM_RUN"]):
        with restore(image) as monitor:
            assert monitor.ending()[0] == FAULT


def test_a_call_that_fails_in_a_snapshot_is_named(image, restore, tmp_path):
    with restore(image) as monitor, injected(refused_ioctl=request("W", 0xab, 16)):
        assert "KVM_GET_ONE_REG failed" in monitor.request_file(SNAPSHOT, tmp_path / "saved")[2]
