"""Guests that start in 64-bit mode, with the first 4 GiB mapped. `call put` prints %al."""
import subprocess

from support.command import MIB

LOAD_ADDRESS = MIB

PUT = "mov al, {}; call put; "
HALT = "cli; hlt"
RESET = "ud2"
FAULT = "mov eax, 0xe0000000; jmp rax"
SLEEP = "mov al, '!'; call put; 1: sti; hlt; jmp 1b"

POKE_THE_UNKNOWN = """
    xor edx, edx
    1: in eax, dx; out dx, eax; add dx, 0x1111; jnc 1b
    mov ebx, 0xc0000000
    2: mov rax, [rbx]; mov [rbx], rax; add ebx, 0x07fffff8; jnc 2b
    mov al, '!'; call put; ud2
"""

# The last page-table entry is made to point at the top of RAM, beyond the hole.
REPEAT_FROM_TOP_OF_64_GIB_AND_REGISTER = f"""
    mov rax, {(65 << 30) - 2 * MIB | 0x83}; mov [0x8ff8], rax; mov rax, cr3; mov cr3, rax
    mov ebx, 0xffffffff; mov byte ptr [rbx], 'm'; mov r15b, 'r'
    1: mov al, [rbx]; call put; mov al, r15b; call put
    mov ecx, 3000000; 2: loop 2b; jmp 1b
"""

READ_16_LEAVE_24_WRITE_32_MIB = f"""
    mov byte ptr [{16 * MIB}], 'r'; mov byte ptr [{24 * MIB}], 'u'
    1: mov al, [{16 * MIB}]; mov [{32 * MIB}], al; call put
    mov ecx, 3000000; 2: loop 2b; jmp 1b
"""


def kernel(path, assembly):
    source = f"""
        .intel_syntax noprefix
        .globl _start
        _start: mov esp, {LOAD_ADDRESS}
        {assembly}
        put: push rdx; mov dx, 0x3f8; out dx, al; pop rdx; ret
    """
    subprocess.run(["as", "-o", f"{path}.o"], input=source, text=True, check=True)
    subprocess.run(["ld", "-n", f"-Ttext={LOAD_ADDRESS:#x}", "-o", path, f"{path}.o"], check=True)
    return path
