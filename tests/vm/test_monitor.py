"""mayfly-vmm alone: booting, the guest's processor, every ending, and snapshots."""
import itertools
import re
import signal
import socket
import struct
import subprocess

import pytest

from support.bare_monitor import (BAD_SNAPSHOT, FAULT, HALTED, HOST_FAILURE, LIST_PAGES, RESET,
                                  SNAPSHOT, WRITTEN, Monitor, busybox_initrd, listed_pages,
                                  tiny_kernel)
from support.command import MIB
from support.marks import needs_root
from support.paths import BIN, LIB
from support.snapshot_file import HEADER_SIZE, with_header_field, with_state

HALT = "cli; hlt"
SLEEP = "mov al, '!'; call put; 1: sti; hlt; jmp 1b"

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


@pytest.fixture
def start(tmp_path):
    numbers = itertools.count()
    return lambda *arguments: Monitor(tmp_path / f"console{next(numbers)}", *arguments)


@pytest.fixture
def tiny(tmp_path):
    return lambda assembly: ("--kernel", tiny_kernel(tmp_path / "kernel", assembly))


def run_alone(*arguments):
    return subprocess.run([BIN / "mayfly-vmm", *map(str, arguments)], capture_output=True,
                          text=True)


def assert_refused(arguments, words):
    result = run_alone(*arguments)
    assert (result.returncode, result.stdout) == (125, "")
    assert result.stderr.count("\n") == 1 and words in result.stderr


def disk(path, content=b"", size=MIB):
    path.write_bytes(content.ljust(size, b"\0"))
    return path


def flipped(data, offset, bits=1):
    return data[:offset] + bytes([data[offset] ^ bits]) + data[offset + 1:]


def grant_svm(state):
    return flipped(state, state.index(struct.pack("<III", 0x80000001, 0, 0)) + 20, 1 << 2)


@pytest.mark.parametrize("assembly, cpus, end, exit_code", [
    (HALT, 1, HALTED, 0),
    (HALT, 32, HALTED, 0),
    ("ud2", 2, RESET, 0),
    ("mov eax, 0xe0000000; jmp rax", 1, FAULT, 1),
], ids=["halt", "halt with 32 vCPUs", "triple fault", "running what is not memory"])
def test_each_ending_is_reported(start, tiny, assembly, cpus, end, exit_code):
    with start(*tiny(assembly), "--cpus", cpus) as monitor:
        assert monitor.ending()[0] == end
        assert monitor.process.returncode == exit_code


def test_unknown_ports_and_addresses_are_harmless(start, tiny):
    poke = """
        xor edx, edx
        1: in eax, dx; out dx, eax; add dx, 0x1111; jnc 1b
        mov ebx, 0xc0000000
        2: mov rax, [rbx]; mov [rbx], rax; add ebx, 0x07fffff8; jnc 2b
        mov al, '!'; call put; ud2
    """
    with start(*tiny(poke)) as monitor:
        assert monitor.ending()[0] == RESET
        assert monitor.output() == b"!"


def test_the_guest_gets_no_virtualization_and_no_counters(start, tiny):
    leaves = [1, 0xa, 0x80000001, 0x8000000a, 0x40000001]
    ask = "".join(f"mov eax, {leaf}; xor ecx, ecx; cpuid; push rcx; call put4; pop rax; call put4\n"
                  for leaf in leaves)
    put4 = "put4: mov ecx, 4; 1: call put; shr eax, 8; loop 1b; ret"
    with start(*tiny(f"{ask}ud2\n{put4}")) as monitor:
        assert monitor.ending()[0] == RESET
        eax, ecx = (dict(zip(leaves, column))
                    for column in zip(*struct.iter_unpack("<II", monitor.output())))
    vmx, pdcm, svm, core_counters = 1 << 5, 1 << 15, 1 << 2, 1 << 23
    assert not ecx[1] & (vmx | pdcm) and not ecx[0x80000001] & (svm | core_counters)
    assert eax[0xa] == eax[0x8000000a] == 0
    kvmclock, steal_time = 1 << 3, 1 << 5
    assert eax[0x40000001] & kvmclock and eax[0x40000001] & steal_time


def test_amd_counters_do_not_answer_by_number(start, tiny):
    program = """
        mov ecx, 0xc0010004; mov eax, 1; xor edx, edx; wrmsr; rdmsr
        test eax, eax; jz 1f; call put; 1: ud2
    """
    with start(*tiny(program)) as monitor:
        assert monitor.ending()[0] == RESET
        assert monitor.output() == b""


