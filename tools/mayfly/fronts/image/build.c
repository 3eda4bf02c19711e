/* mayfly image build. rootfs/extend, in the library, does the installing. */
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "mayfly/common/json.h"
#include "mayfly/common/text.h"
#include "mayfly/fronts/image/build_limits.h"
#include "mayfly/fronts/image/build_request.h"
#include "mayfly/fronts/image/child.h"
#include "mayfly/fronts/image/commands.h"
#include "mayfly/fronts/image/importer.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/units.h"

struct build {
    struct build_request request;
    struct importer importer;
    struct build_limits limits;
    int reason_fd; /* where rootfs/extend says why it failed */
};

static void build_free(struct build *build)
{
    build_request_free(&build->request);
    importer_free(&build->importer);
}

static int start_extend(const struct build *build, int output_fd, pid_t *pid, struct error *error)
{
    const struct build_limits *limits = &build->limits;
    struct path program;
    TRY(path_format(&program, error, "%s/rootfs/extend",
                    build->importer.draft.places->library.text));
    json_auto_t *request = build_request_describe(&build->request, &build->importer.image);
    json_auto_t *more = json_pack("{si si sI sb}", "reason_fd", build->reason_fd, "user_namespace",
                                  limits->user_namespace, "root_id", (json_int_t)limits->root_id,
                                  "has_cgroup", limits->cgroup.version != 0);
    CLEANUP(bytes_free) struct bytes text = {0};
    if (json_object_update(request, more) < 0 || json_append(&text, request) < 0)
        return fail(error, EINVAL, "a path or an argument is not UTF-8; check MAYFLY_HOME too");
    fcntl(build->reason_fd, F_SETFD, 0);
    const struct child_setup setup = {(const char *[]){program.text, text.data, NULL}, output_fd,
                                      STDERR_FILENO, &limits->cgroup};
    int status = child_start(&setup, pid, error);
    /* A script whose interpreter is missing fails as if it were missing itself. */
    if (status == -ENOENT && access(program.text, X_OK) == 0)
        return fail(error, ENOENT,
                    "`image build` needs the host's /usr/bin/python3, which is missing: install "
                    "it, or build the image elsewhere and use `mayfly image import`");
    return status;
}

/* A Dockerfile gives a saved image, and packages give the base's files with theirs added. */
static int take_output(struct build *build, int fd, struct error *error)
{
    struct importer *importer = &build->importer;
    if (build->request.dockerfile)
        return importer_read_archive(importer, fd, error);
    TRY(flattener_open(&importer->layers, &importer->draft, importer->limits, error));
    TRY(flattener_add(&importer->layers, &(struct layer){.fd = fd}, error));
    return flattener_pack(&importer->layers, &importer->draft, &importer->image, error);
}

/* `status` is that of taking its output, with any reason in `error`. */
static int explain_failure(const struct build *build, int ending, int status, struct error *error)
{
    if (warden_cgroup_saw_oom_kill(&build->limits.cgroup))
        return fail(error, ENOMEM, "the build passed its limit of %s of memory: see --memory",
                    format_size(build->request.memory_bytes).text);
    /* That makes the pipe break, and so the builder fail. */
    if (status < 0 && status != -EBADMSG)
        return status;
    CLEANUP(bytes_free) struct bytes reason = {0};
    TRY(child_output_read(build->reason_fd, &reason, error));
    if (reason.size > 0)
        return fail(error, EIO, "%s", reason.data);
    bool ended_by_us = status < 0 && WIFEXITED(ending) && WEXITSTATUS(ending) == 128 + SIGTERM;
    return ended_by_us ? status
                       : fail(error, EIO, "the build was cut short; try it with --verbose");
}

static int run_extend(struct build *build, struct error *error)
{
    AUTO_CLOSE int reason_fd = build->reason_fd = child_output_open(error);
    TRY(reason_fd);
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(error, "cannot make a pipe");
    AUTO_CLOSE int reader = ends[0];
    AUTO_CLOSE int writer = ends[1];
    pid_t child = 0;
    TRY(start_extend(build, writer, &child, error));
    close_fd(&writer);
    int status = take_output(build, reader, error);
    if (status < 0)
        kill(child, SIGTERM);
    close_fd(&reader);
    int ending = child_wait(child, error);
    TRY(ending);
    return ending == 0 ? status : explain_failure(build, ending, status, error);
}

/* The new image has its base's settings, and preloads the base's modules before its own. */
static int add_preloads(struct image *image, const struct texts *modules, struct error *error)
{
    for (size_t i = 0; i < modules->count; i++) {
        size_t at = 0;
        while (at < image->preload.count &&
               strcmp(image->preload.items[at], modules->items[i]) != 0)
            at++;
        if (at == image->preload.count)
            TRY(set_appended(&image->preload, modules->items[i], error));
    }
    return modules->count > 0 ? set_text(&image->runner, "python", error) : 0;
}

/* A shared image starts from another shared one, or else from one of the default tenant's. */
static int find_base(struct build *build, const struct places *places, struct error *error)
{
    struct image *image = &build->importer.image;
    const char *owner = owner_in_store(&build->importer.owner), *name = build->request.base;
    if (owner == store_shared && !store_has(places, owner, name))
        owner = NULL;
    TRY(image_find(image, places, owner, name, error));
    free(TAKE(image->source));
    free(TAKE(image->variant));
    return add_preloads(image, &build->request.preload, error);
}

static int build_image(struct build *build, const struct places *places, const char *name,
                       struct error *error)
{
    build->importer.limits.bytes = MAX(build->importer.limits.bytes, build->request.disk_bytes);
    TRY(importer_begin(&build->importer, places, name, error));
    if (!build->request.dockerfile)
        TRY(find_base(build, places, error));
    int status = build_limits_open(&build->limits, build->request.memory_bytes, error)
                     ?: run_extend(build, error);
    build_limits_close(&build->limits);
    return status ?: importer_publish(&build->importer, "image_build", error);
}

static int build_as_asked(const struct invocation *invocation, struct error *error)
{
    CLEANUP(build_free) struct build build = {.importer = IMPORTER_NEW};
    CLEANUP(operands_free) struct operands operands = {0};
    const struct option_group groups[] = {{build_request_settings, &build.request},
                                          {image_owner_settings, &build.importer.owner},
                                          {0}};
    int status = options_read(invocation, groups, &operands, error);
    if (status != 0)
        return status;
    TRY(build_request_complete(&build.request, &operands.words, error));
    return build_image(&build, &invocation->places, operands.words.items[0], error);
}

static int run(const struct invocation *invocation)
{
    struct error error;
    return build_as_asked(invocation, &error) < 0 ? give_up(&error) : 0;
}

const struct command image_build_command = {
    .name = "image build",
    .summary = "Add Debian, pip or npm packages to an image, or build a Dockerfile",
    .usage = "NAME [--base IMAGE] [--apt|--pip|--npm PKG,...] | NAME --dockerfile FILE [CONTEXT]",
    .example = "  mayfly image build science --apt python3-numpy --preload numpy\n"
               "  mayfly run --image science fit.py\n",
    .run = run,
};
