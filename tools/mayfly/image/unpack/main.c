/* mayfly-unpack ARCHIVE DRAFT TREE FIRST_ID
 *
 * Unpacks an image into the new folder DRAFT, and renames that to TREE: see image/tree.h. */
#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <locale.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "guest/protocol/hosted.h"
#include "mayfly/image/tree.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/units.h"

#define NOBODY 65534
#define STAY_INSIDE                                                      \
    (ARCHIVE_EXTRACT_SECURE_SYMLINKS | ARCHIVE_EXTRACT_SECURE_NODOTDOT | \
     ARCHIVE_EXTRACT_SECURE_NOABSOLUTEPATHS)

struct unpacking {
    struct archive *reader;
    struct archive *writer;
    uid_t first_id;
    int owners;
};

static unsigned id_in_range(int64_t id)
{
    return id >= 0 && id < HOSTED_ID_COUNT ? (unsigned)id : NOBODY;
}

static int adapt(const struct unpacking *unpacking, struct archive_entry *entry)
{
    unsigned uid = id_in_range(archive_entry_uid(entry));
    unsigned gid = id_in_range(archive_entry_gid(entry));
    bool is_folder = archive_entry_filetype(entry) == AE_IFDIR;
    mode_t mode = archive_entry_perm(entry) & (is_folder ? ALLPERMS : ACCESSPERMS);
    /* A plain user must be able to remove the tree. */
    archive_entry_set_perm(entry, is_folder && !unpacking->first_id ? mode | S_IRWXU : mode);
    archive_entry_set_uid(entry, unpacking->first_id + uid);
    archive_entry_set_gid(entry, unpacking->first_id + gid);
    if (unpacking->first_id || (uid == 0 && gid == 0))
        return 0;
    return dprintf(unpacking->owners, "%u %u %s%c", uid, gid, archive_entry_pathname(entry), 0);
}

/* Devices are left out, and so their other names have nothing to link to. */
static bool is_left_out(struct archive_entry *entry)
{
    mode_t type = archive_entry_filetype(entry);
    const char *original = archive_entry_hardlink(entry);
    struct stat status;
    return type == AE_IFCHR || type == AE_IFBLK || type == AE_IFSOCK ||
           (original && lstat(original, &status) < 0 && errno == ENOENT);
}

static int unpack_entries(const struct unpacking *unpacking, struct error *error)
{
    struct archive_entry *entry;
    int status;
    /* A name that is not in the locale's encoding is a warning, and its bytes are kept. */
    while ((status = archive_read_next_header(unpacking->reader, &entry)) == ARCHIVE_OK ||
           status == ARCHIVE_WARN) {
        if (is_left_out(entry))
            continue;
        if (!archive_entry_pathname(entry))
            return fail(error, EINVAL, "an entry has no name");
        if (adapt(unpacking, entry) < 0)
            return fail_errno(error, "cannot list the owners");
        if (archive_read_extract2(unpacking->reader, entry, unpacking->writer) != ARCHIVE_OK)
            return fail(error, EIO, "%s: %s", archive_entry_pathname(entry),
                        archive_error_string(unpacking->reader) ?: "cannot be written");
    }
    if (status != ARCHIVE_EOF)
        return fail(error, EIO, "%s", archive_error_string(unpacking->reader) ?: "it is damaged");
    if (archive_write_close(unpacking->writer) != ARCHIVE_OK)
        return fail(error, EIO, "%s", archive_error_string(unpacking->writer) ?: "cannot finish");
    return 0;
}

static int unpack(struct unpacking *unpacking, const char *archive, const char *draft,
                  const char *tree, struct error *error)
{
    if (!unpacking->reader || !unpacking->writer)
        return fail(error, ENOMEM, "out of memory");
    archive_read_support_format_tar(unpacking->reader);
    archive_write_disk_set_options(unpacking->writer,
                                   STAY_INSIDE | ARCHIVE_EXTRACT_TIME | ARCHIVE_EXTRACT_PERM |
                                       (unpacking->first_id ? ARCHIVE_EXTRACT_OWNER : 0));
    if (archive_read_open_filename(unpacking->reader, archive, MIB) != ARCHIVE_OK)
        return fail(error, EIO, "%s", archive_error_string(unpacking->reader));
    if (mkdir(draft, 0755) < 0 || chdir(draft) < 0 || mkdir(TREE_ROOT, 0755) < 0 ||
        (unpacking->owners = creat(TREE_OWNERS, 0644)) < 0 || chdir(TREE_ROOT) < 0)
        return fail_errno(error, "cannot create %s", draft);
    TRY(unpack_entries(unpacking, error));
    /* After a loss of power, a tree that has its name must have its contents. */
    if (syncfs(unpacking->owners) < 0 || rename(draft, tree) < 0)
        return fail_errno(error, "cannot finish %s", tree);
    return 0;
}

int main(int argc, char **argv)
{
    if (argc != 5) {
        fputs("mayfly-unpack: this is a part of `mayfly run`\n", stderr);
        return EXIT_FAILURE;
    }
    umask(022);
    setlocale(LC_CTYPE, "C.UTF-8");
    struct unpacking unpacking = {
        .reader = archive_read_new(),
        .writer = archive_write_disk_new(),
        .first_id = (uid_t)strtoul(argv[4], NULL, 10),
    };
    struct error error;
    int status = unpack(&unpacking, argv[1], argv[2], argv[3], &error);
    if (status < 0)
        fprintf(stderr, "cannot unpack %s: %s\n", argv[1], error.text);
    archive_read_free(unpacking.reader);
    archive_write_free(unpacking.writer);
    return status < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
