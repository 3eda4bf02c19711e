/* Reads a command's arguments by its tables of settings, and prints its help from them. Options
 * cannot be abbreviated, so that adding one never breaks a script. */
#pragma once

#include "mayfly/command/command.h"
#include "mayfly/common/texts.h"

/* A list of these ends with one that has no settings. */
struct option_group {
    const struct setting *settings;
    void *target;
};

/* Starts as all zeros, but for the first field. */
struct operands {
    size_t last_before_rest; /* if not 0: options end at this operand, counted from 1 */
    struct texts words;
    bool has_dashes;
    size_t before_dashes; /* how many of the words came before "--" */
};

/* A command that takes no operands passes NULL. Returns 1 if it has printed the help, since that
 * was asked for. */
int options_read(const struct invocation *invocation, const struct option_group *groups,
                 struct operands *operands, struct error *error);

void operands_free(struct operands *operands);
