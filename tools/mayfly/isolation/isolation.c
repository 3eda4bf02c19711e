#include "mayfly/isolation/isolation.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "mayfly/isolation/container.h"
#include "mayfly/isolation/dedicated.h"
#include "mayfly/isolation/gvisor.h"
#include "mayfly/isolation/gvisor_first.h"
#include "mayfly/isolation/microvm.h"

const struct isolation *const isolation_levels[] = {&container_isolation,    &gvisor_isolation,
                                                    &gvisor_first_isolation, &microvm_isolation,
                                                    &dedicated_isolation,    NULL};

int isolation_find(const char *name, const struct isolation **level, struct error *error)
{
    name = name ?: getenv("MAYFLY_ISOLATION");
    if (!name || !name[0])
        name = microvm_isolation.name;
    char known[128] = "";
    size_t used = 0;
    for (const struct isolation *const *each = isolation_levels; *each; each++) {
        if (strcasecmp((*each)->name, name) == 0) {
            *level = *each;
            return 0;
        }
        used += (size_t)snprintf(known + used, sizeof known - used, "%s%s", used ? ", " : "",
                                 (*each)->name);
    }
    return fail(error, EINVAL, "unknown isolation level '%s': use one of %s", name, known);
}

static size_t rank_of(const struct isolation *level)
{
    const struct isolation *weakest = level->fallback ? isolation_base(level) : level;
    size_t rank = 0;
    while (isolation_levels[rank] && isolation_levels[rank] != weakest)
        rank++;
    return rank;
}

bool isolation_is_weaker(const struct isolation *level, const struct isolation *than)
{
    return rank_of(level) < rank_of(than);
}

static int explain_end(void *context, struct result *result)
{
    struct sandbox *sandbox = context;
    return sandbox->level->explain_end(sandbox, result);
}

static int64_t cpu_ns(void *context)
{
    const struct sandbox *sandbox = context;
    return sandbox->level->cpu_ns(sandbox);
}

int sandbox_open_link(struct sandbox *sandbox, struct link *link, int cancel_fd, int64_t timeout_ns,
                      struct result *result)
{
    int fd = sandbox->level->connect(sandbox, result);
    TRY(fd);
    const struct link_peer peer = {sandbox, explain_end, cpu_ns};
    return link_open(link, fd, peer, cancel_fd, timeout_ns, result);
}

void sandbox_destroy(struct sandbox *sandbox, bool exiting)
{
    if (sandbox->state)
        sandbox->level->destroy(sandbox, exiting);
    sandbox->state = NULL;
}
