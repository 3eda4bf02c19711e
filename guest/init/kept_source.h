/* The Python of guest/runners/kept/, as an interpreter gets it. */
#pragma once

/* For `python3 -c`, with that file as descriptor 4. It leaves no name in __main__. */
#define KEPT_BOOTSTRAP \
    "(lambda parts: exec(parts[0], {'SOURCES': parts[1:]}))(open(4, 'rb').read().split(b'\\0'))"

/* Returns a file of the sources, each with a NUL after it, or -1. */
int kept_source_open(void);
