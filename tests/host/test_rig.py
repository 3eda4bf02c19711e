"""tools/rig. A start takes seconds, so most tests share one rig that runs a shell."""
import fcntl
import os
import pty
import shlex
import shutil
import signal
import subprocess
import tempfile
import termios
from contextlib import contextmanager
from pathlib import Path
from subprocess import DEVNULL, PIPE

import pytest

from support.host import descendants, is_alive, kvm_works, wait_until
from support.marks import only_on
from support.paths import BIN, LIB, ROOT
from support.tiny import guest

RIG = ROOT / "tools" / "rig"
NOBODY = 65534

emulated = pytest.mark.skipif(kvm_works(), reason="where KVM works nothing is emulated")


def environment(folder, **extra):
    return {**os.environ, "MAYFLY_HOME": str(folder / "state"), "MAYFLY_RIG_MEMORY": "1G",
            "MAYFLY_RIG_CLOCK": "", **extra}


@contextmanager
def started(folder, *arguments, env=None, **options):
    work = folder / "work"
    work.mkdir(exist_ok=True)
    options = {"stdin": PIPE, "stdout": PIPE, **options}
    with subprocess.Popen([RIG, *arguments], cwd=work, env=env or environment(folder),
                          **options) as process:
        try:
            yield process
        finally:
            process.kill()


class Shell:
    def __init__(self, process, folder):
        self.process, self.folder = process, folder

    def send(self, script):
        self.process.stdin.write(f"({script}) 2>&1 </dev/null; echo '<end>'\n".encode())
        self.process.stdin.flush()

    def answer(self):
        output = b""
        while not output.endswith(b"<end>\n"):
            line = self.process.stdout.readline()
            assert line, "the rig ended"
            output += line
        return output.removesuffix(b"<end>\n").decode().strip()

    def __call__(self, script):
        self.send(script)
        return self.answer()


@pytest.fixture(scope="module")
def shell():
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        folder = Path(name)
        (folder / "odd, name\\").mkdir()
        (folder / "visible").write_text("from the host")
        with started(folder, "--write", folder / "odd, name\\", "--", "sh") as process:
            yield Shell(process, folder)


@emulated
def test_the_machine_has_what_a_monitor_needs(shell):
    assert shell("grep -ow -e svm -e cx16 /proc/cpuinfo") == "svm"
    assert shell("stat -c '%F %a' /dev/kvm") == "character special file 666"
    assert shell("cat /sys/fs/cgroup/cgroup.subtree_control") == "cpu memory pids"
    assert shell("ls /sys/class/net") == "lo"
    assert "UP" in shell("ip -brief link show lo")
    assert shell("unshare --user --map-root-user --mount --pid --fork sh -c 'echo $$'") == "1"
    assert shell("echo $MAYFLY_IN_RIG") == "1"
    assert "mayfly.clock" not in shell("cat /proc/cmdline")


@emulated
@pytest.mark.parametrize("setting, version", [("", "6.12"), ("6.1", "6.1")])
def test_each_kernel_has_kvm_and_waits_for_locks(tmp_path, setting, version):
    settings = environment(tmp_path, MAYFLY_RIG_LINUX=setting)
    with started(tmp_path, "flock", "lock", "sh", "-c", ": <> /dev/kvm && uname -r",
                 env=settings) as process:
        assert process.communicate()[0].decode().startswith(f"{version}.")


@emulated
@only_on("x86_64")
def test_a_counted_clock_counts_instructions_and_is_announced(tmp_path):
    """The TSC is read before and after a loop of a known length. No real time is involved."""
    (tmp_path / "loop.c").write_text(r"""
#include <stdio.h>
#include <x86intrin.h>
int main(void)
{
    unsigned long long fewest = -1;
    for (int try = 0; try < 20; try++) { /* an interrupt adds its own instructions */
        unsigned long long turns = 5000, start = __rdtsc();
        __asm__ volatile("1: dec %0; jnz 1b" : "+r"(turns));
        unsigned long long count = __rdtsc() - start;
        fewest = count < fewest ? count : fewest;
    }
    printf("%llu\n", fewest / 100 * 100);
}
""")
    subprocess.run(["cc", "-O2", "-o", "loop", "loop.c"], cwd=tmp_path, check=True)
    with started(tmp_path, "sh", env=environment(tmp_path, MAYFLY_RIG_CLOCK="counted")) as process:
        shell = Shell(process, tmp_path)
        assert shell("../loop") == "10000"
        assert "mayfly.clock=counted" in shell("cat /proc/cmdline").split()
        # Only the pacer runs at this priority.
        assert shell("ps -L -o class= -p 1").split().count("IDL") == 1