def test_bad_input_gets_one_line(tiny, tmp_path):
    kernel = tiny(HALT)
    text = disk(tmp_path / "text", b"some data")
    cut = tmp_path / "cut"
    cut.write_bytes((LIB / "vmlinux").read_bytes()[:3 * MIB])
    for arguments, words in [
        (("--kernel", text), "not an ELF"),
        (("--kernel", cut), "cut short"),
        (("--kernel", "/bin/sh"), "not Linux"),
        (("--kernel", tmp_path / "two\nlines"), "No such file"),
        (("--restore", text), "not a snapshot"),
        ((*kernel, "--kvm", "/dev/null"), "not a KVM device"),
        ((*kernel, "--kvm", tmp_path / "absent"), "kvm_amd"),
        ((*kernel, "--initrd", "fd:99"), "not an open descriptor"),
        ((*kernel, "--initrd", tmp_path), "Is a directory"),
        ((*kernel, "--cmdline", "x" * 3000), "too long"),
        ((*kernel, "--snapshot-to", text), "not an empty file"),
        ((*kernel, "--cow-disk", text, "--cow-base", text), "not an empty file"),
    ]:
        assert_refused(arguments, words)
    assert text.read_bytes().startswith(b"some data")


def test_no_disk_is_taken_for_a_closed_standard_stream(tiny, tmp_path):
    data = disk(tmp_path / "data")
    subprocess.run(["sh", "-c", '"$@" <&- >&- 2>&-', "sh", BIN / "mayfly-vmm", *tiny("ud2"),
                    "--disk", data], check=True)
    assert data.read_bytes() == bytes(MIB)


def test_the_owner_hears_of_bad_options_and_requests(start, tiny):
    with start("--cpus", 0) as monitor:
        end, cause = monitor.ending()
        assert end == HOST_FAILURE and "--cpus" in cause
    with start(*tiny(SLEEP)) as monitor:
        monitor.control.send(struct.pack("HHI", 1, 1, 1))
        assert monitor.ending()[0] == HOST_FAILURE


def test_a_paused_guest_runs_nothing_until_the_first_request(start, tiny, tmp_path):
    with start(*tiny(SLEEP), "--paused") as paused, start(*tiny(SLEEP)) as other:
        other.await_output(b"!")
        other.snapshot(tmp_path / "a-while-later")
        assert paused.output() == b""
        paused.snapshot(tmp_path / "saved")
        paused.await_output(b"!")


def test_the_monitor_ends_with_its_owner(start, tiny):
    with start(*tiny(SLEEP)) as monitor:
        monitor.await_output(b"!")
        monitor.control.close()
        assert monitor.process.wait() == 0


