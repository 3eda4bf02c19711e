#include "mayfly/fronts/batch/input.h"

#include <endian.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "mayfly/common/files.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

int input_open(struct input *input, const char *path, struct error *error)
{
    bool is_stdin = strcmp(path, "-") == 0;
    input->name = is_stdin ? "stdin" : path;
    input->fd = is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                         : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    struct stat status;
    if (input->fd < 0 || fstat(input->fd, &status) < 0)
        return fail_errno(error, "cannot read %s", input->name);
    if (S_ISDIR(status.st_mode))
        return fail(error, EISDIR, "%s is a folder: name a file with one JSON job a line",
                    input->name);
    input->start = lseek(input->fd, 0, SEEK_CUR);
    input->is_file = S_ISREG(status.st_mode) && input->start >= 0;
    return 0;
}

int input_make_file(struct input *input, const struct places *places, struct error *error)
{
    if (input->is_file)
        return 0;
    AUTO_CLOSE int folder = places_open_state(places, SCRATCH_FOLDER, error);
    TRY(folder);
    AUTO_CLOSE int copy = nameless_file_open(folder);
    CLEANUP(bytes_free) struct bytes piece = {0};
    int status = copy, more = 1;
    while (status >= 0 && (more = read_piece(input->fd, -1, &piece, error)) > 0) {
        status = write_all(copy, piece.data, piece.size);
        piece.size = 0;
    }
    if (more < 0)
        return fail_within(error, more, "%s", input->name);
    if (status < 0)
        return fail(error, -status, "cannot keep a copy of %s in %s: %s", input->name,
                    places->state.text, strerror(-status));
    close_fd(&input->fd);
    *input = (struct input){.name = input->name, .fd = take_fd(&copy), .is_file = true};
    return 0;
}

void input_close(struct input *input)
{
    close_fd(&input->fd);
}

void pass_begin(struct pass *pass, const struct input *input, int cancel_fd)
{
    *pass = (struct pass){
        .input = input,
        .splitter.decoder = {.fd = input->fd, .cancel_fd = cancel_fd},
    };
    crypto_generichash_init(&pass->hash, NULL, 0, crypto_generichash_BYTES);
    if (input->is_file)
        lseek(input->fd, input->start, SEEK_SET);
}

static void hash_job(crypto_generichash_state *hash, const struct splitter *splitter)
{
    char heading[48];
    snprintf(heading, sizeof heading, "%ju %zu\n", (uintmax_t)splitter->line, splitter->text.size);
    crypto_generichash_update(hash, (const unsigned char *)heading, strlen(heading));
    crypto_generichash_update(hash, (const unsigned char *)splitter->text.data,
                              splitter->text.size);
}

static uint64_t hash_alone(const struct splitter *splitter)
{
    crypto_generichash_state hash;
    uint64_t digest[crypto_generichash_BYTES / sizeof(uint64_t)];
    crypto_generichash_init(&hash, NULL, 0, sizeof digest);
    hash_job(&hash, splitter);
    crypto_generichash_final(&hash, (unsigned char *)digest, sizeof digest);
    return be64toh(digest[0]);
}

int pass_next(struct pass *pass, struct error *error)
{
    struct splitter *splitter = &pass->splitter;
    int more = splitter_next(splitter, error);
    pass->has_ended = more == 0;
    if (more <= 0)
        return more < 0 ? fail_within(error, more, "%s", pass->input->name) : 0;
    pass->jobs++;
    pass->last_line = splitter->line;
    hash_job(&pass->hash, splitter);
    pass->job_hash = hash_alone(splitter);
    pass->sum ^= pass->job_hash;
    return 1;
}

struct fingerprint pass_fingerprint(const struct pass *pass)
{
    struct fingerprint print = {.jobs = pass->jobs,
                                .last_line = pass->last_line,
                                .is_complete = pass->has_ended,
                                .sum = pass->sum};
    crypto_generichash_state hash = pass->hash;
    unsigned char digest[crypto_generichash_BYTES];
    crypto_generichash_final(&hash, digest, sizeof digest);
    sodium_bin2hex(print.digest, sizeof print.digest, digest, sizeof digest);
    return print;
}

void pass_end(struct pass *pass)
{
    splitter_free(&pass->splitter);
}
