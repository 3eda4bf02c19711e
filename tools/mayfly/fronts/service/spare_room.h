/* Where the database finds room on a disk that has none, since even erasing a job writes to the
 * write-ahead log. `folder` is the service's.
 *
 * The first resort is the ballast, a file that only holds room. The last is to move the log and its
 * index to /dev/shm, and leave links to them. That survives the death of any process, and not a
 * loss of power. SQLite removes the links, as it would the files, once the log is empty and unused.
 */
#pragma once

#include <stdbool.h>

#define DATABASE_NAME "service.db"

/* Does nothing if the ballast is there, or the disk cannot spare it. */
void ballast_take(int folder);
void ballast_release(int folder);

/* Lets SQLite follow those links, in this process. Any other program fails to open the database. */
void spare_log_install(void);

bool spare_log_is_used(int folder);

/* Locks the database against every connection, or fails if there is one. This process must have
 * none, since closing the descriptor would drop their locks. */
int database_file_claim(int folder);

/* These two need that claim. The second removes links whose files went when the host restarted. */
int spare_log_begin(int folder, int claim);
void spare_log_drop_lost(int folder);

/* The files behind the links, noted before the connections close, and removed afterwards if the
 * links have gone. */
struct spare_files {
    char paths[2][32];
};

struct spare_files spare_files_note(int folder);
void spare_files_tidy(int folder, const struct spare_files *files);