def test_sigusr1_writes_one_snapshot_and_an_abandoned_socket_is_reused(tiny, tmp_path):
    with socket.socket(socket.AF_UNIX) as abandoned:
        abandoned.bind(str(tmp_path / "vsock"))
    with subprocess.Popen([BIN / "mayfly-vmm", *tiny(SLEEP), "--snapshot-to", tmp_path / "saved",
                           "--vsock", tmp_path / "vsock"],
                          stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            assert process.stdout.read(1) == b"!"
            assert_refused((*tiny(HALT), "--vsock", tmp_path / "vsock"), "in use")
            process.send_signal(signal.SIGUSR1)
            assert b"snapshot written" in process.stderr.readline()
            saved = (tmp_path / "saved").read_bytes()
            process.send_signal(signal.SIGUSR1)
            assert b"needs an empty file" in process.stderr.readline()
        finally:
            process.kill()
    assert saved.startswith(b"MAYFLYVM") and (tmp_path / "saved").read_bytes() == saved


def test_a_snapshot_of_64_gib_is_small_and_keeps_registers_and_memory(start, tiny, tmp_path):
    # The last page-table entry is made to point at the top of RAM, beyond the hole.
    program = f"""
        mov rax, {(65 << 30) - 2 * MIB | 0x83}; mov [0x8ff8], rax; mov rax, cr3; mov cr3, rax
        mov ebx, 0xffffffff; mov byte ptr [rbx], 'm'; mov r15b, 'r'
        1: mov al, [rbx]; call put; mov al, r15b; call put
        mov ecx, 3000000; 2: loop 2b; jmp 1b
    """
    with start(*tiny(program), "--memory", "64G") as monitor:
        monitor.await_output(b"mr")
        saved = monitor.snapshot(tmp_path / "saved")
        assert monitor.request_file(SNAPSHOT, saved)[:2] == (WRITTEN, 17)
    assert saved.stat().st_size < MIB
    with start("--restore", saved) as monitor:
        monitor.await_output(b"mrmr")


def test_touched_pages_are_listed_and_no_list_changes_what_the_guest_sees(start, tiny, tmp_path):
    program = f"""
        mov byte ptr [{16 * MIB}], 'r'; mov byte ptr [{24 * MIB}], 'u'
        1: mov al, [{16 * MIB}]; mov [{32 * MIB}], al; call put
        mov ecx, 3000000; 2: loop 2b; jmp 1b
    """
    with start(*tiny(program)) as monitor:
        monitor.await_output(b"r")
        saved = monitor.snapshot(tmp_path / "saved")
        assert "--watch-pages" in monitor.request_file(LIST_PAGES, tmp_path / "pages")[2]
    with start("--restore", saved, "--watch-pages") as monitor:
        monitor.await_output(b"rr")
        assert monitor.request_file(LIST_PAGES, tmp_path / "pages") == (WRITTEN, 0, "")
    snapshot, good = saved.read_bytes(), (tmp_path / "pages").read_bytes()
    written = listed_pages(good)
    assert [written.get(megabytes * 256) for megabytes in (16, 24, 32)] == [False, None, True]

    def one_run(first, count):
        return b"MAYFLYPL" + struct.pack("<IIIHH", 1, 1, first, count, 1)

    for page_list in good, good[:-1], one_run(0, 8192), one_run(65535, 2), one_run(2**32 - 1, 2):
        saved.write_bytes(snapshot + page_list)
        with start("--restore", saved) as monitor:
            monitor.await_output(b"rr")


def test_an_unusable_snapshot_is_told_apart(start, tiny, tmp_path):
    with start(*tiny(SLEEP)) as monitor:
        monitor.await_output(b"!")
        good = monitor.snapshot(tmp_path / "good").read_bytes()
    for image, arguments, words in [
        (b"", (), "not a snapshot"),
        (good[:-1], (), "cut short"),
        (flipped(good, 8, 2), (), "format is version 3"),
        (flipped(good, 20), (), "header is damaged"),
        (flipped(good, HEADER_SIZE + 1000), (), "state is damaged"),
        (with_header_field(good, 16, 99), (), "layout 99"),
        (with_state(good, grant_svm), (), "leaf 0x80000001"),
        (good, ("--memory", "1G"), "--memory 256M"),
        (good, ("--cow-disk", tmp_path / "writes"), "--cow-disk"),
        (good, ("--read-only-disk", disk(tmp_path / "disk")), "disk"),
    ]:
        (tmp_path / "bad").write_bytes(image)
        with start("--restore", tmp_path / "bad", *arguments) as monitor:
            end, cause = monitor.ending()
        assert end == BAD_SNAPSHOT and words in cause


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
    assert (said["clock"], said["warnings"]) == ("kvm-clock", "0")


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


@needs_root
def test_a_tap_is_the_guests_network_card(tmp_path):
    script = ("ip address add 10.9.0.2/24 dev eth0; ip link set eth0 up; "
              "ping -c1 -w60 10.9.0.1; reboot -f")
    prepare = ("PATH=$PATH:/usr/sbin; ip tuntap add tap0 mode tap; "
               "ip address add 10.9.0.1/24 dev tap0; "
               'ip link set tap0 up; exec "$@"')
    console = subprocess.check_output(
        ["unshare", "--net", "sh", "-ec", prepare, "-", BIN / "mayfly-vmm", "--tap", "tap0",
         "--kernel",
         LIB / "vmlinux", "--initrd", busybox_initrd(tmp_path / "initrd", script), "--cmdline",
         "console=ttyS0 quiet"])
    assert b"1 packets received" in console


def test_a_tap_must_carry_frames(tiny):
    assert_refused([*tiny(HALT), "--tap", "fd:1"], "--tap takes a tap")
    assert_refused([*tiny(HALT), "--tap", "a-name-that-is-too-long"], "1 to 15 bytes")
