/* Hostile layers, flattened and packed. The input chooses the fields of each tar header. The
 * headers are written here, because a library would refuse to write the worst of them. */
#include <stdio.h>
#include <string.h>
#include <zlib.h>

#include "mayfly/image/flatten.h"
#include "tests/fuzz/choices.h"
#include "tests/fuzz/edits.h"
#include "tests/fuzz/scratch.h"
#include "vmm/base/cleanup.h"

#define BLOCK 512
#define LIMITS ((struct image_limits){.bytes = 1 << 18, .entries = 1000})
#define PICK(input, array) ((array)[choose(input, ARRAY_LENGTH(array))])

struct tar_header {
    char name[100], mode[8], uid[8], gid[8], size[12], mtime[12], checksum[8], type, target[100];
    char magic[8], owners[64], major[8], minor[8], rest[167];
};

static void append(struct bytes *to, const void *data, size_t size)
{
    REQUIRE(bytes_append(to, data, size) == 0);
}

/* Few names, so that entries meet each other. */
static void choose_path(struct bytes *path, struct state_reader *input)
{
    static const char *const names[] = {
        "a", "b", "c", "", ".", "..", ".wh.a", ".wh.b", ".wh..wh..opq", ".wh..", "\xff\n", "-"};
    for (uint32_t left = 1 + choose(input, 3); left > 0; left--) {
        const char *name = PICK(input, names);
        const char *glue = one_in(input, 2) ? "/" : "";
        for (uint32_t more = one_in(input, 32) ? choose(input, 300) : 0; more > 0; more--) {
            append(path, name, strlen(name));
            append(path, glue, strlen(glue));
        }
        append(path, name, strlen(name));
        append(path, "/", left > 1);
    }
}

/* Each format's fields overflow at some power of two. */
static uint64_t choose_number(struct state_reader *input, uint64_t usual)
{
    if (!one_in(input, 8))
        return mostly(input, usual);
    uint64_t power = 1ULL << choose(input, 64);
    return power - choose(input, 2);
}

/* In octal if it fits, and else in GNU's base 256. */
static void put_number(char *field, size_t size, uint64_t number)
{
    if ((size_t)snprintf(field, size, "%jo", (uintmax_t)number) < size)
        return;
    for (size_t i = size; i > 0; number >>= 8)
        field[--i] = (char)number;
    field[0] |= (char)0x80;
}

static void add_member(struct bytes *tar, struct tar_header header, const struct bytes *content,
                       struct state_reader *input)
{
    static const char zeros[BLOCK];
    put_number(header.size, sizeof header.size, mostly(input, content->size));
    memcpy(header.magic, "ustar  ", sizeof header.magic);
    uint8_t *raw = (uint8_t *)&header;
    while (one_in(input, 64)) {
        uint32_t at = choose(input, BLOCK);
        raw[at] = state_get_u8(input);
    }
    memset(header.checksum, ' ', sizeof header.checksum);
    uint32_t sum = 0;
    for (size_t i = 0; i < BLOCK; i++)
        sum += raw[i];
    put_number(header.checksum, sizeof header.checksum, sum);
    append(tar, &header, BLOCK);
    append(tar, content->data, content->size);
    append(tar, zeros, -content->size % BLOCK);
}

/* A path that is too long for its field goes before the header, as a member of type `type`. */
static void put_path(struct bytes *tar, char field[static 100], char type,
                     struct state_reader *input)
{
    CLEANUP(bytes_free) struct bytes path = {0};
    choose_path(&path, input);
    memcpy(field, path.data ?: "", MIN(path.size, 100));
    if (path.size > 100)
        add_member(tar, (struct tar_header){.name = "long", .type = type}, &path, input);
}

static void add_pax_records(struct bytes *tar, struct state_reader *input)
{
    static const char *const keys[] = {"size",
                                       "uid",
                                       "mtime",
                                       "path",
                                       "linkpath",
                                       "SCHILY.devmajor",
                                       "SCHILY.devminor",
                                       "GNU.sparse.size",
                                       "GNU.sparse.offset",
                                       "GNU.sparse.numbytes",
                                       "GNU.sparse.major"};
    CLEANUP(bytes_free) struct bytes records = {0};
    do {
        char text[64], record[80];
        const char *key = PICK(input, keys);
        int64_t value = (int64_t)choose_number(input, choose(input, 256));
        int length = snprintf(text, sizeof text, " %s=%jd\n", key, (intmax_t)value);
        append(&records, record, (size_t)sprintf(record, "%02d%s", length + 2, text));
    } while (one_in(input, 2));
    add_member(tar, (struct tar_header){.name = "pax", .type = 'x'}, &records, input);
}

