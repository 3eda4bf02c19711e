#include "mayfly/job/case_folder.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "mayfly/common/encoding.h"
#include "mayfly/common/files.h"
#include "mayfly/common/places.h"
#include "mayfly/common/text.h"
#include "vmm/base/cleanup.h"

#define INPUT_SUFFIX ".in"
#define MAX_DEPTH 8
#define PIECE_BYTES (64 << 10)

static int set_root(void *field, const char *text, struct error *error)
{
    struct path real;
    AUTO_CLOSE int folder = open(text, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0 || !realpath(text, real.text))
        return fail_errno(error, "cannot use the folder %s", text);
    return set_text(field, real.text, error);
}

const struct setting cases_root_settings[] = {
    {"cases-root", 0, NULL, "DIR", "the folder in which a job's \"cases_from\" is", set_root,
     offsetof(struct job, cases.root)},
    {0},
};

static int open_beneath(int folder, const char *path, int flags)
{
    struct open_how how = {.flags = (unsigned)flags | O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY,
                           .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS};
    return (int)syscall(SYS_openat2, folder, path, &how, sizeof how);
}

/* No message names the root, which is no business of a tenant's. */
static int open_folder(const struct cases *cases, struct error *error)
{
    struct open_how how = {.flags = O_PATH | O_DIRECTORY | O_CLOEXEC,
                           .resolve = RESOLVE_NO_SYMLINKS};
    AUTO_CLOSE int root = (int)syscall(SYS_openat2, AT_FDCWD, cases->root, &how, sizeof how);
    int folder = root < 0 ? -1 : open_beneath(root, cases->folder, O_DIRECTORY);
    if (folder < 0 && (errno == EXDEV || errno == ELOOP))
        return fail(error, EPERM,
                    "'%s' must be a relative path that stays beneath the root, with no link",
                    escaped(cases->folder).text);
    return folder < 0
               ? fail_errno(error, "cannot open the folder '%s'", escaped(cases->folder).text)
               : folder;
}

