/* The one interface to every kind of sandbox: start one, get a stream to its agent, destroy it.
 * Nothing outside this folder asks which level is in use. */
#pragma once

#include "mayfly/agent/link.h"
#include "mayfly/common/findings.h"
#include "mayfly/image/image.h"
#include "mayfly/isolation/frozen.h"
#include "mayfly/isolation/ready.h"
#include "mayfly/job/limits.h"
#include "mayfly/job/result.h"

/* What a job's own sandboxes and the builds of their templates have used, as the host saw it. */
struct sandbox_meter {
    _Atomic int64_t alive_ns;
    _Atomic int64_t cpu_ns;
};

/* What the VM of an OCI container is joined to. */
struct container_ends {
    int view_fd; /* the mount namespace of sharing/view.h */
    int tap_fd;  /* or -1, for a VM with no network card */
};

struct sandbox_spec {
    const struct places *places;
    const struct image *image;
    struct limits limits; /* with the defaults filled in */
    struct limits asked;  /* 0 where the user did not say. A level enforces these or refuses them */
    const char *user;
    const char *tenant;
    const struct texts *mounts;             /* as in mount.h, or NULL */
    const struct container_ends *container; /* or NULL. Only a microVM can have it */
    bool cold;
    bool has_network; /* so its agent writes /etc/resolv.conf, and its jobs get more variables */
    bool shares_disk; /* it must keep within its tenant's share of the host's disk */
    bool lasting;     /* it may be frozen later */
    const struct frozen
        *from;             /* to go on from, in place of `image`; only if the level can freeze */
    bool resumes;          /* `from` is a paused sandbox, whose files are about to go */
    bool follows;          /* with `attach_to`: its streams only wait for news */
    const char *attach_to; /* the id of a lasting sandbox to use, in place of a new one */
    /* With it: the tenant's ceiling from now on, in which 0 is none. NULL changes nothing. */
    const int64_t *max_cpu_time_ns;
    bool detaches;               /* the job goes on after the call, and keeps its share of that */
    int cancel_fd;               /* readable when the caller gives up, or -1 */
    struct sandbox_meter *meter; /* is added to, unless it is NULL */
    struct ready_pool *ready;    /* or NULL */
    uint64_t jobs_waiting;       /* how many are known to want a sandbox after this one */
};

static inline bool spec_has_mounts(const struct sandbox_spec *spec)
{
    return spec->mounts && spec->mounts->count > 0;
}

static inline bool spec_shares_files(const struct sandbox_spec *spec)
{
    return spec_has_mounts(spec) || spec->container;
}

static inline bool spec_has_card(const struct sandbox_spec *spec)
{
    return spec->container && spec->container->tap_fd >= 0;
}

/* Starts as all zeros. */
struct sandbox {
    const struct isolation *level;
    const char *start; /* "warm", "snapshot" or "cold" */
    void *state;       /* the level's own */

    /* Hints at the job, which may be set before `start`. */
    const char *interpreter; /* the program that is given its source, or NULL */
    bool has_imports;
};

/* The functions that take a result fail through it. */
struct isolation {
    const char *name;
    bool needs_virtualization; /* for all that it can do */
    bool needs_dedicated_host; /* one that the policy binds to the job's tenant */

    /* How much of one CPU a sandbox may cost the host while its processes all sleep. */
    int idle_cpu_percent;

    /* A level with a `base` uses that one's sandboxes, and has no functions of its own. */
    const struct isolation *base;

    /* The stronger level at which a job runs again if it failed after an unsupported call. */
    const struct isolation *fallback;

    /* Optional, and quick: fails with the reason why no sandbox can start on this host. */
    int (*check_host)(struct error *error);

    /* May return before the agent is ready. Whether or not it fails, `destroy` follows. */
    int (*start)(struct sandbox *sandbox, const struct sandbox_spec *spec, struct result *result);

    /* Returns a new stream to the agent, which can be written at once. */
    int (*connect)(struct sandbox *sandbox, struct result *result);

    /* The processor time that the host has spent on the sandbox, or a negative errno. */
    int64_t (*cpu_ns)(const struct sandbox *sandbox);

    /* Fails with the reason why a stream ended before its time. */
    int (*explain_end)(struct sandbox *sandbox, struct result *result);

    /* May be NULL. Whether the sandbox has reported a system call that it does not support, other
     * than those that libc only probes. If so, `name` gets the first. Ask before `destroy`. */
    bool (*unsupported_call)(struct sandbox *sandbox, char *name, size_t capacity);

    /* May be NULL. Writes a `lasting` sandbox to the empty file `fd`, and fills `frozen` with new
     * descriptors. The sandbox runs on, or if it `stops` only from the next `connect` on. */
    int (*freeze)(struct sandbox *sandbox, int fd, bool stops, struct frozen *frozen,
                  struct result *result);

    /* May be NULL. Stops all of the sandbox where it is, or lets it go on. Gives an errno. */
    int (*suspend)(struct sandbox *sandbox, bool suspends);

    /* Drops whatever cache the sandbox was started from, and says whether there was one. */
    bool (*forget_cache)(struct sandbox *sandbox);

    /* The job has stopped on return, though the host may still be taking the sandbox apart. A
     * caller that is `exiting` waits for nothing. */
    void (*destroy)(struct sandbox *sandbox, bool exiting);

    /* Adds what works here and what does not, and says whether jobs can run. */
    bool (*diagnose)(const struct places *places, struct findings *findings);

    /* Removes what killed runs left behind and caches that are too old, and returns how many. */
    unsigned (*collect_garbage)(const struct places *places);
};

/* Weakest first, and ended by NULL. */
extern const struct isolation *const isolation_levels[];

/* A NULL name is $MAYFLY_ISOLATION, else the default. */
int isolation_find(const char *name, const struct isolation **level, struct error *error);

/* The level whose functions serve this one: its base, or itself. */
static inline const struct isolation *isolation_base(const struct isolation *level)
{
    return level->base ?: level;
}

/* A level counts as the weakest that it may run a job at. */
bool isolation_is_weaker(const struct isolation *level, const struct isolation *than);

/* Connects to the agent of a started sandbox, and goes on as link_open does. */
int sandbox_open_link(struct sandbox *sandbox, struct link *link, int cancel_fd, int64_t timeout_ns,
                      struct result *result);

/* Does nothing to a sandbox that was never started, or has been destroyed. */
void sandbox_destroy(struct sandbox *sandbox, bool exiting);
