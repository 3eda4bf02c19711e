"""The emulated machine's processes, which end with ours however it ends."""

import ctypes
import os
import re
import signal
import socket
import subprocess
from collections.abc import Callable
from typing import NamedTuple

from exports import Export, connected_listener
from rootless import explain_failure, libc

PORT_COUNT = 4
PR_SET_PDEATHSIG = 1

KERNEL_ARGUMENTS = [
    "quiet oops=panic panic=-1",
    # A busy host makes timers late. That must not fail the boot or demote the clock.
    "nowatchdog rcupdate.rcu_cpu_stall_suppress=1",
    # The rig is no security boundary, and hardening is slow under emulation.
    "mitigations=off init_on_alloc=0 randomize_kstack_offset=off audit=0 lsm=landlock,yama",
    "cryptomgr.notests",
]


class Board(NamedTuple):
    options: str  # QEMU's
    kernel_arguments: str


BOARDS = {
    # With two CPUs, nested guests crash this rig's kernel.
    # clearcpuid keeps that kernel from CMPXCHG16B, after which QEMU can spoil the flags.
    "x86_64": Board("-cpu EPYC,+svm,+npt -smp 1 -M q35,sata=off,smbus=off,i8042=off,vmport=off",
                    "console=ttyS0 reboot=t no_timer_check tsc=reliable clearcpuid=cx16"),
    "aarch64": Board("-cpu neoverse-n1 -smp 2 -M virt,virtualization=on,gic-version=3",
                     "console=ttyAMA0"),
}

# Each instruction takes one nanosecond, and an idle CPU skips to its next timer.
COUNTED_CLOCK_OPTIONS = ["-icount", "shift=0,sleep=off"]
COUNTED_TSC_KHZ = 1_000_000


def clock_arguments(counted: bool) -> list[str]:
    """Gives the kernel the TSC's rate, which it can get wrong if it times it on a busy host.

    A TSC that is not counted is the host's. Linux shows twice its rate, in MHz, as BogoMIPS.
    """
    if counted:
        # The second is for programs, which cannot tell from a variable that anyone may set.
        return [f"tsc_early_khz={COUNTED_TSC_KHZ}", "mayfly.clock=counted"]
    with open("/proc/cpuinfo") as cpuinfo:
        found = re.search(r"^bogomips\s*: ([\d.]+)$", cpuinfo.read(), re.MULTILINE)
    return [f"tsc_early_khz={round(float(found[1]) * 500)}"] if found else []


class RigError(Exception):
    """The rig itself failed. The text names the cause and the cure."""


class Machine:
    def __init__(self, qemu: str, arch: str) -> None:
        """`qemu` is the folder that fetch-qemu fills."""
        self._qemu, self._arch = qemu, arch
        self.ports: list[socket.socket] = []
        self._processes: list[subprocess.Popen[bytes]] = []
        self._log = os.memfd_create("rig-log")

    def start(self, kernel: str, initramfs: str, memory: str, exports: list[Export],
              counted: bool) -> None:
        """Call from the main thread, before any other exists: children die with this thread."""
        board = BOARDS[self._arch]
        command = [
            f"qemu-system-{self._arch}", "-L", self._qemu, "-nodefaults", "-no-user-config",
            "-no-reboot", "-accel", "tcg", *board.options.split(),
            *(COUNTED_CLOCK_OPTIONS if counted else []),
            "-M", "memory-backend=ram", "-m", memory,
            "-object", f"memory-backend-memfd,id=ram,size={memory},share=on",
            "-display", "none", "-nic", "none", "-serial", "stdio",
            "-kernel", kernel, "-initrd", initramfs,
            "-append", " ".join([board.kernel_arguments, *KERNEL_ARGUMENTS,
                                 *clock_arguments(counted)]),
            "-device", f"virtio-serial-pci,max_ports={PORT_COUNT + 1}",
        ]
        devices: list[tuple[str, socket.socket]] = []
        for number in range(1, PORT_COUNT + 1):
            ours, theirs = socket.socketpair()
            self.ports.append(ours)
            devices.append((f"virtserialport,nr={number}", theirs))
        for export in exports:
            devices.append((f"vhost-user-fs-pci,queue-size=1024,tag={export.tag}",
                            self._serve(export)))
        for index, (device, peer) in enumerate(devices):
            command += ["-chardev", f"socket,id=peer{index},fd={peer.fileno()}",
                        "-device", f"{device},chardev=peer{index}"]
        self._spawn(command, [peer for _, peer in devices])

    def stop(self) -> None:
        for process in reversed(self._processes):
            process.kill()
        for process in self._processes:
            process.wait()

    def log(self) -> str:
        """What QEMU, the file servers and the rig's kernel said, less the routine."""
        text = os.pread(self._log, os.fstat(self._log).st_size, 0).decode(errors="replace")
        return "\n".join(line for line in text.splitlines()
                         if line and "TCG doesn't support" not in line)

    def _serve(self, export: Export) -> socket.socket:
        listener, client = connected_listener()
        try:
            self._spawn(export.command(listener.fileno()), [listener], export.prepare_server)
        except subprocess.SubprocessError:
            raise RigError(explain_failure()) from None
        return client

    def _spawn(self, command: list[str], sockets: list[socket.socket],
               prepare: Callable[[], None] = lambda: None) -> None:
        parent = os.getpid()

        def before_exec() -> None:
            prepare()
            libc.prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
            if os.getppid() != parent:
                os._exit(1)

        program, *arguments = command
        loader = [f"{self._qemu}/ld.so", "--library-path", "$ORIGIN", f"{self._qemu}/{program}"]
        try:
            # The command's environment is not for these, and neither is the terminal's Ctrl-C.
            self._processes.append(subprocess.Popen(
                loader + arguments, stdin=subprocess.DEVNULL, stdout=self._log, stderr=self._log,
                env={"QEMU_MODULE_DIR": self._qemu}, pass_fds=[each.fileno() for each in sockets],
                start_new_session=True, preexec_fn=before_exec))
        finally:
            for each in sockets:
                each.close()
