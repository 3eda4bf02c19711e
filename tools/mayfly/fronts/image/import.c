/* mayfly image import */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "mayfly/fronts/image/commands.h"
#include "mayfly/fronts/image/importer.h"
#include "vmm/base/cleanup.h"

static const struct setting settings[] = {
    {"tag", 0, NULL, "TAG", "which image to take, if there are several", set_text,
     offsetof(struct importer, tag)},
    {0},
};

static int open_source(const char *path, struct error *error)
{
    bool is_stdin = strcmp(path, "-") == 0;
    if (is_stdin && isatty(STDIN_FILENO))
        return fail(error, EINVAL, "stdin is a terminal: pipe an archive in, or name a file");
    int fd = is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT && strchr(path, ':'))
        return fail(error, ENOENT,
                    "there is no file %s: use `mayfly image pull` for an image in a registry, and "
                    "--tag for one in a layout",
                    path);
    return fd < 0 ? fail_errno(error, "cannot read %s", path) : fd;
}

static int import_as_asked(const struct invocation *invocation, struct error *error)
{
    CLEANUP(operands_free) struct operands operands = {0};
    CLEANUP(importer_free) struct importer importer = IMPORTER_NEW;
    const struct option_group groups[] = {{settings, &importer},
                                          {importer_settings, &importer},
                                          {image_owner_settings, &importer.owner},
                                          {0}};
    int status = options_read(invocation, groups, &operands, error);
    if (status != 0)
        return status;
    if (operands.words.count != 2)
        return fail(error, EINVAL, "give a PATH and a NAME: see `mayfly image import --help`");
    const char *path = operands.words.items[0], *name = operands.words.items[1];
    AUTO_CLOSE int fd = open_source(path, error);
    TRY(fd);
    TRY(importer_begin(&importer, &invocation->places, name, error));
    struct stat source;
    status = fstat(fd, &source) == 0 && S_ISDIR(source.st_mode)
                 ? importer_read_folder(&importer, path, error)
                 : importer_read_archive(&importer, fd, error);
    status = status ?: importer_publish(&importer, "image_import", error);
    return status < 0 ? fail_within(error, status, "cannot import %s", path) : 0;
}

static int run(const struct invocation *invocation)
{
    struct error error;
    return import_as_asked(invocation, &error) < 0 ? give_up(&error) : 0;
}

const struct command image_import_command = {
    .name = "image import",
    .summary = "Import a Docker archive, an OCI layout or a root tarball",
    .usage = "[OPTIONS] PATH|- NAME",
    .example = "  docker save app:v2 | mayfly image import - app\n"
               "  mayfly run --image app\n",
    .run = run,
};
