/* `mayfly image import` on a hostile OCI layout or Docker archive. Each line of the input is a
 * file. The first is index.json, the second is manifest.json, and the others are blobs. "@N" stands
 * for the digest of the later line N, counted from 0, and any other "@N" for that of an empty
 * layer. So a changed file still has the digest by which it is named. */
#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "mayfly/common/digest.h"
#include "mayfly/fronts/image/commands.h"
#include "mayfly/image/store.h"
#include "tests/fuzz/scratch.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

#define MAX_LINES 10

struct layout {
    struct path folder, blobs;
    struct digest digests[MAX_LINES];
};

static void write_file(const struct path *folder, const char *name, const void *data, size_t size)
{
    AUTO_CLOSE int fd = open(path_in(folder, name).text, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    REQUIRE(fd >= 0 && write_all(fd, data, size) == 0);
}

static struct digest write_blob(const struct layout *layout, const void *data, size_t size)
{
    crypto_hash_sha256_state hash;
    crypto_hash_sha256_init(&hash);
    crypto_hash_sha256_update(&hash, data, size);
    struct digest digest = digest_finish(&hash);
    write_file(&layout->blobs, digest.text + strlen(DIGEST_PREFIX), data, size);
    return digest;
}

/* The later lines come first, so that their digests are known. */
static void write_lines(struct layout *layout, size_t number, const uint8_t *line, size_t size)
{
    const uint8_t *end = memchr(line, '\n', size) ?: line + size;
    if (end < line + size && number + 1 < MAX_LINES)
        write_lines(layout, number + 1, end + 1, size - (size_t)(end + 1 - line));
    CLEANUP(bytes_free) struct bytes text = {0};
    for (const uint8_t *at = line; at < end; at++) {
        if (*at == '@' && at + 1 < end && isdigit(at[1]))
            REQUIRE(bytes_append(&text, layout->digests[*++at - '0'].text + strlen(DIGEST_PREFIX),
                                 DIGEST_DIGITS) == 0);
        else
            REQUIRE(bytes_append(&text, at, 1) == 0);
    }
    if (text.size > 0 && number < 2)
        write_file(&layout->folder, number ? "manifest.json" : "index.json", text.data, text.size);
    else if (text.size > 0)
        layout->digests[number] = write_blob(layout, text.data, text.size);
}

static void write_layout(struct layout *layout, const uint8_t *input, size_t size)
{
    static const char empty_tar[1024];
    layout->blobs = path_in(&layout->folder, "blobs/sha256");
    AUTO_CLOSE int blobs = folder_open_or_make(layout->blobs.text, 0700);
    REQUIRE(blobs >= 0);
    write_file(&layout->folder, "oci-layout", "", 0);
    struct digest layer = write_blob(layout, empty_tar, sizeof empty_tar);
    for (size_t i = 0; i < MAX_LINES; i++)
        layout->digests[i] = layer;
    write_lines(layout, 0, input, size);
}

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size)
{
    CLEANUP(scratch_remove) struct path folder;
    scratch_make(&folder);
    struct layout layout = {.folder = path_in(&folder, "layout")};
    write_layout(&layout, input, size);
    char *arguments[] = {layout.folder.text, "app", size % 4 ? NULL : "--tag=v2", NULL};
    const struct invocation invocation = {
        .command = &image_import_command,
        .places = {.library = folder, .state = path_in(&folder, "state")},
        .arguments = arguments,
    };
    bool is_imported = image_import_command.run(&invocation) == 0;

    /* An import leaves an image that loads, or none. */
    struct error error;
    CLEANUP(image_free) struct image image = {0};
    int status = store_find(&image, &invocation.places, NULL, "app", &error);
    REQUIRE(status == (is_imported ? 0 : -ENOENT));
    REQUIRE(!is_imported || image.workdir[0] == '/');
    return 0;
}
