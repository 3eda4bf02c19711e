/* mayfly image pull. skopeo talks to the registry. */
#include <stdio.h>
#include <string.h>

#include "mayfly/common/digest.h"
#include "mayfly/common/json.h"
#include "mayfly/common/program.h"
#include "mayfly/common/text.h"
#include "mayfly/fronts/image/child.h"
#include "mayfly/fronts/image/commands.h"
#include "mayfly/fronts/image/importer.h"
#include "mayfly/image/builtin.h"
#include "vmm/base/cleanup.h"

#define TRANSPORT "docker://"
#define MAX_REFERENCE 512
#define REFERENCE_CHARACTERS \
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-/:@[]"

/* REPOSITORY[:TAG][@DIGEST] */
struct reference {
    char repository[MAX_REFERENCE];
    const char *tag, *digest; /* within the same array, or NULL */
};

struct pull {
    struct importer importer;
    bool verbose;
    struct reference reference;
    struct path skopeo;
    struct path name;
};

static const struct setting settings[] = {
    {"verbose", 'v', NULL, NULL, "show progress even if stderr is no terminal", set_flag,
     offsetof(struct pull, verbose)},
    {0},
};

static void pull_free(struct pull *pull)
{
    importer_free(&pull->importer);
}

static const char *cut_at(char *text, char mark)
{
    char *found = strchr(text, mark);
    if (found)
        *found++ = '\0';
    return found;
}

static int parse_reference(struct reference *reference, const char *text, struct error *error)
{
    const char *bare = text + (strncmp(text, TRANSPORT, strlen(TRANSPORT)) ? 0 : strlen(TRANSPORT));
    if (!bare[0] || strlen(bare) >= MAX_REFERENCE || bare[strspn(bare, REFERENCE_CHARACTERS)] ||
        strstr(bare, "//"))
        return fail(error, EINVAL,
                    "write it as REGISTRY/NAME:TAG or REGISTRY/NAME@DIGEST, with no https://; for "
                    "a file, use `mayfly image import`");
    snprintf(reference->repository, sizeof reference->repository, "%s", bare);
    reference->digest = cut_at(reference->repository, '@');
    reference->tag = cut_at(basename(reference->repository), ':');
    if (reference->digest && !digest_is_valid(reference->digest))
        return fail(error, EINVAL, "a digest is sha256: and %d hexadecimal digits", DIGEST_DIGITS);
    return 0;
}

/* Unasked, a pulled image does not take the place of a built-in one. */
static int choose_name(struct pull *pull, const struct places *places, const char *given,
                       struct error *error)
{
    const char *last = basename(pull->reference.repository);
    if (given || !builtin_exists(places, last))
        return path_format(&pull->name, error, "%s", given ?: last);
    return path_format(&pull->name, error, "%s-%s", last, pull->reference.tag ?: "latest");
}

static const struct cure {
    const char *symptom, *advice;
} cures[] = {
    {"no space left", "free some room in the state folder"},
    {"unauthorized", "check the name, and log in with `skopeo login`"},
    {"denied", "check the name, and log in with `skopeo login`"},
    {"manifest unknown", "check the name and the tag"},
    {"x509", "put the registry's CA in ~/.config/containers/certs.d/HOST:PORT/ca.crt"},
    {"HTTP response to HTTPS", "mark the registry as insecure in registries.conf"},
    {"dial tcp", "check the registry's name, and the network"},
    {"unexpected EOF", "the download was cut: pull again"},
    {"Digest did not match", "the download was cut or damaged: pull again"},
};

/* skopeo's last line is: time="..." level=fatal msg="THE REASON" */
static int fail_as_skopeo_did(struct bytes *complaints, struct error *error)
{
    const char *line = text_last_line(complaints), *message = strstr(line, "msg=\"");
    json_auto_t *unquoted = message ? json_loads(message + strlen("msg="),
                                                 JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, NULL)
                                    : NULL;
    const char *reason = json_string_value(unquoted) ?: line[0] ? line : "skopeo was killed";
    struct error shown;
    text_escape(shown.text, sizeof shown.text - 256, reason, strlen(reason));
    for (size_t i = 0; i < ARRAY_LENGTH(cures); i++)
        if (strstr(reason, cures[i].symptom))
            return fail(error, EIO, "%s; %s", shown.text, cures[i].advice);
    return fail(error, EIO, "%s", shown.text);
}

static int run_skopeo(const char *const *argv, int stdout_fd, struct error *error)
{
    AUTO_CLOSE int stderr_fd = child_output_open(error);
    TRY(stderr_fd);
    pid_t pid;
    TRY(child_start(&(struct child_setup){argv, stdout_fd, stderr_fd, NULL}, &pid, error));
    int ending = child_wait(pid, error);
    if (ending <= 0)
        return ending;
    CLEANUP(bytes_free) struct bytes complaints = {0};
    TRY(child_output_read(stderr_fd, &complaints, error));
    return fail_as_skopeo_did(&complaints, error);
}

