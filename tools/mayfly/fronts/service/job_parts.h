/* A job's request, output and result. A small part is a row of `pieces`. A large one is a file,
 * which is written and removed with no lock held, and gives its room back at once. The first
 * release cut large parts into many pieces, and those are still read and erased. */
#pragma once

#include "mayfly/fronts/service/job_store.h"

#define PIECE_BYTES (64 << 10)

/* The job's flag which says that this part is a file. */
#define JOB_PART_IS_FILE(part) ((int64_t)JOB_FIRST_FILE_FLAG << (part))
#define JOB_HAS_FILES (JOB_PART_IS_FILE(JOB_PARTS) - JOB_PART_IS_FILE(0))

/* Parts on their way in. Starts as `{store, job}`, both borrowed. */
struct part_drafts {
    struct store *store;
    const struct stored_job *job;
    int64_t file_flags;
    int64_t stored_bytes; /* the disk that they will take */
    uint64_t sizes[JOB_PARTS];
    struct bytes small[JOB_PARTS];
    bool are_kept; /* set once their transaction is committed, or else closing removes them */
};

/* A file is on disk once this returns, unless the job is transient. -ENOSPC if it would leave other
 * tenants too little. */
int part_draft(struct part_drafts *drafts, enum job_part part, part_writer *write, void *context,
               struct error *error);

/* Inside the job's transaction. */
int part_drafts_insert(const struct part_drafts *drafts, int64_t number, struct error *error);
void part_drafts_close(struct part_drafts *drafts);

/* Removes the files that `file_flags` name. It is no failure if there are none. */
int part_files_remove(struct store *store, const char *id, int64_t file_flags,
                      enum durability durability, struct error *error);

/* Removes the file of each request that no unfinished job has. */
int part_files_sweep_requests(struct store *store, struct error *error);

/* Erases a few pieces of parts from `first` on, and returns how many. It may be inside a
 * transaction. */
int part_pieces_erase_some(struct store *store, int64_t number, enum job_part first,
                           struct error *error);

/* Erases them all, a few in each transaction. */
int part_pieces_erase(struct store *store, int64_t number, enum job_part first,
                      struct error *error);
