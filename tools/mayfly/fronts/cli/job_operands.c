#include "mayfly/fronts/cli/job_operands.h"

#include <string.h>

char *operands_take_first(struct operands *operands)
{
    struct texts *words = &operands->words;
    if (words->count == 0 || (operands->has_dashes && operands->before_dashes == 0))
        return NULL;
    char *first = words->items[0];
    memmove(words->items, words->items + 1, words->count-- * sizeof *words->items);
    return first;
}

const char *job_source_operand(const struct job *job, const struct operands *operands)
{
    if (job->code.data || operands->has_dashes || operands->words.count == 0)
        return NULL;
    const char *word = operands->words.items[0];
    return word[0] == '-' && !word[1] ? "/dev/stdin" : word;
}

int job_take_operands(struct job *job, const struct operands *operands, struct error *error)
{
    const char *source = job_source_operand(job, operands);
    struct texts *rest = source || job->code.data ? &job->args : &job->command;
    for (size_t i = source ? 1 : 0; i < operands->words.count; i++)
        TRY(set_appended(rest, operands->words.items[i], error));
    return source ? job_read_code(job, source, error) : 0;
}
