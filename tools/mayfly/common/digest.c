#include "mayfly/common/digest.h"

#include <sodium/utils.h>
#include <string.h>

#include "vmm/base/cleanup.h"

bool digest_is_valid(const char *text)
{
    size_t prefix = strlen(DIGEST_PREFIX);
    return text && strncmp(text, DIGEST_PREFIX, prefix) == 0 &&
           strspn(text + prefix, "0123456789abcdef") == DIGEST_DIGITS &&
           !text[prefix + DIGEST_DIGITS];
}

struct digest digest_finish(crypto_hash_sha256_state *hash)
{
    struct digest digest = {DIGEST_PREFIX};
    unsigned char sum[crypto_hash_sha256_BYTES];
    crypto_hash_sha256_final(hash, sum);
    sodium_bin2hex(digest.text + strlen(DIGEST_PREFIX), DIGEST_DIGITS + 1, sum, sizeof sum);
    return digest;
}

int digest_compare(const struct digest *found, const char *expected, struct error *error)
{
    if (strcmp(found->text, expected) == 0)
        return 0;
    return fail(error, EBADMSG, "its digest is %.19s, not %.19s: save or copy the image again",
                found->text, expected);
}

int digest_check_file(int fd, const char *expected, struct error *error)
{
    unsigned char block[1 << 16];
    crypto_hash_sha256_state hash;
    crypto_hash_sha256_init(&hash);
    ssize_t size;
    for (off_t offset = 0; (size = pread(fd, block, sizeof block, offset)) > 0; offset += size)
        crypto_hash_sha256_update(&hash, block, size);
    if (size < 0)
        return fail_errno(error, "cannot read it");
    struct digest found = digest_finish(&hash);
    return digest_compare(&found, expected, error);
}
