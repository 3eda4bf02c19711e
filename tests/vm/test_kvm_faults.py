"""The rig's fault injection, on which other tests and the benchmark rely."""
import errno
import fcntl
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from support import kvm_faults
from support.host import wait_until

KVM_CREATE_VM, KVM_CREATE_VCPU = 0xAE01, 0xAE41
KVM_GET_MP_STATE = kvm_faults.request("R", 0x98, 4)


def make_and_drop_a_vm():
    with ExitStack() as stack:
        fd = os.open("/dev/kvm", os.O_RDWR)
        stack.callback(os.close, fd)
        for request in (KVM_CREATE_VM, KVM_CREATE_VCPU):
            fd = fcntl.ioctl(fd, request, 0)
            stack.callback(os.close, fd)
        fcntl.ioctl(fd, KVM_GET_MP_STATE, bytes(4))


@pytest.mark.parametrize("request_number", [KVM_CREATE_VM, KVM_CREATE_VCPU, KVM_GET_MP_STATE])
def test_the_chosen_ioctl_is_refused_for_as_long_as_that_is_asked(request_number):
    with kvm_faults.injected(refusal_errno=errno.EXDEV, refused_ioctl=request_number):
        with pytest.raises(OSError) as refusal:
            make_and_drop_a_vm()
    assert refusal.value.errno == errno.EXDEV
    make_and_drop_a_vm()


@pytest.mark.parametrize("delay, count", [("create_ms", "creations_held"),
                                          ("teardown_ms", "teardowns_held")])
def test_delays_overlap_and_end_with_their_time_or_their_setting(delay, count):
    with ThreadPoolExecutor() as threads, kvm_faults.injected(**{delay: kvm_faults.FOR_EVER}):
        calls = [threads.submit(make_and_drop_a_vm) for _ in range(2)]
        wait_until(lambda: kvm_faults.read(count) >= 2)
    assert [call.exception() for call in calls] == [None, None]
    with kvm_faults.injected(**{delay: 1}):
        make_and_drop_a_vm()
