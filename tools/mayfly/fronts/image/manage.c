/* mayfly image ls and rm */
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "mayfly/common/json.h"
#include "mayfly/fronts/image/commands.h"
#include "mayfly/fronts/image/owner.h"
#include "mayfly/image/builtin.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/units.h"

static const struct setting json_settings[] = {
    {"json", 0, NULL, NULL, "print an array of objects", set_flag, 0},
    {0},
};

static json_t *describe_ready(const struct image *image)
{
    struct path erofs;
    struct error unused;
    struct stat status;
    struct tm when;
    char created[32];
    if (path_format(&erofs, &unused, "%s/rootfs.erofs", image->folder) < 0 ||
        stat(erofs.text, &status) < 0 || !gmtime_r(&status.st_mtime, &when))
        return NULL;
    strftime(created, sizeof created, "%FT%TZ", &when);
    return json_pack("{sI ss ss ss ss so so so so so ss*}", "size_bytes",
                     (json_int_t)status.st_size, "created", created, "digest", image->digest,
                     "user", image->user, "workdir", image->workdir, "env", json_texts(&image->env),
                     "entrypoint", json_texts(&image->entrypoint), "cmd", json_texts(&image->cmd),
                     "preload", json_texts(&image->preload), "folder",
                     json_text(image->folder, strlen(image->folder)), "source", image->source);
}

static json_t *describe(const struct places *places, const char *owner, const char *name,
                        enum image_kind kind)
{
    CLEANUP(image_free) struct image image = {0};
    struct error unused;
    bool builtin = kind == IMAGE_BUILT_IN;
    int status = builtin ? builtin_find(&image, places, name, &unused)
                         : image_find(&image, places, owner, name, &unused);
    json_auto_t *details = status == 0 ? describe_ready(&image) : NULL;
    const char *state = details                        ? "ready"
                        : builtin && status == -ENOENT ? "not_built"
                                                       : "unreadable";
    json_t *row = json_pack("{ss sb sb ss}", "name", name, "builtin", builtin, "shared",
                            kind == IMAGE_SHARED, "state", state);
    json_object_update(row, details);
    return row;
}

static const char *text_of(const json_t *row, const char *key)
{
    return json_string_value(json_object_get(row, key)) ?: "-";
}

static void print_table(const json_t *rows)
{
    int width = (int)strlen("NAME");
    for (size_t i = 0; i < json_array_size(rows); i++)
        width = MAX(width, (int)strlen(text_of(json_array_get(rows, i), "name")));
    const char *const layout = "%-*s  %-8s  %-10s  %-10s  %s\n";
    printf(layout, width, "NAME", "KIND", "STATE", "SIZE", "CREATED");
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i), *size = json_object_get(row, "size_bytes");
        printf(layout, width, text_of(row, "name"),
               json_is_true(json_object_get(row, "builtin"))  ? "built-in"
               : json_is_true(json_object_get(row, "shared")) ? "shared"
                                                              : "own",
               text_of(row, "state"), size ? format_size(json_integer_value(size)).text : "-",
               text_of(row, "created"));
    }
}

/* An image that another of its name hides is left out. */
static int add_rows(json_t *rows, const struct places *places, const char *owner,
                    enum image_kind kind, struct error *error)
{
    CLEANUP(texts_free) struct texts names = {0};
    TRY(kind == IMAGE_BUILT_IN
            ? builtin_list(&names, places, error)
            : store_list(&names, places, kind == IMAGE_SHARED ? store_shared : owner, error));
    for (size_t i = 0; i < names.count; i++)
        if (image_kind_of(places, owner, names.items[i]) == kind &&
            json_array_append_new(rows, describe(places, owner, names.items[i], kind)) < 0)
            return fail(error, ENOMEM, "out of memory");
    return 0;
}

static int list(const struct invocation *invocation, struct error *error)
{
    CLEANUP(owner_free) struct image_owner owner = {0};
    bool json = false;
    const struct option_group groups[] = {
        {image_owner_settings, &owner}, {json_settings, &json}, {0}};
    int status = options_read(invocation, groups, NULL, error);
    if (status != 0)
        return status;
    json_auto_t *rows = json_array();
    for (enum image_kind kind = IMAGE_BUILT_IN; kind != IMAGE_MISSING; kind--)
        TRY(add_rows(rows, &invocation->places, owner_in_store(&owner), kind, error));
    if (json) {
        json_dumpf(rows, stdout, 0);
        putchar('\n');
    } else {
        print_table(rows);
    }
    return 0;
}

static int run_ls(const struct invocation *invocation)
{
    struct error error;
    return list(invocation, &error) < 0 ? give_up(&error) : 0;
}

static int run_rm(const struct invocation *invocation)
{
    struct error error;
    CLEANUP(owner_free) struct image_owner owner = {0};
    CLEANUP(operands_free) struct operands names = {0};
    const struct option_group groups[] = {{image_owner_settings, &owner}, {0}};
    int status = options_read(invocation, groups, &names, &error);
    if (status == 0 && names.words.count == 0)
        status = fail(&error, EINVAL, "name the image to remove: see `mayfly image ls`");
    if (status != 0)
        return status < 0 ? give_up(&error) : 0;
    int code = 0;
    for (size_t i = 0; i < names.words.count; i++)
        if (owner_remove(&owner, &invocation->places, names.words.items[i], &error) < 0)
            code = give_up(&error);
    return code;
}

const struct command image_ls_command = {
    .name = "image ls",
    .summary = "List the images",
    .usage = "[OPTIONS]",
    .example = "  mayfly image ls --json\n",
    .run = run_ls,
};

const struct command image_rm_command = {
    .name = "image rm",
    .summary = "Remove images; jobs that use them run on",
    .usage = "[OPTIONS] NAME...",
    .example = "  mayfly image rm app\n",
    .run = run_rm,
};
