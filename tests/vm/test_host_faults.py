"""When the host is at fault, Mayfly says how, and recovers once it is mended."""
import ctypes
import json
import os
import struct
import subprocess

import pytest

from support.command import MIB, complaint, python, shell
from support.host import IN_RIG, MACHINE
from support.marks import needs_root, only_on, slow
from support.paths import BUILD
from support.shapes import SMALL
from support.tiny import guest

WRITE_AND_READ = shell("seq 20000 >a; dd if=a of=b oflag=direct bs=4096 count=8 2>&-; sync; "
                       "dd if=b iflag=direct bs=4096 2>&- | head -n 3")


def covering(path, cover):
    """A command that runs another with `cover` in the place of `path`, which only it sees."""
    return ["unshare", "--mount", "sh", "-c", f'mount --bind {cover} {path} && exec "$@"', "-"]


def test_doctor_finds_a_working_host_healthy(mayfly):
    done = mayfly("doctor", "--json")
    checks = json.loads(done.stdout)
    assert done.returncode == 0, checks
    assert [check for check in checks if "kvm" in check["name"].lower() and check["ok"]]
    assert [check for check in checks if "seccomp" in check["name"].lower() and check["ok"]]


def test_a_compressed_kernel_gets_one_line(fresh_mayfly, tmp_path):
    (tmp_path / "bzImage").write_bytes(b"MZ" + bytes(8192))
    line = complaint(fresh_mayfly.using(MAYFLY_KERNEL=tmp_path / "bzImage").run("--", "true"))
    kind, remedy = {"x86_64": ("ELF", "vmlinux"), "aarch64": ("Image", "arm64")}[MACHINE]
    assert kind in line and remedy in line
    assert list(fresh_mayfly.home.glob("templates/*.snapshot")) == []


@pytest.mark.parametrize("registers, why, place", [
    ("RIP: 0010:kfree+0x4f/0x2e0", "Fatal exception", ", in kfree+0x4f/0x2e0"),
    ("pc : kfree+0x4c/0x2e0", "Oops: Fatal exception", ", in kfree+0x4c/0x2e0"),
    ("RIP: 0010:kfree+0x4f/0x2e0", "Attempted to kill init!", ""),
], ids=["x86-64", "arm64", "no oops"])
def test_a_kernel_that_panics_as_it_boots_is_quoted(fresh_mayfly, tmp_path, registers, why, place):
    panic = f"Kernel panic - not syncing: {why}"
    console = f"[    0.31] {registers}\r\n[    0.32] {panic}\r\n".encode()
    printing = "".join(map(guest.PUT.format, console))
    kernel = guest.kernel(tmp_path / "kernel", printing + guest.RESET)
    line = complaint(fresh_mayfly.using(MAYFLY_KERNEL=kernel).run(SMALL, "--", "true"))
    assert f"the guest did not start: the guest rebooted or panicked ({panic}{place})" in line


@only_on("x86_64")
def test_only_under_qemu_the_kernel_does_without_cmpxchg16b_and_programs_keep_it(mayfly):
    assert ("cx16" in mayfly.output(shell("cat /proc/cpuinfo")).split()) != IN_RIG
    assert "x86-64-v2 (supported" in mayfly.output(shell("/lib64/ld-linux-x86-64.so.2 --help"))


@slow
@needs_root
@only_on("x86_64")
@pytest.mark.hang_guard(600)
def test_guests_boot_on_a_host_that_interrupts_them_often(mayfly):
    """Under QEMU, a kernel that uses CMPXCHG16B crashes in about a third of such boots."""
    perf_event_open, software, size, cpu_clock, period_ns = 298, 1, 64, 0, 200_000
    timer = struct.pack("IIQQ", software, size, cpu_clock, period_ns).ljust(size, b"\0")
    fd = ctypes.CDLL(None).syscall(perf_event_open, timer, -1, 0, -1, 0)
    if fd < 0:
        pytest.skip("this host refuses perf_event_open")
    with open(fd):
        for _ in range(10):
            mayfly.result(SMALL, "--cold", "--", "true").expect("ok", start="cold")


@pytest.mark.parametrize("variable", ["MAYFLY_KERNEL", "MAYFLY_INITRD", "MAYFLY_VMM"])
def test_a_missing_part_is_named(mayfly, variable):
    assert "/no/such/part" in complaint(
        mayfly.using(**{variable: "/no/such/part"}).run("--", "true"))


def test_a_state_folder_that_cannot_be_made_is_named(mayfly, tmp_path):
    (tmp_path / "file").touch()
    assert str(tmp_path / "file") in complaint(
        mayfly.using(MAYFLY_HOME=tmp_path / "file/home").run("--", "true"))


@needs_root
def test_an_unusable_kvm_gets_one_line_and_doctor_agrees(mayfly):
    without_kvm = covering("/dev/kvm", "/dev/null")
    line = complaint(mayfly.run("--", "true", through=without_kvm))
    assert "/dev/kvm" in line and {"x86_64": "kvm_amd", "aarch64": "bare-metal"}[MACHINE] in line
    checks = json.loads(mayfly("doctor", "--json", through=without_kvm).stdout)
    assert [check for check in checks if "/dev/kvm" in check["detail"] and not check["ok"]]


def test_disks_work_with_io_uring_turned_off(mayfly):
    assert mayfly.using(MAYFLY_NO_IO_URING="1").output(WRITE_AND_READ) == "1\n2\n3\n"


def test_disks_work_where_the_host_forbids_io_uring(mayfly):
    mayfly.output("--", "true")
    assert mayfly.output(WRITE_AND_READ, through=[BUILD / "tests/without-io-uring"]) == "1\n2\n3\n"


@pytest.fixture
def resize_disk(tmp_path):
    """Makes tmp_path/disk a file system of its own, and gives a function that sets its size."""
    disk = tmp_path / "disk"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", disk], check=True)
    yield lambda size: subprocess.run(["mount", "-o", f"remount,size={size}", disk], check=True)
    subprocess.run(["umount", "--lazy", disk], check=True)


def expect_full_disk(result):
    assert "no space left" in result.expect("error", status=125)["message"].lower()


@needs_root
def test_a_full_host_disk_is_an_error_and_leaves_no_bad_template(mayfly, resize_disk, tmp_path):
    cramped = mayfly.using(MAYFLY_HOME=tmp_path / "disk")
    resize_disk(12 * MIB)
    expect_full_disk(cramped.result(SMALL, "--", "true"))
    assert {path.suffix for path in cramped.home.glob("templates/*")} <= {".lock"}

    resize_disk(512 * MIB)
    cramped.result(SMALL, "--", "true").expect("ok")

    usage = os.statvfs(cramped.home)
    resize_disk((usage.f_blocks - usage.f_bfree) * usage.f_frsize + 2 * MIB)
    expect_full_disk(cramped.result(SMALL, shell("head -c 8000000 /dev/zero >file; sync")))
    cramped.result(SMALL, "--", "true").expect("ok", start="warm")


@needs_root
def test_a_full_disk_under_out_is_an_error(mayfly, resize_disk):
    resize_disk(MIB)
    expect_full_disk(mayfly.result("--out", "disk", python("open('out/a', 'w').truncate(2 << 20)")))
