/* The extended attributes of a file in an image, such as its capabilities. They are held as erofs
 * stores them, one record after another. */
#pragma once

#include <archive.h>
#include <archive_entry.h>
#include <stdint.h>

#include "mayfly/common/bytes.h"
#include "vmm/base/error.h"

/* For one file. */
#define XATTRS_MAX_BYTES ((size_t)64 * 1024)
#define XATTRS_MAX_COUNT 256

/* Fills the empty `records` with those of the entry's attributes that mean something in a guest. */
int xattrs_from_entry(struct bytes *records, struct archive_entry *entry, struct error *error);

void xattrs_to_entry(const char *records, size_t size, struct archive_entry *entry);
