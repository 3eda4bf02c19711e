#include "guest/init/kept_source.h"

#include <string.h>
#include <sys/mman.h>

#include "guest/protocol/embed.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

EMBED_FILE(loader, "guest/runners/kept/loader.py");
EMBED_FILE(streams, "guest/runners/kept/mayfly_streams.py");
EMBED_FILE(displays, "guest/runners/kept/mayfly_displays.py");
EMBED_FILE(cells, "guest/runners/kept/mayfly_cells.py");
EMBED_FILE(ipython, "guest/runners/kept/mayfly_ipython.py");
EMBED_FILE(interpreter, "guest/runners/kept/mayfly_interpreter.py");

int kept_source_open(void)
{
    /* In the order of the loader's MODULES. */
    const char *const sources[] = {loader, streams, displays, cells, ipython, interpreter};
    AUTO_CLOSE int file = memfd_create("mayfly-kept", MFD_CLOEXEC);
    for (size_t i = 0; i < ARRAY_LENGTH(sources); i++)
        if (file < 0 || write_all(file, sources[i], strlen(sources[i]) + 1) < 0)
            return -1;
    return lseek(file, 0, SEEK_SET) < 0 ? -1 : take_fd(&file);
}
