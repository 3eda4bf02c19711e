"""mayfly-vmm alone: its options, every ending, and snapshots."""
import signal
import socket
import struct
import subprocess

import pytest

from support.bare_monitor import (BAD_SNAPSHOT, FAULT, HALTED, HOST_FAILURE, LIST_PAGES, RESET,
                                  SNAPSHOT, WRITTEN, assert_refused, busybox_initrd, disk,
                                  listed_pages)
from support.command import MIB
from support.marks import needs_root
from support.paths import BIN, LIB
from support.snapshot_file import HEADER_SIZE, flipped, with_header_field
from support.tiny import guest

HALT, SLEEP = guest.HALT, guest.SLEEP


@pytest.mark.parametrize("assembly, cpus, end, exit_code", [
    (HALT, 1, HALTED, 0),
    (HALT, 32, HALTED, 0),
    (guest.RESET, 2, RESET, 0),
    (guest.FAULT, 1, FAULT, 1),
], ids=["halt", "halt with 32 vCPUs", "reset", "what KVM cannot run"])
def test_each_ending_is_reported(start_monitor, tiny, assembly, cpus, end, exit_code):
    with start_monitor(*tiny(assembly), "--cpus", cpus) as monitor:
        assert monitor.ending()[0] == end
        assert monitor.process.returncode == exit_code


def test_unknown_ports_and_addresses_are_harmless(start_monitor, tiny):
    with start_monitor(*tiny(guest.POKE_THE_UNKNOWN)) as monitor:
        assert monitor.ending()[0] == RESET
        assert monitor.output() == b"!"


def test_bad_input_gets_one_line(tiny, tmp_path):
    kernel = tiny(HALT)
    text = disk(tmp_path / "text", b"some data")
    for arguments, words in [
        (("--kernel", tmp_path / "two\nlines"), "No such file"),
        (("--restore", text), "not a snapshot"),
        ((*kernel, "--kvm", "/dev/null"), "not a KVM device"),
        ((*kernel, "--kvm", tmp_path / "absent"), "absent"),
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
    subprocess.run(["sh", "-c", '"$@" <&- >&- 2>&-', "sh", BIN / "mayfly-vmm", *tiny(guest.RESET),
                    "--disk", data], check=True)
    assert data.read_bytes() == bytes(MIB)


def test_the_owner_hears_of_bad_options_and_requests(start_monitor, tiny):
    with start_monitor("--cpus", 0) as monitor:
        end, cause = monitor.ending()
        assert end == HOST_FAILURE and "--cpus" in cause
    with start_monitor(*tiny(SLEEP)) as monitor:
        monitor.control.send(struct.pack("HHI", 1, 1, 1))
        assert monitor.ending()[0] == HOST_FAILURE


def test_a_paused_guest_runs_nothing_until_the_first_request(start_monitor, tiny, tmp_path):
    kernel = tiny(SLEEP)
    with start_monitor(*kernel, "--paused") as paused, start_monitor(*kernel) as other:
        other.await_output(b"!")
        other.snapshot(tmp_path / "a-while-later")
        assert paused.output() == b""
        paused.snapshot(tmp_path / "saved")
        paused.await_output(b"!")


def test_the_monitor_ends_with_its_owner(start_monitor, tiny):
    with start_monitor(*tiny(SLEEP)) as monitor:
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


def test_a_snapshot_of_64_gib_is_small_and_whole(start_monitor, tiny, tmp_path):
    program = guest.REPEAT_FROM_TOP_OF_64_GIB_AND_REGISTER
    with start_monitor(*tiny(program), "--memory", "64G") as monitor:
        monitor.await_output(b"mr")
        saved = monitor.snapshot(tmp_path / "saved")
        assert monitor.request_file(SNAPSHOT, saved)[:2] == (WRITTEN, 17)
    assert saved.stat().st_size < MIB
    with start_monitor("--restore", saved) as monitor:
        monitor.await_output(b"mrmr")


def test_touched_pages_are_listed_and_no_list_changes_memory(start_monitor, tiny, tmp_path):
    with start_monitor(*tiny(guest.READ_16_LEAVE_24_WRITE_32_MIB)) as monitor:
        monitor.await_output(b"r")
        saved = monitor.snapshot(tmp_path / "saved")
        assert "--watch-pages" in monitor.request_file(LIST_PAGES, tmp_path / "pages")[2]
    with start_monitor("--restore", saved, "--watch-pages") as monitor:
        monitor.await_output(b"rr")
        assert monitor.request_file(LIST_PAGES, tmp_path / "pages") == (WRITTEN, 0, "")
    snapshot, good = saved.read_bytes(), (tmp_path / "pages").read_bytes()
    written = listed_pages(good)
    assert [written.get(megabytes * 256) for megabytes in (16, 24, 32)] == [False, None, True]

    def one_run(first, count):
        return b"MAYFLYPL" + struct.pack("<IIIHH", 1, 1, first, count, 1)

    for page_list in good, good[:-1], one_run(0, 8192), one_run(65535, 2), one_run(2**32 - 1, 2):
        saved.write_bytes(snapshot + page_list)
        with start_monitor("--restore", saved) as monitor:
            monitor.await_output(b"rr")


def test_an_unusable_snapshot_is_told_apart(start_monitor, tiny, tmp_path):
    with start_monitor(*tiny(SLEEP)) as monitor:
        monitor.await_output(b"!")
        good = monitor.snapshot(tmp_path / "good").read_bytes()
    for image, arguments, words in [
        (b"", (), "not a snapshot"),
        (good[:-1], (), "cut short"),
        (flipped(good, 8, 2), (), "format is version 3"),
        (flipped(good, 20), (), "header is damaged"),
        (flipped(good, HEADER_SIZE + 1000), (), "state is damaged"),
        (with_header_field(good, 16, 99), (), "layout 99"),
        (with_header_field(good, 12, 243), (), "made on another architecture"),
        (good, ("--memory", "1G"), "--memory 256M"),
        (good, ("--cow-disk", tmp_path / "writes"), "--cow-disk"),
        (good, ("--read-only-disk", disk(tmp_path / "disk")), "disk"),
    ]:
        (tmp_path / "bad").write_bytes(image)
        with start_monitor("--restore", tmp_path / "bad", *arguments) as monitor:
            end, cause = monitor.ending()
        assert end == BAD_SNAPSHOT and words in cause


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
