"""Guests that start at EL1, with no MMU. `bl put` prints w0, and `bl pause` spins for a while."""
import subprocess

from support.command import MIB

CPU_OFF, SYSTEM_OFF, SYSTEM_RESET = 0x84000002, 0x84000008, 0x84000009


def psci(function):
    return f"ldr w0, ={function}; hvc 0"


PUT = "mov w0, {}; bl put; "
HALT = psci(SYSTEM_OFF)
RESET = psci(SYSTEM_RESET)
# KVM cannot decode a device access with two registers.
FAULT = "ldr x0, =0xe0000000; ldp x1, x2, [x0]"
SLEEP = "mov w0, '!'; bl put; 1: wfi; b 1b"

POKE_THE_UNKNOWN = f"""
    ldr w1, =0xc0000000; ldr w2, =0x07fffff8
    1: ldr x0, [x1]; str x0, [x1]; adds w1, w1, w2; b.cc 1b
    mov w0, '!'; bl put; {RESET}
"""

# With no MMU a store passes by the cache, where the host would find what was there before.
REPEAT_FROM_TOP_OF_64_GIB_AND_REGISTER = f"""
    mov x0, 3 << 20; msr cpacr_el1, x0; isb
    ldr x1, ={(65 << 30) - 1}; mov w0, 'm'; strb w0, [x1]; dc civac, x1
    mov w0, 'r'; mov v31.b[15], w0
    1: ldrb w0, [x1]; bl put; umov w0, v31.b[15]; bl put; bl pause; b 1b
"""

READ_16_LEAVE_24_WRITE_32_MIB = f"""
    mov x1, {16 * MIB}; mov x2, {24 * MIB}; mov x3, {32 * MIB}
    mov w0, 'r'; strb w0, [x1]; dc civac, x1; strb w0, [x2]; dc civac, x2
    1: ldrb w0, [x1]; strb w0, [x3]; bl put; bl pause; b 1b
"""


def kernel(path, assembly):
    source = f"""
        image: b start; .word 0; .quad 0, end - image, 0, 0, 0, 0; .ascii "ARMd"; .word 0
        start: {assembly}
        put: mov w9, 0xc0000000; strb w0, [x9]; ret
        pause: ldr w9, =3000000; 1: subs w9, w9, 1; b.ne 1b; ret
        .ltorg; end:
    """
    subprocess.run(["as", "-o", f"{path}.o"], input=source, text=True, check=True)
    subprocess.run(["objcopy", "-O", "binary", f"{path}.o", path], check=True)
    return path
