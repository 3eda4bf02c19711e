"""What only an x86-64 machine has: its kernel's format, and what CPUID and MSRs offer a guest."""
import struct

from support.bare_monitor import BAD_SNAPSHOT, RESET, assert_refused, disk
from support.command import MIB, python
from support.marks import only_on
from support.paths import LIB
from support.snapshot_file import flipped, with_state
from support.tiny import guest

pytestmark = only_on("x86_64")

# Asks the CPU itself, since /proc/cpuinfo shows only what the guest kernel was built to know.
CPUID = """
import ctypes, mmap
page = mmap.mmap(-1, 4096, prot=7)
# push rbx; mov eax, edi; xor ecx, ecx; cpuid; store eax, ebx, ecx and edx at rsi; pop rbx; ret
page.write(bytes.fromhex("53 89f8 31c9 0fa2 8906 895e04 894e08 89560c 5b c3"))
call = ctypes.CFUNCTYPE(None, ctypes.c_uint, ctypes.c_void_p)(
    ctypes.addressof(ctypes.c_char.from_buffer(page)))
def cpuid(leaf):
    registers = (ctypes.c_uint * 4)()
    call(leaf & 0x80000000, registers)
    if leaf > registers[0]:
        return [0] * 4
    call(leaf, registers)
    return registers
"""


def test_the_cpu_offers_no_virtualization_and_no_counters(mayfly):
    assert mayfly.output(python(CPUID + """
features = {
    "sse2": cpuid(1)[3] >> 26 & 1,
    "vmx": cpuid(1)[2] >> 5 & 1,
    "svm": cpuid(0x80000001)[2] >> 2 & 1,
    "svm features": cpuid(0x8000000A)[3],
    "intel counters": cpuid(0xA)[0],
    "amd counters": cpuid(0x80000001)[2] >> 23 & 3,
    "amd counters v2": cpuid(0x80000022)[0],
}
print([name for name, offered in features.items() if offered])
""")) == "['sse2']\n"


def test_the_guest_gets_no_virtualization_and_no_counters(start_monitor, tiny):
    leaves = [1, 0xa, 0x80000001, 0x8000000a, 0x40000001]
    ask = "".join(f"mov eax, {leaf}; xor ecx, ecx; cpuid; push rcx; call put4; pop rax; call put4\n"
                  for leaf in leaves)
    put4 = "put4: mov ecx, 4; 1: call put; shr eax, 8; loop 1b; ret"
    with start_monitor(*tiny(f"{ask}ud2\n{put4}")) as monitor:
        assert monitor.ending()[0] == RESET
        eax, ecx = (dict(zip(leaves, column))
                    for column in zip(*struct.iter_unpack("<II", monitor.output())))
    vmx, pdcm, svm, core_counters = 1 << 5, 1 << 15, 1 << 2, 1 << 23
    assert not ecx[1] & (vmx | pdcm) and not ecx[0x80000001] & (svm | core_counters)
    assert eax[0xa] == eax[0x8000000a] == 0
    kvmclock, steal_time = 1 << 3, 1 << 5
    assert eax[0x40000001] & kvmclock and eax[0x40000001] & steal_time


def test_amd_counters_do_not_answer_by_number(start_monitor, tiny):
    program = """
        mov ecx, 0xc0010004; mov eax, 1; xor edx, edx; wrmsr; rdmsr
        test eax, eax; jz 1f; call put; 1: ud2
    """
    with start_monitor(*tiny(program)) as monitor:
        assert monitor.ending()[0] == RESET
        assert monitor.output() == b""


def test_a_snapshot_cannot_grant_virtualization(start_monitor, tiny, tmp_path):
    def grant_svm(state):
        return flipped(state, state.index(struct.pack("<III", 0x80000001, 0, 0)) + 20, 1 << 2)

    with start_monitor(*tiny(guest.SLEEP)) as monitor:
        monitor.await_output(b"!")
        saved = monitor.snapshot(tmp_path / "saved")
    saved.write_bytes(with_state(saved.read_bytes(), grant_svm))
    with start_monitor("--restore", saved) as monitor:
        end, cause = monitor.ending()
    assert end == BAD_SNAPSHOT and "leaf 0x80000001" in cause


def test_a_bad_kernel_or_a_missing_module_is_named(tiny, tmp_path):
    cut = disk(tmp_path / "cut", (LIB / "vmlinux").read_bytes()[:3 * MIB])
    assert_refused(("--kernel", disk(tmp_path / "text", b"some data")), "not an ELF")
    assert_refused(("--kernel", cut), "cut short")
    assert_refused(("--kernel", "/bin/sh"), "not Linux")
    assert_refused((*tiny(guest.HALT), "--kvm", tmp_path / "absent"), "kvm_amd")
