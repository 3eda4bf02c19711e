/* mayfly image build. rootfs/extend, in the library, does the installing. */
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "mayfly/fronts/image/build_request.h"
#include "mayfly/fronts/image/commands.h"
#include "mayfly/image/flatten.h"
#include "mayfly/job/result.h"
#include "vmm/base/cleanup.h"

/* The status of a step that has given its reason itself. */
#define EXPLAINED (-EALREADY)

static pid_t start_extend(const char *program, const char *request, int output_fd)
{
    pid_t parent = getpid(), child = fork();
    if (child != 0)
        return child;
    /* On this signal it ends its sandbox and removes its files. */
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (getppid() == parent && dup2(output_fd, STDOUT_FILENO) >= 0)
        execl(program, program, request, NULL);
    /* A script whose interpreter is missing fails as if it were missing itself. */
    if (errno == ENOENT && access(program, X_OK) == 0)
        say("`image build` needs the host's /usr/bin/python3, which is missing: install it, or "
            "build the image elsewhere and use `mayfly image import`");
    else
        say("cannot start %s: %s; install Mayfly again", program, strerror(errno));
    _exit(EXIT_CODE_MAYFLY);
}

/* Takes in the base's files with the packages added. */
static int add_files(struct flattener *flattener, const struct places *places, const char *request,
                     struct error *error)
{
    struct path program;
    TRY(path_format(&program, error, "%s/rootfs/extend", places->library.text));
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(error, "cannot make a pipe");
    AUTO_CLOSE int reader = ends[0];
    AUTO_CLOSE int writer = ends[1];
    pid_t child = start_extend(program.text, request, writer);
    if (child < 0)
        return fail_errno(error, "cannot start %s", program.text);
    close_fd(&writer);

    int status = flattener_add(flattener, &(struct layer){.fd = reader}, error);
    if (status < 0)
        kill(child, SIGTERM);
    close_fd(&reader);
    int ending;
    if (TEMP_FAILURE_RETRY(waitpid(child, &ending, 0)) < 0)
        return fail_errno(error, "cannot wait for %s", program.text);
    if (WIFEXITED(ending) && WEXITSTATUS(ending) == EXIT_CODE_MAYFLY)
        return EXPLAINED;
    bool ended_by_us = status < 0 && WIFEXITED(ending) && WEXITSTATUS(ending) == 128 + SIGTERM;
    if (ending != 0 && !ended_by_us)
        return fail(error, EIO, "%s was cut short; build again, with --verbose", program.text);
    return status;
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

static int build_image(const struct places *places, const char *tenant, const char *name,
                       const struct build_request *request, struct error *error)
{
    CLEANUP(draft_close) struct image_draft draft = {0};
    TRY(draft_begin(&draft, places, tenant, name, error));
    CLEANUP(image_free) struct image image = {0};
    TRY(image_find(&image, places, tenant, request->base ?: DEFAULT_IMAGE, error));
    TRY(add_preloads(&image, &request->preload, error));
    CLEANUP(bytes_free) struct bytes text = {0};
    TRY(build_request_describe(request, &image, &text, error));

    CLEANUP(flattener_free) struct flattener flattener = {0};
    TRY(flattener_open(&flattener, &draft, IMAGE_DEFAULT_LIMITS, error));
    TRY(add_files(&flattener, places, text.data, error));
    TRY(flattener_pack(&flattener, &draft, &image, error));
    return image_publish(&draft, tenant, "image_build", &image, error);
}

static int build(const struct invocation *invocation)
{
    struct error error;
    AUTO_FREE char *tenant = NULL;
    CLEANUP(build_request_free) struct build_request request = {0};
    CLEANUP(operands_free) struct operands operands = {0};
    const struct option_group groups[] = {
        {build_request_settings, &request}, {image_tenant_settings, &tenant}, {0}};
    int status = options_read(invocation, groups, &operands, &error);
    if (status > 0)
        return 0;
    if (status == 0 && operands.words.count == 0)
        status = fail(&error, EINVAL, "name the image: mayfly image build NAME --apt PACKAGE");
    if (status == 0 && operands.words.count > 1)
        status = fail(&error, EINVAL, "unexpected argument '%s': put commas between packages",
                      operands.words.items[1]);
    if (status == 0)
        status =
            build_image(&invocation->places, tenant, operands.words.items[0], &request, &error);
    if (status == EXPLAINED)
        return EXIT_CODE_MAYFLY;
    return status < 0 ? give_up(&error) : 0;
}

const struct command image_build_command = {
    .name = "image build",
    .summary = "Add Debian or pip packages to an image, and preload Python modules",
    .usage = "NAME [--base IMAGE] [--apt PKG,...] [--pip PKG,... | -r FILE] [--preload MODULE,...]",
    .example = "  mayfly image build science --apt python3-numpy --preload numpy\n"
               "  mayfly run --image science fit.py\n",
    .run = build,
};