@emulated
@only_on("x86_64")
def test_a_guest_gets_an_interrupt_only_once(tmp_path):
    """Its handler counts itself, and outlasts a tick. On the counted clock QEMU then repeats it."""
    kernel = guest.kernel(tmp_path / "kernel", """
        lea rax, [rip + 2f]; mov edi, 0x200400  # the gate of vector 0x40
        mov [rdi], ax; mov [rdi + 2], cs; mov word ptr [rdi + 4], 0x8e00
        shr eax, 16; mov [rdi + 6], ax
        push 0x200000; sub rsp, 2; mov word ptr [rsp], 0xfff; lidt [rsp]
        mov edi, 0xfee00000; mov dword ptr [rdi + 0xf0], 0x1ff  # turns the APIC on
        mov dword ptr [rdi + 0x300], 0x44040  # and has it interrupt this CPU
        mov al, '0'; sti; 1: jmp 1b
        2: inc al; mov ecx, 30000000; 3: loop 3b; call put; ud2
    """)
    with started(tmp_path, BIN / "mayfly-vmm", "--kernel", kernel,
                 env=environment(tmp_path, MAYFLY_RIG_CLOCK="counted")) as process:
        assert process.communicate()[0] == b"1"


@emulated
@only_on("x86_64")
def test_code_from_the_host_replaces_what_its_page_held(shell):
    """Two files take turns at one address, and in the same few pages of the rig's memory."""
    for number in 0, 1:
        (shell.folder / "work" / f"code{number}").write_bytes(  # mov eax, number; ret
            bytes([0xb8, number, 0, 0, 0, 0xc3]).ljust(4096, b"\0"))
    program = """
import ctypes, mmap, os
for turn in range(100):
    with open(f"code{turn // 2 % 2}", "r+b") as file:
        with mmap.mmap(file.fileno(), 0, prot=mmap.PROT_WRITE | mmap.PROT_EXEC) as code:
            address = ctypes.addressof(ctypes.c_char.from_buffer(code))
            print(ctypes.CFUNCTYPE(ctypes.c_int)(address)(), end="")
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
"""
    assert shell(f"/usr/bin/python3 -c '{program}'") == "0011" * 25


@emulated
@pytest.mark.parametrize("name", ["work", "state", "odd, name\\"])
def test_writes_reach_the_host(shell, name):
    path = shell.folder / name / "written"
    assert shell(f"echo {len(name)} > {shlex.quote(str(path))}") == ""
    assert path.read_text() == f"{len(name)}\n"


@emulated
def test_the_rest_of_the_host_is_read_only(shell):
    with tempfile.TemporaryDirectory(dir="/var/tmp") as outside:
        assert "Read-only file system" in shell(f"touch {outside}/new")


@emulated
def test_other_writes_to_tmp_stay_in_the_rig(shell):
    assert shell("cat ../visible") == "from the host"
    assert shell("echo a > ../visible; echo b > ../new; cat ../visible ../new") == "a\nb"
    assert (shell.folder / "visible").read_text() == "from the host"
    assert not (shell.folder / "new").exists()


@emulated
def test_a_writable_folder_takes_sockets_and_shared_mappings(shell):
    program = """
import mmap, socket
server = socket.socket(socket.AF_UNIX); server.bind("socket"); server.listen()
socket.socket(socket.AF_UNIX).connect("socket")
file = open("mapped", "w+b"); file.truncate(2); mmap.mmap(file.fileno(), 2)[:] = b"ok"
"""
    assert shell(f"/usr/bin/python3 -c '{program}'") == ""
    assert (shell.folder / "work" / "mapped").read_text() == "ok"


@emulated
def test_a_rig_inside_a_rig_just_runs_the_command(shell):
    boot = "cat /proc/sys/kernel/random/boot_id"
    assert shell(f"{shlex.quote(str(RIG))} {boot}") == shell(boot)


