"""System calls by number, and changing the one that a thread is about to make."""
import ctypes
import os

from support.host import MACHINE

ON_X86_64_AND_ARM64 = {
    "bpf": (321, 280), "io_uring_setup": (425, 425), "mount": (165, 40), "openat": (257, 56),
    "perf_event_open": (298, 241), "poll": (7, 73),  # arm64 has only ppoll
    "shmget": (29, 194), "socket": (41, 198), "unshare": (272, 97), "userfaultfd": (323, 282),
    "waitid": (247, 95),
}
NUMBERS = {name: both[MACHINE == "aarch64"] for name, both in ON_X86_64_AND_ARM64.items()}

SEIZE, INTERRUPT, TO_NEXT_CALL, DETACH = 0x4206, 0x4207, 24, 17
GET_REGISTERS, SET_REGISTERS = 0x4204, 0x4205
GENERAL_REGISTERS, ARM64_CALL_NUMBER = 1, 0x404
ANY_THREAD = 0x40000000


def ptrace(*arguments):
    libc = ctypes.CDLL(None, use_errno=True)
    assert libc.ptrace(*map(ctypes.c_long, arguments)) == 0, os.strerror(ctypes.get_errno())


def set_registers(tid, group, values):
    registers = (ctypes.c_long * 64)()
    vector = (ctypes.c_ulong * 2)(ctypes.addressof(registers), ctypes.sizeof(registers))
    ptrace(GET_REGISTERS, tid, group, ctypes.addressof(vector))
    for index, value in values.items():
        registers[index] = value
    ptrace(SET_REGISTERS, tid, group, ctypes.addressof(vector))


def divert_next_call(tid, name):
    """Turns the thread's next system call into another, with arguments that name nothing."""
    ptrace(SEIZE, tid, 0, 0)
    ptrace(INTERRUPT, tid, 0, 0)
    os.waitpid(tid, ANY_THREAD)
    ptrace(TO_NEXT_CALL, tid, 0, 0)
    os.waitpid(tid, ANY_THREAD)
    if MACHINE == "aarch64":
        set_registers(tid, GENERAL_REGISTERS, {0: -1, 1: 0})
        set_registers(tid, ARM64_CALL_NUMBER, {0: NUMBERS[name]})
    else:
        rsi, rdi, orig_rax = 13, 14, 15
        set_registers(tid, GENERAL_REGISTERS, {rdi: -1, rsi: 0, orig_rax: NUMBERS[name]})
    ptrace(DETACH, tid, 0, 0)