/* Asks the registry which digest the tag has now. That fetches only the manifest. */
static int resolve_tag(const struct pull *pull, struct digest *digest, struct error *error)
{
    struct path from;
    TRY(path_format(&from, error, TRANSPORT "%s:%s", pull->reference.repository,
                    pull->reference.tag ?: "latest"));
    AUTO_CLOSE int fd = child_output_open(error);
    TRY(fd);
    TRY(run_skopeo((const char *[]){pull->skopeo.text, "inspect", "--raw", from.text, NULL}, fd,
                   error));
    CLEANUP(bytes_free) struct bytes manifest = {0};
    TRY(child_output_read(fd, &manifest, error));
    crypto_hash_sha256_state hash;
    crypto_hash_sha256_init(&hash);
    crypto_hash_sha256_update(&hash, (unsigned char *)manifest.data, manifest.size);
    *digest = digest_finish(&hash);
    return 0;
}

static bool is_stored(const struct pull *pull, const char *source)
{
    const struct importer *importer = &pull->importer;
    CLEANUP(image_free) struct image stored = {0};
    struct error unused;
    return store_find(&stored, importer->draft.places, owner_in_store(&importer->owner),
                      pull->name.text, &unused) == 0 &&
           strcmp(stored.source ?: "", source) == 0 &&
           strcmp(stored.variant ?: "", importer->variant ?: "") == 0;
}

static int download(struct pull *pull, const char *source, struct error *error)
{
    struct importer *importer = &pull->importer;
    struct path from, folder, to, variant;
    TRY(path_format(&from, error, TRANSPORT "%s", source));
    TRY(path_format(&folder, error, "%s/pulled", importer->draft.work.text));
    TRY(path_format(&to, error, "dir:%s", folder.text));
    TRY(path_format(&variant, error, "--override-variant=%s", importer->variant ?: ""));
    bool is_shown = pull->verbose || isatty(STDERR_FILENO);
    const char *const argv[] = {
        pull->skopeo.text, variant.text, "copy", is_shown ? "--quiet=false" : "--quiet",
        from.text,         to.text,      NULL};
    TRY(run_skopeo(argv, STDERR_FILENO, error));
    if (is_shown)
        say("unpacking %s", pull->name.text);
    TRY(importer_read_folder(importer, folder.text, error));
    TRY(set_text(&importer->image.source, source, error));
    if (importer->variant)
        TRY(set_text(&importer->image.variant, importer->variant, error));
    return importer_publish(importer, "image_pull", error);
}

static int pull_image(struct pull *pull, const struct places *places, const char *text,
                      const char *name, struct error *error)
{
    const struct reference *reference = &pull->reference;
    TRY(parse_reference(&pull->reference, text, error));
    TRY(choose_name(pull, places, name, error));
    TRY(program_find("skopeo", "skopeo", &pull->skopeo, error));
    TRY(importer_begin(&pull->importer, places, pull->name.text, error));
    struct digest digest;
    if (!reference->digest)
        TRY(resolve_tag(pull, &digest, error));
    struct path source;
    TRY(path_format(&source, error, "%s@%s", reference->repository,
                    reference->digest ?: digest.text));
    bool is_current = is_stored(pull, source.text);
    if (!is_current)
        TRY(download(pull, source.text, error));
    printf("%s is %s %s\n", pull->name.text, is_current ? "already" : "now", source.text);
    return 0;
}

static int pull_as_asked(const struct invocation *invocation, struct error *error)
{
    CLEANUP(operands_free) struct operands operands = {0};
    CLEANUP(pull_free) struct pull pull = {.importer = IMPORTER_NEW};
    const struct option_group groups[] = {{settings, &pull},
                                          {importer_settings, &pull.importer},
                                          {image_owner_settings, &pull.importer.owner},
                                          {0}};
    int status = options_read(invocation, groups, &operands, error);
    if (status != 0)
        return status;
    const struct texts *words = &operands.words;
    if (words->count < 1 || words->count > 2)
        return fail(error, EINVAL,
                    "give a REFERENCE, and a NAME if you wish: see `mayfly image pull --help`");
    status = pull_image(&pull, &invocation->places, words->items[0],
                        words->count > 1 ? words->items[1] : NULL, error);
    return status < 0 ? fail_within(error, status, "cannot pull %s", escaped(words->items[0]).text)
                      : 0;
}

static int run(const struct invocation *invocation)
{
    struct error error;
    return pull_as_asked(invocation, &error) < 0 ? give_up(&error) : 0;
}

const struct command image_pull_command = {
    .name = "image pull",
    .summary = "Fetch an image from a registry, through skopeo",
    .usage = "[OPTIONS] REFERENCE [NAME]",
    .example = "  mayfly image pull REGISTRY/team/app:v2\n"
               "  mayfly run --image app\n",
    .run = run,
};
