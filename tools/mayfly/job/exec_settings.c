/* The options of a job in a lasting sandbox, beside those that any job has. */
#include <errno.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "mayfly/common/text.h"
#include "mayfly/job/job.h"

#define MAX_WINDOW_SIDE 10000

int set_window(void *field, const char *text, struct error *error)
{
    char *end;
    unsigned long rows = strtoul(text, &end, 10);
    unsigned long columns = *end == 'x' || *end == 'X' ? strtoul(end + 1, &end, 10) : 0;
    if (*end || rows < 1 || columns < 1 || rows > MAX_WINDOW_SIDE || columns > MAX_WINDOW_SIDE)
        return fail(error, EINVAL, "'%s' is not ROWSxCOLUMNS, such as 24x80, with each up to %d",
                    escaped(text).text, MAX_WINDOW_SIDE);
    *(struct frame_window *)field = (struct frame_window){(uint16_t)rows, (uint16_t)columns};
    return 0;
}

static int set_context(void *whole, const char *text, struct error *error)
{
    struct job *job = whole;
    job->keep = true;
    return set_name(&job->context, text, error);
}

static int set_ipython(void *whole, const char *text, struct error *error)
{
    struct job *job = whole;
    bool is_auto = strcmp(text, "auto") == 0, is_wanted = false;
    if (!is_auto)
        TRY(set_flag(&is_wanted, text, error));
    job->ipython = is_auto ? IPYTHON_IF_THERE : is_wanted ? IPYTHON_REQUIRED : IPYTHON_BY_IMAGE;
    job->keep |= is_auto || is_wanted;
    return 0;
}

#define FIELD(name) offsetof(struct job, name)

const struct setting exec_settings[] = {
    {"detach", 'd', NULL, NULL, "return once it has started", set_flag, FIELD(detach)},
    {"open-stdin", 0, "open_stdin", NULL, "with -d: take input from `attach` and `send`", set_flag,
     FIELD(open_stdin)},
    {"terminal-size", 0, "terminal_size", "ROWSxCOLUMNS", "with -d: run on such a terminal",
     set_window, FIELD(window)},
    {"await-follower", 0, "await_follower", NULL, "with -d: drop no output before `logs -f` begins",
     set_flag, FIELD(await_follower)},
    {"context", 0, "context", "NAME", "--keep, in an interpreter of that name", set_context, 0},
    {"ipython", 0, "ipython", NULL, "--keep, with IPython's display, ! and %", set_ipython, 0},
    {"no-echo", 0, "no_echo", NULL, "with --keep: put the value and exception only in the result",
     set_flag, FIELD(quiet)},
    {0},
};
