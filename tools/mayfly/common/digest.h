/* Digests as images write them: "sha256:" and 64 lower-case hexadecimal digits. */
#pragma once

#include <sodium/crypto_hash_sha256.h>
#include <stdbool.h>

#include "vmm/base/error.h"

#define DIGEST_PREFIX "sha256:"
#define DIGEST_DIGITS 64

struct digest {
    char text[sizeof DIGEST_PREFIX + DIGEST_DIGITS];
};

bool digest_is_valid(const char *text);
struct digest digest_finish(crypto_hash_sha256_state *hash);
int digest_compare(const struct digest *found, const char *expected, struct error *error);

/* Reads the whole file, and leaves its position alone. */
int digest_check_file(int fd, const char *expected, struct error *error);