/* Returns 1 if the case has that file. */
static int find_file(int folder, const char *name, const char *suffix, uint64_t *size,
                     struct error *error)
{
    struct path path;
    struct stat status;
    TRY(path_format(&path, error, "%s%s", name, suffix));
    if (fstatat(folder, path.text, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return 0;
    if (!S_ISREG(status.st_mode))
        return fail(error, EINVAL, "%s must be a regular file, and no link",
                    escaped(path.text).text);
    *size = (uint64_t)status.st_size;
    return 1;
}

static int find_answer(int folder, struct test_case *each, struct job *job, struct error *error)
{
    static const char *const suffixes[] = {".ans", ".out"};
    uint64_t size = 0;
    TRY(find_file(folder, each->name, INPUT_SUFFIX, &size, error));
    for (size_t i = 0; i < ARRAY_LENGTH(suffixes); i++) {
        int found = find_file(folder, each->name, suffixes[i], &size, error);
        if (found == 0)
            continue;
        each->answer_suffix = suffixes[i];
        job->cases.largest_answer = MAX(job->cases.largest_answer, size);
        return MIN(found, 0);
    }
    return job_has_judge(job)
               ? 0
               : fail(error, ENOENT, "%s" INPUT_SUFFIX " has no .ans or .out beside it",
                      escaped(each->name).text);
}

static int compare_names(const void *one, const void *other)
{
    return strverscmp(*(char *const *)one, *(char *const *)other);
}

/* A case that is passed over lets wrong code pass, so what only looks like one is refused. */
static int note_file(int root, char *path, struct texts *names, struct error *error)
{
    char *suffix = strrchr(path, '.');
    if (suffix && strcasecmp(suffix, INPUT_SUFFIX) == 0 && strcmp(suffix, INPUT_SUFFIX) != 0)
        return fail(error, EINVAL, "%s must end in " INPUT_SUFFIX ", in lower case",
                    escaped(path).text);
    bool is_answer = suffix && strcmp(suffix, ".ans") == 0;
    if (!is_answer && (!suffix || strcmp(suffix, INPUT_SUFFIX) != 0))
        return 0;
    *suffix = '\0';
    if (is_answer)
        return find_file(root, path, INPUT_SUFFIX, &(uint64_t){0}, error)
                   ?: fail(error, ENOENT, "%s.ans has no " INPUT_SUFFIX " beside it",
                           escaped(path).text);
    if (names->count == MAX_CASES)
        return fail(error, E2BIG, "the folder has more than %d cases", MAX_CASES);
    return set_appended(names, path, error);
}

/* A hidden file is some other program's, such as the "._NAME.in" that macOS puts in an archive.
 * NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it. */
static int list_within(int root, const char *prefix, int depth, struct texts *names,
                       struct error *error)
{
    if (depth > MAX_DEPTH)
        return fail(error, ELOOP, "%s is more than %d folders deep", escaped(prefix).text,
                    MAX_DEPTH);
    AUTO_CLOSE int folder = open_beneath(root, prefix[0] ? prefix : ".", O_DIRECTORY);
    CLEANUP(folder_close) DIR *listing = folder < 0 ? NULL : folder_list(folder);
    if (!listing)
        return fail_errno(error, "cannot list '%s', which must be no link", escaped(prefix).text);
    for (const char *name; (name = folder_next(listing));) {
        struct path path;
        struct stat status;
        bool is_folder = fstatat(folder, name, &status, 0) == 0 && S_ISDIR(status.st_mode);
        TRY(path_format(&path, error, "%s%s%s", prefix, name, is_folder ? "/" : ""));
        if (name[0] != '.')
            TRY(is_folder ? list_within(root, path.text, depth + 1, names, error)
                          : note_file(root, path.text, names, error));
    }
    return 0;
}

static int list_names(int folder, struct texts *names, struct error *error)
{
    TRY(list_within(folder, "", 0, names, error));
    if (names->count == 0)
        return fail(error, ENOENT, "the folder has no file whose name ends in " INPUT_SUFFIX);
    qsort(names->items, names->count, sizeof *names->items, compare_names);
    return 0;
}

int case_folder_list(struct job *job, struct error *error)
{
    struct cases *cases = &job->cases;
    const struct job *defaults = job->defaults;
    struct path root;
    if (!defaults->cases.root)
        return fail(error, EINVAL,
                    "it needs a batch or service that was started with --cases-root");
    TRY(path_format(&root, error, "%s/%s", defaults->cases.root,
                    defaults->cases_are_per_tenant ? defaults->tenant : ""));
    TRY(set_text(&cases->root, root.text, error));
    AUTO_CLOSE int folder = open_folder(cases, error);
    CLEANUP(texts_free) struct texts names = {0};
    TRY(MIN(folder, 0) ?: list_names(folder, &names, error));
    if (!(cases->items = calloc(names.count + 1, sizeof *cases->items)))
        return fail_errno(error, "cannot list the cases");
    while (cases->count < names.count) {
        struct test_case *each = &cases->items[cases->count];
        each->name = TAKE(names.items[cases->count]);
        cases->count++;
        TRY(find_answer(folder, each, job, error));
    }
    return 0;
}

static int copy_file(int fd, struct blob *blob, const struct blob_room *room)
{
    char piece[PIECE_BYTES];
    const size_t mark = strlen(BYTE_ORDER_MARK);
    if (pread(fd, piece, mark, 0) == (ssize_t)mark && memcmp(piece, BYTE_ORDER_MARK, mark) == 0)
        lseek(fd, (off_t)mark, SEEK_SET);
    for (ssize_t size; (size = read(fd, piece, sizeof piece)) != 0;)
        TRY(size < 0 ? -errno : blob_append(blob, room, piece, (size_t)size));
    return 0;
}

int case_folder_load(struct loaded_case *loaded, const struct cases *cases,
                     const struct test_case *which, const struct blob_room *room,
                     struct error *error)
{
    const char *suffixes[] = {INPUT_SUFFIX, which->answer_suffix};
    AUTO_CLOSE int folder = open_folder(cases, error);
    TRY(folder);
    for (size_t i = 0; i < ARRAY_LENGTH(suffixes) && suffixes[i]; i++) {
        struct path name;
        TRY(path_format(&name, error, "%s%s", which->name, suffixes[i]));
        AUTO_CLOSE int fd = open_beneath(folder, name.text, 0);
        if (fd < 0 ||
            (errno = -(copy_file(fd, &loaded->files[i], room)
                           ?: blob_map(&loaded->files[i], i ? &loaded->expected : &loaded->input))))
            return fail_errno(error, "cannot read %s", escaped(name.text).text);
    }
    return 0;
}

void loaded_case_free(struct loaded_case *loaded)
{
    bytes_free(&loaded->input);
    bytes_free(&loaded->expected);
    blob_free(&loaded->files[0]);
    blob_free(&loaded->files[1]);
}
