#include "guest/init/runner_kinds.h"

#include <string.h>

#include "guest/protocol/embed.h"
#include "guest/runners/handover.h"
#include "vmm/base/cleanup.h"

#define NODE_SCRIPT "/dev/.mayfly-runner.cjs"
#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})

EMBED_FILE(python_library, "python.so");
EMBED_FILE(node_library, "node.so");
EMBED_FILE(node_script, "guest/runners/node/preload.cjs");

static const struct runner_kind kinds[] = {
    {
        .name = "python",
        .command = {"python3", "-c", ""},
        .loading_variable = "LD_PRELOAD=" RUNNER_LIBRARY,
        .library = {python_library, python_library_end},
        .start_up_variables = LIST("PYTHON", "_PYTHON", "__PYVENV", "SETUPTOOLS_"),
        .ruling_out_variables = LIST("LD_PRELOAD", "PYTHONINSPECT", "PYTHONPATH"),
    },
    {
        .name = "node",
        .command = {"node", "/dev/null"},
        .starts_in_root = true,
        .loading_variable = "NODE_OPTIONS=--require=" NODE_SCRIPT,
        .library = {node_library, node_library_end},
        .script_path = NODE_SCRIPT,
        .script = {node_script, node_script_end},
        .start_up_variables = LIST("NODE_", "UV_", "OPENSSL_", "SSL_", "ICU_", "WATCH_REPORT_",
                                   "FORCE_COLOR=", "NO_COLOR="),
        .ruling_out_variables = LIST("NODE_OPTIONS", "NODE_V8_COVERAGE", "NODE_DEBUG"),
    },
};

const struct runner_kind *runner_kind_find(const char *name)
{
    for (size_t i = 0; i < ARRAY_LENGTH(kinds); i++)
        if (strcmp(kinds[i].name, name) == 0)
            return &kinds[i];
    return NULL;
}
