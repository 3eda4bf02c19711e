"""What a job can see of the machine, and what it gains by attacking its own guest."""
import pytest

from support.command import MIB, python, shell
from support.host import MACHINE
from support.shapes import ROOT_USER, SMALL_DISK, SMALL_MEMORY

AGENT_PORT = 52


def test_the_guest_kernel_keeps_its_mitigations(mayfly):
    lines = mayfly.output(shell("""cd /sys/devices/system/cpu/vulnerabilities
        cat meltdown spectre_v1 spectre_v2 /proc/sys/kernel/randomize_va_space /proc/cmdline""")
                          ).splitlines()
    # arm64's defences do not hold against BPF, which jobs may use: see docs/security.md.
    known = ("Vulnerable: Unprivileged eBPF enabled",) if MACHINE == "aarch64" else ()
    assert all(line.startswith(("Mitigation", "Not affected", *known)) for line in lines[:3]), lines
    assert lines[3] == "2"
    assert not {"mitigations=off", "nopti", "nosmep", "nosmap"} & set(lines[4].split())


def test_a_job_cannot_reach_the_agent_or_take_its_place(mayfly):
    """All of these addresses are the guest's own."""
    assert mayfly.output(python(f"""
import socket
def works(action, cid):
    try:
        with socket.socket(socket.AF_VSOCK) as stream:
            stream.settimeout(1)
            getattr(stream, action)((cid, {AGENT_PORT}))
        return True
    except OSError:
        return False
print(works("connect", 1), works("connect", 3), works("bind", socket.VMADDR_CID_ANY))
""")) == "False False False\n"


@pytest.mark.parametrize("attack", [
    "kill -9 1; kill -STOP 1; kill -TERM 1; kill -SEGV 1; kill -9 $PPID; kill -9 -1",
    "for fd in /proc/1/fd/* /proc/$PPID/fd/*; do head -c 64 /dev/zero >$fd; done",
    "poweroff -f; reboot -f; echo c >/proc/sysrq-trigger",
], ids=["signals", "descriptors", "power"])
def test_the_default_user_cannot_stop_the_agent_or_forge_a_result(mayfly, attack):
    mayfly.result(shell(f"{attack}; exit 3")).expect("failed", exit_code=3)


def test_the_default_user_has_no_way_to_privilege(mayfly):
    assert mayfly.output(python("""
import glob, os
paths = ["/proc/1/mem", "/dev/mem", "/dev/kmsg", "/dev/console", "/etc/passwd", "/usr/bin",
         *glob.glob("/dev/vd*"), *glob.glob("/sys/fs/cgroup/**/*.max", recursive=True),
         *glob.glob("/sys/fs/cgroup/**/cgroup.procs", recursive=True)]
print([path for path in paths if os.access(path, os.W_OK)])
status = dict(line.split(":") for line in open("/proc/self/status"))
print(int(status["CapEff"], 16), int(status["CapPrm"], 16), os.getresuid(), 0 in os.getgroups())
""")) == "[]\n0 0 (1000, 1000, 1000) False\n"


def test_the_warm_interpreter_holds_no_line_to_the_agent(mayfly):
    job = python("import os; print(sorted(os.listdir('/proc/self/fd')))")
    assert mayfly.output(job) == "['0', '1', '2', '3']\n"


def test_root_may_change_the_image_for_its_own_job_only(mayfly):
    assert mayfly.output(ROOT_USER, shell("id -u; rm /etc/passwd; echo >/usr/new; sync")) == "0\n"
    assert mayfly.output(ROOT_USER, shell("ls /etc/passwd; test ! -e /usr/new")) == "/etc/passwd\n"


@pytest.mark.parametrize("command", [
    "poweroff -f", "halt -f", "reboot -f", "poweroff", "halt", "reboot",
    "echo c >/proc/sysrq-trigger"])
def test_a_guest_that_root_brings_down_has_crashed(mayfly, command):
    """With the timeout far beyond the hang guard, only noticing the death can end the job."""
    mayfly.result(ROOT_USER, "--timeout", "60m", shell(f"{command} && sleep 1000")).expect(
        "crashed", status=125)


def test_the_deadline_runs_before_a_job_can_silence_the_agent(mayfly):
    """Else the host would blame the template, run the job again, and end with `error`."""
    silence = "import os; os.kill(os.getppid(), 19)"
    mayfly.result(ROOT_USER, "--timeout", "500ms", python(silence)).expect("timeout")


def test_the_machine_is_no_larger_than_its_limits(mayfly):
    """So these hold even when the guest kernel is lost."""
    memory_kib, *disks = mayfly.output(ROOT_USER, shell("""
        awk '/MemTotal/ { print $2 }' /proc/meminfo
        for disk in /sys/block/vd*; do [ $(cat $disk/ro) = 1 ] || cat $disk/size; done""")).split()
    assert SMALL_MEMORY <= int(memory_kib) * 1024 <= SMALL_MEMORY + 128 * MIB
    assert SMALL_DISK <= sum(map(int, disks)) * 512 <= SMALL_DISK * 1.25


def test_root_cannot_write_to_the_image(mayfly):
    done = mayfly.run(ROOT_USER, shell("""
        blockdev --setrw /dev/vda; dd if=/dev/zero of=/dev/vda bs=4096 count=1 conv=fsync"""))
    assert done.returncode == 1
    assert mayfly.output(ROOT_USER, shell("head -c 1028 /dev/vda | tail -c 4 | xxd -p")) \
        == "e2e1f5e0\n"


def test_root_flooding_the_console_reaches_no_stream(mayfly):
    done = mayfly.run(ROOT_USER, "--timeout", "1s", shell("exec yes flood >/dev/console"))
    assert (done.returncode, done.stdout) == (124, b"")
    assert done.stderr.count(b"\n") == 1
