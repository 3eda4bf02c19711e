#include "mayfly/audit/log.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "mayfly/audit/chain.h"
#include "mayfly/common/files.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

#define LOCK_NAME "audit.lock"
#define ROTATED_NAME "audit-%012" PRIu64 ".jsonl" /* by the number of its last line */
#define ROTATED_PATTERN "audit-????????????.jsonl"
#define DEFAULT_ROTATE_BYTES (64 * MIB)
#define SECONDS_PER_DAY (24 * 3600)

struct log {
    const struct places *places;
    int fd;
    off_t size;
    struct chain_link last;
};

static void log_close(struct log *log)
{
    close_fd(&log->fd);
}

static int days_in_month(int year, int month)
{
    static const int days[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    bool is_leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    return days[month] + (month == 1 && is_leap);
}

/* Not by gmtime_r, which reads the caller's time zone and obeys the leap seconds in it. */
struct log_time log_time_of(long long realtime_ns)
{
    long long seconds = realtime_ns / NS_PER_SECOND;
    int day = (int)(seconds / SECONDS_PER_DAY), second = (int)(seconds % SECONDS_PER_DAY);
    int year = 1970, month = 0;
    while (day >= days_in_month(year, month)) {
        day -= days_in_month(year, month);
        month = (month + 1) % 12;
        year += month == 0;
    }
    struct log_time stamp;
    snprintf(stamp.text, sizeof stamp.text, "%04d-%02d-%02dT%02d:%02d:%02d.%03dZ", year, month + 1,
             day + 1, second / 3600, second / 60 % 60, second % 60,
             (int)(realtime_ns % NS_PER_SECOND / NS_PER_MS));
    return stamp;
}

/* By its whole path, so that a usual record need not open the folder. */
static int open_in_state(const struct places *places, const char *name, int flags)
{
    struct path path;
    struct error unused;
    TRY(path_format(&path, &unused, "%s/%s", places->state.text, name));
    int fd = open(path.text, flags | O_CLOEXEC, 0600);
    return fd < 0 ? -errno : fd;
}

int log_lock(const struct places *places)
{
    AUTO_CLOSE int fd = open_in_state(places, LOCK_NAME, O_RDONLY | O_CREAT);
    TRY(fd);
    return TEMP_FAILURE_RETRY(flock(fd, LOCK_EX)) < 0 ? -errno : take_fd(&fd);
}

static int compare_names(const void *first, const void *second)
{
    return strcmp(*(char *const *)first, *(char *const *)second);
}

int log_list_rotated(int folder_fd, struct texts *names)
{
    CLEANUP(folder_close) DIR *listing = folder_list(folder_fd);
    if (!listing)
        return -errno;
    for (const char *name; (name = folder_next(listing));)
        if (fnmatch(ROTATED_PATTERN, name, 0) == 0)
            TRY(texts_add(names, name));
    if (names->count > 1)
        qsort(names->items, names->count, sizeof *names->items, compare_names);
    return 0;
}

/* Steps back from `*end` to just after a newline, or to the start. */
static int find_line_end(int fd, off_t *end)
{
    while (*end > 0) {
        char piece[4096];
        size_t size = (size_t)MIN(*end, (off_t)sizeof piece);
        if (pread(fd, piece, size, *end - (off_t)size) != (ssize_t)size)
            return -EIO;
        const char *newline = memrchr(piece, '\n', size);
        *end -= (off_t)(newline ? (size_t)(piece + size - newline - 1) : size);
        if (newline)
            break;
    }
    return 0;
}

/* Returns 1 if a line of the chain ends at `end`. */
static int read_link_at(int fd, off_t end, struct chain_link *link)
{
    char trailer[CHAIN_TRAILER_BYTES];
    size_t size = (size_t)MIN(end, (off_t)sizeof trailer);
    if (size > 0 && pread(fd, trailer, size, end - (off_t)size) != (ssize_t)size)
        return -EIO;
    return chain_read(link, trailer, size);
}

/* Returns 1 if the file has a line of the chain. Lines that have been tampered with are passed over
 * and stay, for `audit verify` to find. */
static int find_last_link(int fd, off_t end, struct chain_link *link)
{
    int found = 0;
    while (end > 0 && (found = read_link_at(fd, end, link)) == 0) {
        end--;
        TRY(find_line_end(fd, &end));
    }
    return found;
}

static int continue_rotated(const struct places *places, struct chain_link *link)
{
    AUTO_CLOSE int folder_fd = open_in_state(places, "", O_RDONLY | O_DIRECTORY);
    TRY(folder_fd);
    CLEANUP(texts_free) struct texts names = {0};
    TRY(log_list_rotated(folder_fd, &names));
    if (names.count == 0)
        return 0;
    AUTO_CLOSE int fd = openat(folder_fd, names.items[names.count - 1], O_RDONLY | O_CLOEXEC);
    struct stat status;
    return fd < 0 || fstat(fd, &status) < 0 ? -errno : find_last_link(fd, status.st_size, link);
}

/* A record goes in whole or not at all. */
static int write_record(struct log *log, const char *record)
{
    char start[80];
    snprintf(start, sizeof start, "{\"version\": %d, \"time\": \"%s\", ", LOG_FORMAT_VERSION,
             log_time_of(realtime_ns()).text);
    CLEANUP(bytes_free) struct bytes line = {0};
    TRY(bytes_append_text(&line, start));
    TRY(bytes_append(&line, record + 1, strlen(record) - 2));
    TRY(chain_extend(&log->last, &line));
    int status = write_all(log->fd, line.data, line.size);
    if (status < 0 && ftruncate(log->fd, log->size) < 0)
        return status; /* the next writer mends it */
    log->size += (off_t)line.size;
    return status;
}

/* Only a crash leaves half a line. What it was to record never went ahead. */
static int mend_torn_line(struct log *log)
{
    off_t whole = log->size;
    TRY(find_line_end(log->fd, &whole));
    if (whole == log->size)
        return 0;
    char record[80];
    snprintf(record, sizeof record, "{\"event\": \"repair\", \"dropped_bytes\": %lld}",
             (long long)(log->size - whole));
    if (ftruncate(log->fd, whole) < 0)
        return -errno;
    log->size = whole;
    return write_record(log, record);
}

/* So that log_sync need not do this each time. */
static int sync_name(const struct places *places)
{
    AUTO_CLOSE int folder_fd = open_in_state(places, "", O_RDONLY | O_DIRECTORY);
    TRY(folder_fd);
    return fsync(folder_fd) < 0 ? -errno : 0;
}

static int log_open(struct log *log)
{
    TRY(log->fd = open_in_state(log->places, LOG_NAME, O_RDWR | O_APPEND | O_CREAT));
    struct stat status;
    if (fstat(log->fd, &status) < 0)
        return -errno;
    if (!S_ISREG(status.st_mode))
        return -ESPIPE;
    log->size = status.st_size;
    if (log->size == 0)
        TRY(sync_name(log->places));
    log->last = chain_origin();
    int found = read_link_at(log->fd, log->size, &log->last);
    if (found != 0)
        return MIN(found, 0);
    TRY(found = find_last_link(log->fd, log->size, &log->last));
    if (!found)
        TRY(continue_rotated(log->places, &log->last));
    return mend_torn_line(log);
}

static int rotate(struct log *log)
{
    AUTO_CLOSE int folder_fd = open_in_state(log->places, "", O_RDONLY | O_DIRECTORY);
    TRY(folder_fd);
    char name[48];
    snprintf(name, sizeof name, ROTATED_NAME, log->last.number);
    if (faccessat(folder_fd, name, F_OK, 0) == 0)
        return 0; /* no line has been added since, and this one will be */
    if (fsync(log->fd) < 0 || renameat(folder_fd, LOG_NAME, folder_fd, name) < 0)
        return -errno;
    log_close(log);
    return log_open(log);
}

static int append_locked(const struct places *places, int lock, const char *record,
                         uint64_t rotate_bytes)
{
    CLEANUP(log_close) struct log log = {.places = places, .fd = -1};
    int status = log_open(&log);
    if (status == 0 && log.size > 0 && (uint64_t)log.size >= rotate_bytes)
        status = rotate(&log);
    if (status == 0)
        status = write_record(&log, record);
    /* Closing is not enough, if another thread's child holds a copy of the descriptor. */
    flock(lock, LOCK_UN);
    return status;
}

int log_append(const struct places *places, const char *record, struct error *error)
{
    uint64_t rotate_bytes = DEFAULT_ROTATE_BYTES;
    const char *chosen = getenv("MAYFLY_AUDIT_ROTATE");
    if (chosen && chosen[0] && parse_size(chosen, &rotate_bytes, error) < 0)
        return fail_within(error, -EINVAL, "MAYFLY_AUDIT_ROTATE");
    AUTO_CLOSE int lock = log_lock(places);
    if (lock < 0) {
        /* This makes the folder, or says what is wrong with it. */
        AUTO_CLOSE int folder = places_open_state(places, "", error);
        TRY(folder);
        lock = log_lock(places);
    }
    int status = lock < 0 ? lock : append_locked(places, lock, record, rotate_bytes);
    if (status < 0)
        return fail(error, -status,
                    "cannot write the audit log %s/" LOG_NAME ": %s; nothing runs until it can be",
                    places->state.text,
                    status == -ESPIPE ? "it is not a regular file" : strerror(-status));
    return 0;
}

int log_sync(const struct places *places)
{
    AUTO_CLOSE int fd = open_in_state(places, LOG_NAME, O_RDONLY);
    if (fd == -ENOENT) /* it is being rotated, and was synced for that */
        return 0;
    TRY(fd);
    return fdatasync(fd) < 0 ? -errno : 0;
}
