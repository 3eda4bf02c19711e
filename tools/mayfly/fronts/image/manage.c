/* mayfly image ls and rm, and the records of changes to images */
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "mayfly/audit/audit.h"
#include "mayfly/common/json.h"
#include "mayfly/fronts/image/commands.h"
#include "mayfly/image/builtin.h"
#include "mayfly/image/store.h"
#include "mayfly/job/job.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/units.h"

const struct setting image_tenant_settings[] = {
    {"tenant", 0, NULL, "NAME", "whose images; no tenant sees another's", set_name, 0},
    {0},
};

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
    return json_pack("{sI ss ss ss ss so so so so so}", "size_bytes", (json_int_t)status.st_size,
                     "created", created, "digest", image->digest, "user", image->user, "workdir",
                     image->workdir, "env", json_texts(&image->env), "entrypoint",
                     json_texts(&image->entrypoint), "cmd", json_texts(&image->cmd), "preload",
                     json_texts(&image->preload), "folder",
                     json_text(image->folder, strlen(image->folder)));
}

static json_t *describe(const struct places *places, const char *tenant, const char *name)
{
    CLEANUP(image_free) struct image image = {0};
    struct error unused;
    bool builtin = builtin_exists(places, name);
    int status = builtin ? builtin_find(&image, places, name, &unused)
                         : store_find(&image, places, tenant, name, &unused);
    json_auto_t *details = status == 0 ? describe_ready(&image) : NULL;
    const char *state = details                        ? "ready"
                        : builtin && status == -ENOENT ? "not_built"
                                                       : "unreadable";
    json_t *row = json_pack("{ss sb ss}", "name", name, "builtin", builtin, "state", state);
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
               json_is_true(json_object_get(row, "builtin")) ? "built-in" : "own",
               text_of(row, "state"), size ? format_size(json_integer_value(size)).text : "-",
               text_of(row, "created"));
    }
}

static int list(const struct invocation *invocation, struct error *error)
{
    AUTO_FREE char *tenant = NULL;
    bool json = false;
    const struct option_group groups[] = {
        {image_tenant_settings, &tenant}, {json_settings, &json}, {0}};
    int status = options_read(invocation, groups, NULL, error);
    if (status != 0)
        return status;
    CLEANUP(texts_free) struct texts names = {0};
    TRY(builtin_list(&names, &invocation->places, error));
    TRY(store_list(&names, &invocation->places, tenant, error));
    json_auto_t *rows = json_array();
    for (size_t i = 0; i < names.count; i++)
        if (json_array_append_new(rows, describe(&invocation->places, tenant, names.items[i])) < 0)
            return fail(error, ENOMEM, "out of memory");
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

int image_publish(struct image_draft *draft, const char *tenant, const char *action,
                  const struct image *image, struct error *error)
{
    const struct audit_subject subject = {.places = draft->places,
                                          .tenant = tenant ?: DEFAULT_TENANT};
    TRY(audit_action(&subject, action,
                     json_pack("{s:s, s:s}", "image", draft->name, "image_hash", image->digest),
                     error));
    return draft_publish(draft, image, error);
}

static int remove_image(const struct places *places, const char *tenant, const char *name,
                        struct error *error)
{
    TRY(store_remove(places, tenant, name, error));
    const struct audit_subject subject = {.places = places, .tenant = tenant ?: DEFAULT_TENANT};
    audit_removal(&subject, "image_rm", json_pack("{s:s}", "image", name));
    return 0;
}

static int run_rm(const struct invocation *invocation)
{
    struct error error;
    AUTO_FREE char *tenant = NULL;
    CLEANUP(operands_free) struct operands names = {0};
    const struct option_group groups[] = {{image_tenant_settings, &tenant}, {0}};
    int status = options_read(invocation, groups, &names, &error);
    if (status == 0 && names.words.count == 0)
        status = fail(&error, EINVAL, "name the image to remove: see `mayfly image ls`");
    if (status != 0)
        return status < 0 ? give_up(&error) : 0;
    int code = 0;
    for (size_t i = 0; i < names.words.count; i++)
        if (remove_image(&invocation->places, tenant, names.words.items[i], &error) < 0)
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