@emulated
def test_a_rig_waits_for_the_hosts_lock_and_works_meanwhile(shell):
    with open(shell.folder / "work" / "host.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert shell("flock -n host.lock true; echo $?") == "1"
        assert shell("timeout 0.5 flock host.lock true; echo $?") == "124"
        shell("flock host.lock touch got & sleep 0.5; touch meanwhile")
        assert (shell.folder / "work" / "meanwhile").exists()
        assert not (shell.folder / "work" / "got").exists()
    wait_until((shell.folder / "work" / "got").exists)
    assert shell("exec 9> host.lock; flock 9; flock -u 9; flock -n host.lock echo free") == "free"


@emulated
def test_two_rigs_share_locks_and_files_and_sigkill_leaves_nothing(shell):
    state = shell.folder / "state"
    with started(shell.folder, "sh") as process:
        other = Shell(process, shell.folder)
        for word in ("one", "two"):
            shell(f"cd {state}; echo {word} > part; mv part whole")
            assert other(f"cat {state}/whole") == word

        other(f"exec 9> {state}/lock; flock 9; sleep 1000 &")
        assert shell(f"flock -n {state}/lock true; echo $?") == "1"
        with open(state / "lock") as lock, pytest.raises(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)

        children, files = descendants(process.pid), set(shell.folder.rglob("*"))
        assert children
        process.kill()
        wait_until(lambda: not any(map(is_alive, children)))
    assert set(shell.folder.rglob("*")) == files
    assert shell(f"flock {state}/lock echo free") == "free"


def test_streams_arguments_environment_and_exit_code_are_exact(tmp_path):
    data = os.urandom(4 << 20)
    words = [b"", "žluťoučký \n".encode(), b"\xff", b"x" * 100_000]
    script = 'printf "%s|" "$@" "$ODD" "$(pwd -P)" "${LC_CTYPE-unset}"; tee /dev/stderr; exit 255'
    env = environment(tmp_path, ODD="a=b\n'", LANG="C")
    env = {name: value for name, value in env.items() if not name.startswith("LC_")}
    with started(tmp_path, "sh", "-c", script, "sh", *words, env=env, stderr=PIPE) as process:
        output, errors = process.communicate(data)
    assert output == b"|".join([*words, b"a=b\n'", bytes(tmp_path / "work"), b"unset", data])
    assert errors == data
    assert process.returncode == 255


@emulated
def test_open_stdin_a_closed_reader_and_a_background_child_hang_nothing(tmp_path):
    with started(tmp_path, "sh", "-c", "sleep 1000 & exec yes") as process:
        assert process.stdout.readline() == b"y\n"
        process.stdout.close()
        assert process.wait() == 128 + signal.SIGPIPE


def test_signals_are_forwarded(tmp_path):
    script = "trap 'echo int' INT; trap 'exit 7' TERM; echo ready; while :; do sleep 0.1; done"
    with started(tmp_path, "sh", "-c", script,
                 preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:
        assert process.stdout.readline() == b"ready\n"
        process.send_signal(signal.SIGINT)
        assert process.stdout.readline() == b"int\n"
        process.terminate()
        assert process.wait() == 7


@emulated
def test_a_terminal_has_its_size_and_ctrl_c_and_is_restored(tmp_path):
    master, slave = pty.openpty()
    termios.tcsetwinsize(master, (31, 97))
    before = termios.tcgetattr(slave)

    def expect(text):
        seen = b""
        while text not in seen:
            seen += os.read(master, 1024)

    script = "trap 'stty size' WINCH; stty size; while :; do sleep 0.1; done"
    with started(tmp_path, "sh", "-c", script, stdin=slave, stdout=slave, stderr=slave,
                 preexec_fn=lambda: os.login_tty(0)) as process:
        expect(b"31 97\r\n")
        termios.tcsetwinsize(master, (40, 120))
        expect(b"40 120\r\n")
        os.write(master, b"\x03")
        assert process.wait() == 128 + signal.SIGINT
    assert termios.tcgetattr(slave) == before
    os.close(master)
    os.close(slave)


@emulated
@pytest.mark.skipif(os.geteuid() != 0, reason="without root, every other test shows this")
def test_an_installed_rig_serves_an_ordinary_user():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copy(LIB / "rig", folder)
        shutil.copytree(LIB / "rig.d", folder / "rig.d")
        os.chown(folder, NOBODY, NOBODY)

        def run(grants):
            # The user's line in /etc/subgid exists only in a private mount namespace.
            (folder / "subgid").write_text(grants)
            return subprocess.run(
                ["unshare", "--mount", "sh", "-c", 'mount --bind subgid /etc/subgid; exec "$@"',
                 "sh", "setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--groups=100",
                 "./rig", "sh", "-c", "id -u; id -G; : <> /dev/kvm; touch made; exec ./missing"],
                cwd=folder, env=environment(folder, MAYFLY_RIG_LINUX=""), stdin=DEVNULL,
                capture_output=True, text=True)

        refused = run("")
        assert refused.returncode == 125 and "usermod --add-subgids" in refused.stderr
        done = run(f"{NOBODY}:3000000:65536\n")
        assert (done.stdout, done.returncode) == (f"{NOBODY}\n{NOBODY} 100\n", 127), done.stderr
        assert (folder / "made").stat().st_uid == NOBODY


@pytest.mark.parametrize("arguments, settings, code, cause", [
    ([], {}, 125, "no command"),
    (["--write"], {}, 125, "no command"),
    (["--wrong", "true"], {}, 125, "unknown option '--wrong'"),
    (["--write", "absent", "true"], {}, 125, "'absent' is not a folder"),
    (["absent"], {"MAYFLY_IN_RIG": "1"}, 127, "cannot run 'absent'"),
    (["true"], {"MAYFLY_RIG_CLOCK": "count"}, 125, "is 'count'; give 'real' or 'counted'"),
    (["true"], {"MAYFLY_RIG_CLOCK": "1\n", "MAYFLY_IN_RIG": "1"}, 125, "MAYFLY_RIG_CLOCK"),
    (["true"], {"MAYFLY_RIG_LINUX": "6.10"}, 125, "is '6.10'; give '6.1' or '6.12'"),
    pytest.param(["true"], {"MAYFLY_RIG_MEMORY": "lots"}, 125, "MAYFLY_RIG_MEMORY", marks=emulated),
    pytest.param(["true"], {"MAYFLY_HOME": "/proc/none"}, 125, "MAYFLY_HOME", marks=emulated),
])
def test_bad_input_gets_one_line(tmp_path, arguments, settings, code, cause):
    with started(tmp_path, *arguments, env=environment(tmp_path, **settings),
                 stderr=PIPE) as process:
        output, errors = process.communicate()
    assert (process.returncode, output, errors.count(b"\n")) == (code, b"", 1)
    assert cause in errors.decode()
