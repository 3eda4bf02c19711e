/* Builds a file into a program, as a constant array with a NUL after its last byte. The program's
 * rule in module.mk must name the file as a prerequisite. */
#pragma once

#include <stddef.h>

/* NOLINTBEGIN(bugprone-macro-parentheses): `name` is being declared */
#define EMBED_FILE(name, path)                                      \
    __asm__(".pushsection .rodata\n" #name ":\n"                    \
            ".incbin \"" path "\"\n" #name "_end:\n"                \
            ".byte 0\n"                                             \
            ".popsection\n");                                       \
    extern const char name[] __attribute__((visibility("hidden"))); \
    extern const char name##_end[] __attribute__((visibility("hidden")))
/* NOLINTEND(bugprone-macro-parentheses) */

#define EMBEDDED_SIZE(name) ((size_t)(name##_end - (name)))
