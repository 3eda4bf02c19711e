/* Questions about the files of an image, answered from its rootfs.erofs without mounting it.
 * The answer is yes if that file cannot be read, or the search is too long. */
#pragma once

#include "mayfly/image/image.h"

/* Whether a job whose PATH is `search_path` would find `program` in the image. */
bool image_has_program(const struct image *image, const char *search_path, const char *program);

/* Whether it has a sudo that is set-uid. */
bool image_has_sudo(const struct image *image);
