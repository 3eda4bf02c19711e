/* A job as the user asked for it, whichever front it came through. */
#pragma once

#include "guest/protocol/frames.h"
#include "mayfly/common/setting.h"
#include "mayfly/common/texts.h"
#include "mayfly/job/cases.h"
#include "mayfly/job/comparison.h"
#include "mayfly/job/destination.h"
#include "mayfly/job/file_list.h"
#include "mayfly/job/limits.h"
#include "mayfly/job/secret.h"
#include "mayfly/job/upstream_proxy.h"

#define DEFAULT_TENANT "default"
#define MAX_CODE_BYTES (64 << 20)

enum ipython_wish {
    IPYTHON_BY_IMAGE,
    IPYTHON_IF_THERE,
    IPYTHON_REQUIRED,
};

/* Owns all that it points to. What the user did not say is NULL or 0. */
struct job {
    /* What to run: source code if `code.data` is set, else a command. `args` follow either. */
    struct bytes code;
    char *code_name; /* the name of the file that the code came from, without its folder */
    char *lang;
    struct texts command;
    struct texts args;
    struct texts compile_args;
    int64_t compile_timeout_ns;

    /* Only JSON sets these. */
    struct bytes input; /* for stdin, if the front has no descriptor for it */
    struct bytes test;
    struct cases cases;
    struct comparison comparison;
    struct judge_program checker, interactor;
    char *function;
    bool as_module;
    bool fail_fast;
    struct texts fetch;         /* absolute paths of files to bring back */
    const struct job *defaults; /* borrowed: what its batch or service was started with */

    bool cases_are_per_tenant; /* of defaults: each tenant has a folder in `cases.root` */
    bool is_judge;             /* it is another job's checker or interactor */
    bool as_fusion;            /* it is compiled and run as SandboxFusion would */

    struct blob set_aside; /* what its large bytes are mapped from, if they are */
    bool lacked_disk;      /* they, or its label, had to stay in memory */

    struct texts env; /* NAME=VALUE */
    struct file_list inputs;
    struct texts mounts; /* as in mount.h. Never from JSON */
    char *image;
    bool image_is_default; /* it is that of a batch or service, and the job did not name it */
    bool no_entrypoint;
    char *workdir;
    char *user;
    struct limits limits;

    struct texts allow;               /* destinations, as destination_format spells them */
    struct published_ports published; /* never from JSON, nor from defaults */
    struct network_caps network_caps; /* never from JSON */
    struct upstream_proxy upstream;   /* never from JSON */
    struct secrets secrets;
    struct public_only public_only; /* the policy sets this */

    /* A port of a running sandbox to open, if it has a `guest`. */
    struct published_port port;
    bool port_is_private; /* it gets no port of the host's, and only the service connects to it */

    char *sandbox; /* the id of a lasting sandbox to run in */
    char *from;    /* the name of a snapshot to start from */

    /* In a lasting sandbox: the result comes as soon as the job has started. The rest go with it.
     */
    bool detach;
    bool open_stdin;
    bool await_follower;        /* no output is dropped before its first follower has come */
    struct frame_window window; /* of its terminal, or zeros */

    /* For a new lasting sandbox. */
    struct texts labels; /* KEY=VALUE */
    char *front_data;    /* as in struct record */

    /* For a process of an OCI container, whose `mounts` include its root, and may be files. */
    char *runtime_folder; /* where its runtime lists the containers */
    size_t engine_mounts; /* so many of its first `mounts` are what the engine made for it */
    bool has_card;        /* the engine's rules govern its network, and not `allow` */

    /* For work on a sandbox's files. */
    bool as_user;            /* the permissions of `user` apply to changes too */
    const char *file_action; /* a constant for approvers and the audit log, unless it is a copy */

    char *isolation;
    char *tenant;
    bool cold;
    bool terminal;

    /* A cell, for the sandbox's kept interpreter. The rest go with it. */
    bool keep;
    char *context;
    enum ipython_wish ipython;
    bool quiet;      /* its value, pictures and exception go only into their own fields */
    bool plots_once; /* a figure that the code saves in /job/out is not shown again */
    bool as_script;  /* it is the only cell of a fresh sandbox, and runs as a script would */
};

/* The settings of a `struct job` that take one text. */
extern const struct setting job_settings[];

/* Those that only a job in a lasting sandbox has. */
extern const struct setting exec_settings[];

/* Reads ROWSxCOLUMNS into a struct frame_window. */
setter set_window;

static inline bool job_has_network(const struct job *job)
{
    return job->allow.count > 0 || job->published.count > 0;
}

static inline bool job_has_judge(const struct job *job)
{
    return job->checker.job || job->interactor.job;
}

static inline bool job_is_container(const struct job *job)
{
    return job->runtime_folder;
}

static inline bool job_has_terminal(const struct job *job)
{
    return job->terminal || job->window.rows > 0;
}

/* Fails if its options for the network contradict each other. */
int job_check_network(const struct job *job, struct error *error);

/* For a front under --emulate. Fails if the job asks for a network. */
int job_check_emulable(const struct job *job, struct error *error);

/* Takes the code from a file of the host's. */
int job_read_code(struct job *job, const char *path, struct error *error);

/* Fills an empty job with copies of the options in `defaults`, which must outlive it. */
int job_take_defaults(struct job *job, const struct job *defaults);

/* Moves its code, input, files and cases from memory to the `room`, if there is one and they are
 * large. If that fails, it sets `lacked_disk`. */
void job_set_aside(struct job *job, const struct blob_room *room);

/* As bytes_evict, for all that is set aside. */
void job_evict(const struct job *job);

/* Roughly the memory that it takes once that is done. */
uint64_t job_weigh(const struct job *job);

void job_free(struct job *job);

static inline const char *job_tenant(const struct job *job)
{
    return job->tenant ?: DEFAULT_TENANT;
}
