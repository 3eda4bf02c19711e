/* The labels of a lasting sandbox, by which it is found again: texts of the form KEY=VALUE. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "mayfly/common/setting.h"
#include "mayfly/common/texts.h"

#define MAX_LABELS 64
#define MAX_LABEL_BYTES (16 << 10) /* in all */

/* Adds one to a struct texts, in the place of any with its key. */
setter set_label;

/* Adds those of an object whose values are strings. NULL and null add none. */
int labels_read_json(struct texts *labels, json_t *object, struct error *error);

/* NULL if memory ran out. */
json_t *labels_to_json(const struct texts *labels);

/* Whether it has each of `wanted`. One with no '=' asks only for the key. */
bool labels_match(const struct texts *labels, const struct texts *wanted);
