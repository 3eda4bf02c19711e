"""A job finds what Docker would have supplied when it started the image."""
import struct

import pytest

from support.command import python, shell
from support.host import MACHINE
from support.images import BUSYBOX, attributes, file, folder, imported, layout, symlink, tar
from support.shapes import SMALL

pytestmark = pytest.mark.every_level

CAP_NET_RAW = 1 << 13


def busybox_sh(code):
    return ["--", "/busybox", "sh", "-c", code]


@pytest.fixture(scope="module")
def layer():
    capability = struct.pack("<5I", 0x02000001, CAP_NET_RAW, 0, 0, 0)
    # The owner, user 1001, the group, the mask and others: only user 1001 is added.
    acl = struct.pack("<I" + "HHI" * 5, 2, 1, 6, 0xffffffff, 2, 4, 1001, 4, 0, 0xffffffff,
                      0x10, 4, 0xffffffff, 0x20, 0, 0xffffffff)
    return tar(
        BUSYBOX, folder("group", 0o775), file("etc/passwd", b"root:x:0:0::/root:/bin/sh\n"),
        file("etc/hosts", b"127.0.0.1 localhost.localdomain # mayfly\n10.0.0.9 db", mode=0o600),
        file("etc/hostname", b"builder\n"), symlink("etc/resolv.conf", "/run/gone"),
        file("etc/mtab", b"stale"), file("kept/file", b"k"),
        file("grep", BUSYBOX[1], mode=0o755, **attributes({"security.capability": capability})),
        file("listed", b"by acl\n", mode=0o640, **attributes({"system.posix_acl_access": acl})),
        file("shown", **attributes({"trusted.overlay.whiteout": b"y", "user.wide": b"w" * 5000})))


def test_the_user_the_names_and_the_volumes(mayfly, tmp_path, layer, level):
    imported(mayfly, layout(tmp_path / "oci", layer, User="1001",
                            Volumes={"/data/deep": {}, "/kept": {}, "/busybox": {}}), "start")
    lines = mayfly.output(SMALL, "--image", "start", busybox_sh("""
        id -u; id -g; touch /group/mine; hostname -i; echo $HOSTNAME; cat /etc/hostname
        awk '$2 == "localhost" || $2 == "db" { print $1 }' /etc/hosts | sort | xargs
        cat /etc/resolv.conf; readlink /etc/mtab; ls -d /data/deep /kept/file /shown"""))
    assert lines.splitlines() == [
        "1001", "0", "127.0.1.1", "mayfly", "mayfly", "10.0.0.9 127.0.0.1 ::1",
        "nameserver 127.0.0.1", "/proc/self/mounts", "/data/deep", "/kept/file", "/shown"]
    if level == "microvm":  # the others have no extended attributes
        assert mayfly.output(SMALL, "--image", "start", busybox_sh(
            "/grep CapPrm /proc/self/status; cat /listed")) == (
                f"CapPrm:\t{CAP_NET_RAW:016x}\nby acl\n")


def test_a_user_that_is_asked_for_by_number_gets_no_group_0(mayfly):
    assert mayfly.output(SMALL, "--cold", "--user", "1234", "--", "id", "-g") == "1234\n"


@pytest.mark.differs_at("gvisor", reason="the agent cannot add an address to the loopback")
def test_names_resolve_under_ai_addrconfig(mayfly):
    assert mayfly.output(python("""
import socket as s
for name, family in [("localhost", s.AF_INET), ("127.0.0.1", s.AF_INET), ("mayfly", s.AF_INET),
                     ("localhost", s.AF_INET6), ("::1", s.AF_UNSPEC)]:
    print(s.getaddrinfo(name, 80, family, s.SOCK_STREAM, 0, s.AI_ADDRCONFIG)[0][4][0])
""")).split() == ["127.0.0.1", "127.0.0.1", "127.0.1.1", "::1", "::1"]


OWN, NARROW, FOREIGN = {"x86_64": (62, 3, 183), "aarch64": (183, 40, 62)}[MACHINE]


def elf(bits=2, kind=2, machine=OWN):
    return b"\x7fELF" + bytes([bits, 1, 1]).ljust(12, b"\0") + struct.pack("<HH", kind, machine)


def test_a_file_that_the_kernel_cannot_run_never_reaches_the_shell(mayfly, tmp_path, level):
    trap = b"\necho reached the shell\n".ljust(200)
    reasons = {"far": (elf(machine=FOREIGN), "another architecture"), "cut": (elf(), "damaged"),
               "windows": (b"MZ\x90\0", "binary file"), "wrapper": (b"#!/job/far", "interpreter")}
    if level == "microvm":
        reasons["narrow"] = elf(bits=1, machine=NARROW), "32-bit"
    for name, (start, _) in reasons.items():
        (tmp_path / name).write_bytes(start + trap)
        (tmp_path / name).chmod(0o755)
    for name, (_, reason) in reasons.items():
        result = mayfly.result("--in", ".:/job", "-e", "PATH=/nowhere:/job", "--", name)
        assert reason in result.expect("failed", status=126, stdout="")["stderr"]


def test_a_text_file_with_no_interpreter_does(mayfly, tmp_path):
    (tmp_path / "text").write_bytes(b'echo "$0" "$@"; exit\n\0 and a payload')
    (tmp_path / "text").chmod(0o755)
    (tmp_path / "echo").touch()
    assert mayfly.output("--in", "text", "--", "./text", "a b") == "./text a b\n"
    assert mayfly.output("--in", "echo", "-e", "PATH=:/bin", "--", "echo", "on") == "on\n"
    mayfly.result("--in", "echo", "-e", "PATH=/job", "--", "echo").expect("failed", status=126)
    assert mayfly.output(shell("echo $HOSTNAME"), "-e", "HOSTNAME=mine") == "mine\n"
