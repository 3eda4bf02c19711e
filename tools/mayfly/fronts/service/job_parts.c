#include "mayfly/fronts/service/job_parts.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "mayfly/common/disk_space.h"
#include "mayfly/common/files.h"
#include "mayfly/fronts/service/sparse.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

/* Apart, so that requests can be swept without listing every result. */
#define REQUEST_FOLDER "requests"
#define RESULT_FOLDER "results"

#define INODE_BYTES 512
/* On some file systems, everybody's next sync waits for what one file has left unsynced. */
#define SYNC_EVERY_BYTES (4 * MIB)
/* However large a job's files, they leave this fraction of their size for other tenants. */
#define LEFT_FOR_OTHERS_DIVISOR 8

struct part_path {
    char text[sizeof REQUEST_FOLDER + sizeof(struct job_id) + 8];
};

static const char *folder_of(enum job_part part)
{
    return part == JOB_PART_REQUEST ? REQUEST_FOLDER : RESULT_FOLDER;
}

static struct part_path path_of(const char *id, enum job_part part)
{
    static const char *const suffixes[] = {".stdout", ".stderr", ".json", ""};
    struct part_path path;
    snprintf(path.text, sizeof path.text, "%s/%s%s", folder_of(part), id, suffixes[part]);
    return path;
}

