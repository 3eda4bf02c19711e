#include "mayfly/isolation/gvisor.h"

#include <string.h>
#include <sys/mman.h>
#include <time.h>

#include "mayfly/common/program.h"
#include "mayfly/isolation/hosted_support.h"
#include "vmm/base/cleanup.h"

/* gVisor mends its faults in weekly releases, and in no others. */
#define OLD_AFTER_SECONDS ((time_t)365 * 24 * 3600)
#define DATE_DIGITS 8

static const struct hosted_level gvisor = {
    .name = "gvisor", .engine = ENGINE_RUNSC, .program = "runsc", .package = "runsc"};

static int gvisor_start(struct sandbox *sandbox, const struct sandbox_spec *spec,
                        struct result *result)
{
    return hosted_start(&gvisor, sandbox, spec, result);
}

/* Releases are named by their day, as in "release-20240807.0" or Debian's "0.0~20221219.0". */
static bool read_release_day(const char *program, struct tm *day)
{
    char text[256] = "";
    struct error unused;
    AUTO_CLOSE int output = memfd_create("version", MFD_CLOEXEC);
    const char *argv[] = {"/bin/sh", "-c", "exec \"$0\" --version >&3", program, NULL};
    if (output < 0 || program_run(argv, output, &unused) < 0 ||
        pread(output, text, sizeof text - 1, 0) < 0)
        return false;
    for (const char *at = text; *at; at++)
        if (strspn(at, "0123456789") == DATE_DIGITS)
            return strptime(at, "%Y%m%d", day) != NULL;
    return false;
}

static void diagnose_release(const char *program, struct findings *findings)
{
    const char *name = "gvisor: release";
    const char *cure = "unfit for hostile code: put a current runsc from gvisor.dev first in PATH";
    struct tm day = {0};
    char date[16];
    if (!read_release_day(program, &day) || strftime(date, sizeof date, "%F", &day) == 0)
        findings_add(findings, name, false, "of unknown age, and so perhaps %s", cure);
    else if (time(NULL) - timegm(&day) > OLD_AFTER_SECONDS)
        findings_add(findings, name, false, "%s is over a year old, and so %s", date, cure);
    else
        findings_add(findings, name, true, "%s", date);
}

static bool gvisor_diagnose(const struct places *places, struct findings *findings)
{
    struct path program;
    if (!hosted_diagnose(&gvisor, "for hosts without KVM", places, &program, findings))
        return false;
    diagnose_release(program.text, findings);
    return true;
}

const struct isolation gvisor_isolation = {
    .name = "gvisor",
    .idle_cpu_percent = 50, /* the agent polls the memory of each background job, at about 3% */
    .start = gvisor_start,
    .connect = hosted_connect,
    .cpu_ns = hosted_cpu_ns,
    .explain_end = hosted_explain_end,
    .unsupported_call = hosted_unsupported_call,
    .forget_cache = hosted_forget_cache,
    .destroy = hosted_destroy,
    .diagnose = gvisor_diagnose,
    .collect_garbage = hosted_collect_garbage,
};
