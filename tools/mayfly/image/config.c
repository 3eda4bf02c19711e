#include "mayfly/image/config.h"

#include <inttypes.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>

#include "mayfly/common/json.h"
#include "vmm/base/cleanup.h"

#define DOCKER_DEFAULT_USER "0:0"
#define MAX_VOLUMES 1024

static int read_settings(struct image *image, const json_t *config)
{
    const char *user = json_string_at(config, "User");
    const char *workdir = json_string_at(config, "WorkingDir");
    image->has_workdir = workdir[0];
    if (!(image->user = strdup(user[0] ? user : DOCKER_DEFAULT_USER)))
        return -ENOMEM;
    /* Docker takes "1001:" to name no group. */
    char *colon = strchr(image->user, ':');
    if (colon && colon > image->user && !colon[1])
        *colon = '\0';
    if (workdir[0] && asprintf(&image->workdir, "%s%s", workdir[0] == '/' ? "" : "/", workdir) < 0)
        return -ENOMEM;
    CLEANUP(texts_free) struct texts env = {0};
    TRY(json_read_texts(json_object_get(config, "Env"), &env));
    for (size_t i = 0; i < env.count; i++)
        if (strchr(env.items[i], '=') && env.items[i][0] != '=')
            TRY(texts_add(&image->env, env.items[i]));
    TRY(json_read_texts(json_object_get(config, "Entrypoint"), &image->entrypoint));
    /* ENTRYPOINT [""] is how a Dockerfile drops that of its base. */
    if (image->entrypoint.count == 1 && !image->entrypoint.items[0][0])
        texts_free(&image->entrypoint);
    return json_read_texts(json_object_get(config, "Cmd"), &image->cmd);
}

int config_read(struct image *image, const json_t *config, struct error *error)
{
    int status = read_settings(image, config);
    if (status == -ENOMEM)
        return fail(error, ENOMEM, "out of memory");
    return status < 0 ? fail(error, EBADMSG, "its Env, Entrypoint or Cmd is not a list of strings")
                      : 0;
}

static bool has_account(struct listing *files, unsigned long long uid)
{
    AUTO_CLOSE int fd = listing_open_file(files, "etc/passwd");
    FILE *list = fd < 0 ? NULL : fdopen(fd, "r");
    if (!list)
        return false;
    take_fd(&fd);
    /* A line that is longer than this ends the search, so memory stays bounded. */
    char line[8192];
    struct passwd account, *found;
    while (fgetpwent_r(list, &account, line, sizeof line, &found) == 0 && found->pw_uid != uid)
        continue;
    fclose(list);
    return found;
}

static int settle_group(struct image *image, struct listing *files, struct error *error)
{
    if (image->user[strspn(image->user, "0123456789")] ||
        has_account(files, strtoull(image->user, NULL, 10)))
        return 0;
    AUTO_FREE char *uid = TAKE(image->user);
    if (asprintf(&image->user, "%s:0", uid) >= 0)
        return 0;
    image->user = NULL;
    return fail(error, ENOMEM, "out of memory");
}

/* One that cannot be a folder, such as a socket's path, is no reason to refuse the image. */
static int make_volume(struct listing *files, const char *path, uint64_t max_entries,
                       struct error *error)
{
    if (strlen(path) <= LISTING_MAX_PATH && listing_make_folder(files, path, error) == -ENOMEM)
        return -ENOMEM;
    if (files->nodes_made > max_entries)
        return fail(error, EFBIG,
                    "its volumes pass the limit of %" PRIu64 " entries: see --max-entries",
                    max_entries);
    return 0;
}

int config_apply(struct image *image, const json_t *config, struct listing *files,
                 uint64_t max_entries, struct error *error)
{
    json_t *volumes = json_object_get(config, "Volumes");
    if (json_object_size(volumes) > MAX_VOLUMES)
        return fail(error, E2BIG, "it passes the limit of %d volumes", MAX_VOLUMES);
    for (void *at = json_object_iter(volumes); at; at = json_object_iter_next(volumes, at))
        TRY(make_volume(files, json_object_iter_key(at), max_entries, error));
    return settle_group(image, files, error);
}