static int sync_folder(const struct store *store, const char *name)
{
    AUTO_CLOSE int fd = openat(store->folder_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 || fsync(fd) < 0 ? -errno : 0;
}

/* The part's `small` is its buffer once it has a file. */
struct part_sink {
    struct part_drafts *drafts;
    enum job_part part;
    int fd;
    uint64_t unsynced;
};

static void part_sink_close(struct part_sink *sink)
{
    close_fd(&sink->fd);
}

static int create_file(struct part_sink *sink)
{
    struct part_drafts *drafts = sink->drafts;
    int folder = drafts->store->folder_fd;
    if (mkdirat(folder, folder_of(sink->part), 0700) == 0 ? fsync(folder) < 0 : errno != EEXIST)
        return -errno;
    sink->fd = openat(folder, path_of(drafts->job->id.text, sink->part).text,
                      O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (sink->fd < 0)
        return -errno;
    drafts->file_flags |= JOB_PART_IS_FILE(sink->part);
    return 0;
}

static int flush(struct part_sink *sink)
{
    struct part_drafts *drafts = sink->drafts;
    struct bytes *buffer = &drafts->small[sink->part];
    uint64_t written = (uint64_t)drafts->stored_bytes + drafts->sizes[sink->part];
    TRY(disk_space_check(drafts->store->folder_fd,
                         buffer->size + written / LEFT_FOR_OTHERS_DIVISOR));
    if (sink->fd < 0)
        TRY(create_file(sink));
    TRY(write_all(sink->fd, buffer->data, buffer->size));
    sink->unsynced += buffer->size;
    buffer->size = 0;
    if (sink->unsynced < SYNC_EVERY_BYTES || job_durability(drafts->job) != SURVIVES_HOST)
        return 0;
    sink->unsynced = 0;
    return fdatasync(sink->fd) < 0 ? -errno : 0;
}

static int take(void *context, const void *data, size_t size)
{
    struct part_sink *sink = context;
    struct bytes *buffer = &sink->drafts->small[sink->part];
    for (size_t done = 0, step; done < size; done += step) {
        if (buffer->size == PIECE_BYTES)
            TRY(flush(sink));
        step = MIN(size - done, PIECE_BYTES - buffer->size);
        TRY(bytes_append(buffer, (const char *)data + done, step));
        sink->drafts->sizes[sink->part] += step;
    }
    return 0;
}

static int end_file(struct part_sink *sink)
{
    struct part_drafts *drafts = sink->drafts;
    TRY(flush(sink));
    drafts->stored_bytes += (int64_t)roundup(drafts->sizes[sink->part], PAGE_BYTES) + INODE_BYTES;
    if (job_durability(drafts->job) != SURVIVES_HOST)
        return 0;
    return fsync(sink->fd) < 0 ? -errno : sync_folder(drafts->store, folder_of(sink->part));
}

/* A piece's padding takes a page, and the rest shares pages that may be half empty. */
static int64_t piece_cost(int64_t size)
{
    return size == 0 ? 0 : PAGE_BYTES + MIN(2 * MAX(size, 256), size + PAGE_BYTES);
}

int part_draft(struct part_drafts *drafts, enum job_part part, part_writer *write, void *context,
               struct error *error)
{
    CLEANUP(part_sink_close) struct part_sink sink = {drafts, part, -1, 0};
    int status = write(context, part, (struct sink){take, &sink});
    if (status >= 0 && sink.fd >= 0)
        status = end_file(&sink);
    if (status < 0)
        return fail(error, -status, "cannot store the job's %s: %s",
                    part == JOB_PART_REQUEST ? "request" : "result", strerror(-status));
    drafts->stored_bytes += piece_cost((int64_t)drafts->small[part].size);
    return 0;
}

/* Rows move between a table's pages, and leave copies that secure_delete never wipes. A page of
 * padding pushes the data into overflow pages, which stay where they are. */
int part_drafts_insert(const struct part_drafts *drafts, int64_t number, struct error *error)
{
    for (enum job_part part = 0; part < JOB_PARTS; part++)
        if (drafts->small[part].size > 0)
            TRY(database_run(&drafts->store->writer, error,
                             "INSERT INTO pieces VALUES (?, ?, 0, zeroblob(?), ?)", "iiib", number,
                             (int64_t)part, (int64_t)PAGE_BYTES, drafts->small[part].data,
                             drafts->small[part].size));
    return 0;
}

void part_drafts_close(struct part_drafts *drafts)
{
    if (!drafts->are_kept)
        part_files_remove(drafts->store, drafts->job->id.text, drafts->file_flags, SURVIVES_HOST,
                          &(struct error){0});
    for (enum job_part part = 0; part < JOB_PARTS; part++)
        bytes_free(&drafts->small[part]);
}

int part_files_remove(struct store *store, const char *id, int64_t file_flags,
                      enum durability durability, struct error *error)
{
    const char *unsynced = NULL;
    for (enum job_part part = 0; part < JOB_PARTS; part++) {
        if (!(file_flags & JOB_PART_IS_FILE(part)))
            continue;
        if (unlinkat(store->folder_fd, path_of(id, part).text, 0) < 0) {
            if (errno != ENOENT)
                return fail_errno(error, "cannot erase %s", path_of(id, part).text);
        } else if (part != JOB_PART_REQUEST && durability == SURVIVES_HOST) {
            unsynced = RESULT_FOLDER; /* a request that came back would be swept */
        }
    }
    int status = unsynced ? sync_folder(store, unsynced) : 0;
    return status < 0 ? fail(error, -status, "cannot erase a result: %s", strerror(-status)) : 0;
}

static int is_unfinished(struct store *store, const char *id, struct error *error)
{
    CLEANUP(rows_close)
    struct rows rows = database_query(
        &store->reader, error, "SELECT 1 FROM jobs WHERE id = ? AND finished_ns IS NULL", "t", id);
    return rows_next(&rows);
}

int part_files_sweep_requests(struct store *store, struct error *error)
{
    AUTO_CLOSE int folder =
        openat(store->folder_fd, REQUEST_FOLDER, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    CLEANUP(folder_close) DIR *listing = folder_list(folder);
    for (const char *id; (id = folder_next(listing));) {
        int is_needed = is_unfinished(store, id, error);
        TRY(is_needed);
        if (!is_needed)
            unlinkat(folder, id, 0);
    }
    return 0;
}

int part_pieces_erase_some(struct store *store, int64_t number, enum job_part first,
                           struct error *error)
{
    return database_run(&store->writer, error,
                        "DELETE FROM pieces WHERE rowid IN"
                        " (SELECT rowid FROM pieces WHERE job = ? AND part >= ? LIMIT 8)",
                        "ii", number, (int64_t)first);
}

static int erase_some_alone(struct store *store, int64_t number, enum job_part first,
                            struct error *error)
{
    CLEANUP(transaction_close) struct transaction transaction = {0};
    TRY(transaction_begin(&transaction, &store->writer, SURVIVES_PROCESS, error));
    int count = part_pieces_erase_some(store, number, first, error);
    TRY(count);
    return transaction_commit(&transaction, error) ?: count;
}

int part_pieces_erase(struct store *store, int64_t number, enum job_part first, struct error *error)
{
    int count;
    while ((count = WITH_ROOM(store, erase_some_alone(store, number, first, error))) > 0)
        store->needs_scrub = true;
    return count;
}

/* Returns 1 with the path if the part is a file, and otherwise 0 with what the piece has. */
static int read_piece(struct store *store, int64_t number, enum job_part part, uint64_t offset,
                      char *to, size_t *size, struct part_path *path, struct error *error)
{
    size_t within = offset % PIECE_BYTES, stored;
    CLEANUP(rows_close)
    struct rows rows = database_query(&store->reader, error,
                                      "SELECT data, id, flags FROM jobs LEFT JOIN pieces"
                                      " ON job = number AND part = ? AND start = ?"
                                      " WHERE number = ? AND " JOB_IS_NOT_ERASED,
                                      "iii", (int64_t)part, (int64_t)(offset - within), number);
    int found = rows_next(&rows);
    if (found <= 0)
        return found ?: fail(error, ENOENT, "the job has been erased");
    if (rows_integer(&rows, 2) & JOB_PART_IS_FILE(part)) {
        *path = path_of(rows_text(&rows, 1), part);
        return 1;
    }
    const char *data = rows_blob(&rows, 0, &stored);
    *size = MIN(*size, stored - MIN(stored, within));
    if (*size > 0)
        memcpy(to, data + within, *size);
    return 0;
}

/* The file is opened for each read, so that a slow reader cannot keep an erased one alive. */
ssize_t job_store_read(struct store *store, int64_t number, enum job_part part, uint64_t offset,
                       char *to, size_t capacity, struct error *error)
{
    struct part_path path;
    int is_file = read_piece(store, number, part, offset, to, &capacity, &path, error);
    if (is_file <= 0)
        return is_file ?: (ssize_t)capacity;
    AUTO_CLOSE int fd = openat(store->folder_fd, path.text, O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? -1 : TEMP_FAILURE_RETRY(pread(fd, to, capacity, (off_t)offset));
    return size < 0 ? fail_errno(error, "cannot read " SERVICE_FOLDER "/%s", path.text) : size;
}

static int map_request(const struct store *store, const char *id, struct stored_request *request,
                       struct error *error)
{
    const struct part_path path = path_of(id, JOB_PART_REQUEST);
    AUTO_CLOSE int fd = openat(store->folder_fd, path.text, O_RDONLY | O_CLOEXEC);
    struct stat file;
    char *start = fd < 0 || fstat(fd, &file) < 0
                      ? MAP_FAILED
                      : mmap(NULL, (size_t)file.st_size, PROT_READ, MAP_SHARED, fd, 0);
    if (start == MAP_FAILED)
        return fail_errno(error, "cannot read " SERVICE_FOLDER "/%s", path.text);
    request->mapping = (struct mapping){start, (size_t)file.st_size};
    request->text = (struct bytes){start, request->mapping.size, 0, &request->mapping};
    return 0;
}

int job_store_load_request(struct store *store, const struct stored_job *job,
                           struct stored_request *request, struct error *error)
{
    if (job->flags & JOB_PART_IS_FILE(JOB_PART_REQUEST))
        return map_request(store, job->id.text, request, error);
    char piece[PIECE_BYTES];
    for (ssize_t size = PIECE_BYTES; size == PIECE_BYTES;) {
        TRY(size = job_store_read(store, job->number, JOB_PART_REQUEST, request->text.size, piece,
                                  sizeof piece, error));
        if (bytes_append(&request->text, piece, (size_t)size) < 0)
            return fail(error, ENOMEM, "there is no memory to read the job");
    }
    return 0;
}

void stored_request_free(struct stored_request *request)
{
    bytes_free(&request->text);
    if (request->mapping.start)
        munmap(request->mapping.start, request->mapping.size);
}