static void add_entry(struct bytes *tar, struct state_reader *input)
{
    static const char types[] = "05210521346S7D";
    struct tar_header header = {.type = PICK(input, types)};
    if (one_in(input, 16))
        add_pax_records(tar, input);
    put_path(tar, header.name, 'L', input);
    if (header.type == '1' || header.type == '2')
        put_path(tar, header.target, 'K', input);
    put_number(header.mode, sizeof header.mode, choose_number(input, 0755));
    put_number(header.uid, sizeof header.uid, choose_number(input, 0));
    put_number(header.mtime, sizeof header.mtime, choose_number(input, 1));
    if (header.type == '3' || header.type == '4') {
        put_number(header.major, sizeof header.major, choose_number(input, 1));
        put_number(header.minor, sizeof header.minor, choose_number(input, 3));
    }
    CLEANUP(bytes_free) struct bytes content = {0};
    append(&content, "content", header.type == '0' ? choose(input, 8) : 0);
    add_member(tar, header, &content, input);
}

static int make_layer(struct state_reader *input)
{
    static const char end_mark[2 * BLOCK];
    CLEANUP(bytes_free) struct bytes tar = {0};
    for (uint32_t left = choose(input, 8); left > 0; left--)
        add_entry(&tar, input);
    append(&tar, end_mark, sizeof end_mark);
    int fd = file_holding("", 0);
    gzFile file = gzdopen(dup(fd), one_in(input, 16) ? "w1" : "wT");
    REQUIRE(gzwrite(file, tar.data, (unsigned)tar.size) > 0 && gzclose(file) == Z_OK);
    if (one_in(input, 64))
        REQUIRE(ftruncate(fd, choose(input, (uint32_t)lseek(fd, 0, SEEK_END))) == 0);
    REQUIRE(lseek(fd, 0, SEEK_SET) == 0);
    return fd;
}

/* The tar that comes out is unpacked on the host, so no name in it may lead elsewhere. */
static int check_node(struct node *node, void *unused)
{
    REQUIRE(node->name[0] && !strchr(node->name, '/') && strlen(node->name) <= NAME_MAX);
    REQUIRE(strcmp(node->name, ".") != 0 && strcmp(node->name, "..") != 0);
    REQUIRE(S_ISDIR(node->parent->inode->mode));
    return node_visit_children(node, check_node, unused);
}

/* What was accepted can be stored, and what was stored imports as the same image. */
static void check_packing(struct flattener *flattener, const struct image_draft *draft)
{
    struct error error;
    CLEANUP(image_free) struct image image = {0};
    CLEANUP(image_free) struct image same = {0};
    CLEANUP(flattener_free) struct flattener again = {0};
    node_visit_children(flattener->listing.root, check_node, NULL);
    REQUIRE(flattener_pack(flattener, draft, &image, &error) == 0);
    AUTO_CLOSE int fd = open(path_in(&draft->folder, "rootfs.tar").text, O_RDONLY | O_CLOEXEC);
    REQUIRE(flattener_open(&again, draft, IMAGE_DEFAULT_LIMITS, &error) == 0);
    REQUIRE(flattener_add(&again, &(struct layer){.fd = fd}, &error) == 0);
    REQUIRE(flattener_pack(&again, draft, &same, &error) == 0);
    REQUIRE(strcmp(image.digest, same.digest) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct state_reader input = {.data = data, .size = size};
    CLEANUP(scratch_remove) struct path folder;
    scratch_make(&folder);
    const struct image_draft draft = {.folder = folder, .work = folder};
    struct error error = {""};
    CLEANUP(flattener_free) struct flattener flattener = {0};
    REQUIRE(flattener_open(&flattener, &draft, LIMITS, &error) == 0);
    int status = 0;
    for (uint32_t left = 1 + choose(&input, 3); left > 0 && status == 0; left--) {
        AUTO_CLOSE int fd = make_layer(&input);
        struct layer layer = {.fd = fd, .has_whiteouts = !one_in(&input, 8)};
        status = flattener_add(&flattener, &layer, &error);
    }
    REQUIRE(status == 0 || error.text[0]);
    if (status == 0)
        check_packing(&flattener, &draft);
    return 0;
}
