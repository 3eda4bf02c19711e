"""mayfly-vmm alone, with Linux and busybox as its guest."""
import itertools
import re

import pytest

from support.bare_monitor import HALTED, RESET, Monitor, busybox_initrd, disk
from support.host import MACHINE
from support.paths import LIB
from support.snapshot_file import HEADER_SIZE, with_header_field

CLOCK = {"x86_64": "kvm-clock", "aarch64": "arch_sys_counter"}[MACHINE]

# Says "ready", then runs each new script that it finds on its first disk.
OBEY_THE_DISK = """
echo ready
while :; do
    orders=$(dd if=/dev/vda bs=4096 count=1 iflag=direct 2>/dev/null)
    [ "$orders" = "$last" ] || eval "$orders"
    last=$orders
    sleep 0.2
done
"""


class Linux:
    """Starts machines whose first disk holds their orders, and whose second is copy-on-write."""

    def __init__(self, folder):
        self.folder = folder
        self.initrd = busybox_initrd(folder / "initrd", OBEY_THE_DISK)
        self.numbers = itertools.count()

    def start(self, orders, *arguments):
        number = next(self.numbers)
        script = disk(self.folder / f"orders{number}", f"{orders}\necho done{number}".encode())
        monitor = Monitor(self.folder / f"console{number}", "--read-only-disk", script,
                          "--cow-disk", self.folder / f"writes{number}", *arguments)
        monitor.done = f"done{number}".encode()
        return monitor

    def boot(self, orders, base, *arguments):
        return self.start(orders, "--cow-base", base, "--kernel", LIB / "vmlinux",
                          "--initrd", self.initrd, "--cmdline", "quiet", *arguments)


def answers(monitor):
    """Waits for the orders to be carried out, and gives each KEY=VALUE line that they printed."""
    monitor.await_output(monitor.done)
    return dict(re.findall(r"^(\w+)=(.*?)\r?$", monitor.output().decode(), re.MULTILINE))


@pytest.fixture(scope="module")
def linux(tmp_path_factory):
    return Linux(tmp_path_factory.mktemp("linux"))


@pytest.fixture(scope="module")
def booted(linux):
    """What a guest with three vCPUs said of itself, and its snapshot."""
    orders = """
        topology=/sys/devices/system/cpu/cpu2/topology
        echo cpus=$(nproc)
        echo threads=$(cat $topology/thread_siblings_list)
        echo package=$(cat $topology/package_cpus_list)
        echo clock=$(cat /sys/devices/system/clocksource/*/current_clocksource)
        echo warnings=$(dmesg | grep -c -e 'cut here' -e 'Firmware Bug' -e 'unchecked MSR')
        echo first >/note
        echo first | dd of=/dev/vdb bs=4096 seek=1 conv=sync,fsync
        echo uptime=$(cut -d' ' -f1 /proc/uptime)
    """
    with linux.boot(orders, disk(linux.folder / "base", b"base"), "--cpus", 3) as monitor:
        return answers(monitor), monitor.snapshot(linux.folder / "first")


def test_linux_finds_a_sane_machine(booted):
    said, _ = booted
    assert (said["cpus"], said["threads"], said["package"]) == ("3", "2", "0-2")
    assert (said["clock"], said["warnings"]) == (CLOCK, "0")


def test_every_vcpu_and_the_clock_go_on_after_a_restore(linux, booted):
    before, saved = booted
    orders = """
        echo awake=$(for cpu in 0 1 2; do taskset -c $cpu sh -c "sleep 0.01; echo $cpu"; done)
        echo warnings=$(dmesg | grep -c -i -e 'cut here' -e stall -e unstable -e lockup)
        echo uptime=$(cut -d' ' -f1 /proc/uptime)
    """
    with linux.start(orders, "--restore", saved) as monitor:
        after = answers(monitor)
    assert (after["awake"], after["warnings"]) == ("0 1 2", "0")
    assert float(after["uptime"]) > float(before["uptime"])


def test_memory_and_disk_carry_through_generations_and_into_a_cold_boot(linux, booted, tmp_path):
    _, first = booted
    show = "echo note=$(cat /note); echo disk=$(dd if=/dev/vdb bs=12k count=1 iflag=direct)"
    change = "echo second >>/note; echo second | dd of=/dev/vdb bs=4096 seek=2 conv=sync,fsync"
    with linux.start(change, "--restore", first) as monitor:
        answers(monitor)
        second = monitor.snapshot(tmp_path / "second")
    with linux.start(show, "--restore", second, "--no-io-uring") as monitor:
        assert answers(monitor) == {"note": "first second", "disk": "basefirst second"}
    with linux.start(show, "--restore", first) as monitor:
        assert answers(monitor) == {"note": "first", "disk": "basefirst"}

    with open(second, "r+b") as file:
        foreign = with_header_field(file.read(HEADER_SIZE), 16, 99)
        file.seek(0)
        file.write(foreign)
    with linux.boot(show, second) as monitor:
        assert answers(monitor) == {"note": "", "disk": "basefirst second"}


@pytest.mark.parametrize("orders, end", [
    ("taskset -c 2 poweroff -f", HALTED),
    ("reboot -f", RESET),
    ("echo c >/proc/sysrq-trigger", RESET),
], ids=["poweroff", "reboot", "panic"])
def test_the_death_of_linux_is_noticed(linux, booted, orders, end):
    with linux.start(orders, "--restore", booted[1]) as monitor:
        assert monitor.ending()[0] == end
