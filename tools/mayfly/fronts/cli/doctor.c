/* mayfly doctor */
#include <stdio.h>
#include <string.h>

#include "mayfly/command/emulate.h"
#include "mayfly/command/options.h"
#include "mayfly/command/signals.h"
#include "mayfly/common/json.h"
#include "mayfly/common/text.h"
#include "mayfly/fronts/cli/commands.h"
#include "mayfly/fronts/cli/self_test.h"
#include "mayfly/image/builtin.h"
#include "mayfly/isolation/host_report.h"
#include "mayfly/isolation/microvm.h"
#include "mayfly/policy/policy.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

struct doctor_options {
    bool json;
    bool self_test;
};

static const struct setting settings[] = {
    {"self-test", 0, NULL, NULL, "also run and time real jobs, and say what slows this host",
     set_flag, offsetof(struct doctor_options, self_test)},
    {"json", 0, NULL, NULL, "print an array of {name, ok, detail}", set_flag,
     offsetof(struct doctor_options, json)},
    {0},
};

static bool check_state(const struct places *places, struct findings *findings)
{
    struct error error;
    AUTO_CLOSE int folder = places_open_state(places, ".", &error);
    if (folder < 0)
        return findings_add(findings, "state", false, "%s", error.text);
    if (access(places->state.text, W_OK) < 0)
        return findings_add(findings, "state", false, "%s: %s; set MAYFLY_HOME to another folder",
                            places->state.text, strerror(errno));
    return findings_add(findings, "state", true, "%s", places->state.text);
}

static bool check_image(const struct places *places, struct findings *findings)
{
    struct error error;
    CLEANUP(image_free) struct image image = {0};
    if (builtin_find(&image, places, DEFAULT_IMAGE, &error) < 0)
        return findings_add(findings, "image", false, "%s; run `make`", error.text);
    return findings_add(findings, "image", true, "%s", image.folder);
}

static bool check_policy(const struct isolation *chosen, struct findings *findings)
{
    struct error error;
    CLEANUP(policy_free) struct policy policy = {0};
    if (policy_load(&policy, &error) < 0)
        return findings_add(findings, "policy", false, "%s", error.text);
    const char *system = policy.files[POLICY_SYSTEM].path, *users = policy.files[POLICY_USER].path;
    findings_add(findings, "policy", true, "%s%s%s", system ?: "", system && users ? " and " : "",
                 users
                     ?: system ? ""
                               : "none");
    const char *tenant = policy_dedicated_to(&policy);
    if (tenant)
        return findings_add(findings, "dedicated", true, "only the tenant '%s' runs here", tenant);
    if (chosen->needs_dedicated_host)
        return findings_add(findings, "dedicated", false,
                            "this host is bound to no tenant: set \"dedicated_to\" in %s",
                            SYSTEM_POLICY_PATH);
    return true;
}

static void check_emulation(const struct places *places, struct findings *findings)
{
    struct error error;
    struct path qemu;
    bool found = path_format(&qemu, &error, "%s/rig.d/qemu", places->library.text) == 0 &&
                 access(qemu.text, X_OK) == 0;
    findings_add(findings, "emulation", found, "%s",
                 found ? "`mayfly --emulate` can try microVMs where there is no KVM"
                       : "this Mayfly was built without the rig, which only `--emulate` needs: run "
                         "`tools/setup --rig && make rig` in its source");
}

static bool self_test(const struct places *places, struct findings *findings)
{
    host_report_describe(findings);
    struct error error;
    CLEANUP(policy_free) struct policy policy = {0};
    AUTO_CLOSE int signals = -1;
    if (microvm_isolation.check_host(&error) < 0 || policy_load(&policy, &error) < 0 ||
        (signals = signals_watch(&error)) < 0)
        return findings_add(findings, "self-test", false, "%s", error.text);
    if (policy_has_rules(&policy))
        say("the policy's rules apply to the self-test: `mayfly approvals` lists any job that they "
            "hold");
    bool passed =
        self_test_run(places, policy_dedicated_to(&policy) ?: DEFAULT_TENANT, signals, findings);
    host_report_speed(places, findings);
    return passed;
}

static int print_json(const struct findings *findings)
{
    json_auto_t *array = json_array();
    for (size_t i = 0; i < findings->count; i++) {
        const struct finding *finding = &findings->items[i];
        TRY(json_array_append_new(
            array,
            json_pack("{s:s, s:b, s:o, s:o*}", "name", finding->name, "ok", finding->ok, "detail",
                      json_text(finding->detail, strlen(finding->detail)), "wall_ms",
                      finding->wall_ns ? json_real((double)finding->wall_ns / NS_PER_MS) : NULL)));
    }
    return json_dumpf(array, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(9)) < 0 ||
                   putchar('\n') < 0
               ? -EIO
               : 0;
}

static void print_table(const struct findings *findings)
{
    int width = 0;
    for (size_t i = 0; i < findings->count; i++)
        width = MAX(width, (int)strlen(findings->items[i].name));
    for (size_t i = 0; i < findings->count; i++) {
        const struct finding *finding = &findings->items[i];
        printf("%-3s %-*s  %s\n", finding->ok ? "ok" : "NO", width, finding->name,
               escaped(finding->detail).text);
    }
}

static int doctor(const struct invocation *invocation)
{
    struct doctor_options options = {0};
    struct error error;
    const struct option_group groups[] = {{settings, &options}, {0}};
    int status = options_read(invocation, groups, NULL, &error);
    if (status != 0)
        return status < 0 ? give_up(&error) : 0;
    const struct isolation *chosen;
    if (isolation_find(NULL, &chosen, &error) < 0)
        return give_up(&error);
    if ((chosen->needs_virtualization || options.self_test) && emulate_is_needed(invocation)) {
        emulate_enter(invocation, &(struct texts){0}, &error);
        return give_up(&error);
    }

    struct findings findings = {0};
    bool works = check_state(&invocation->places, &findings);
    works &= check_image(&invocation->places, &findings);
    works &= check_policy(chosen, &findings);
    for (const struct isolation *const *level = isolation_levels; *level; level++)
        if (!(*level)->base)
            works &= (*level)->diagnose(&invocation->places, &findings) ||
                     *level != isolation_base(chosen);
    check_emulation(&invocation->places, &findings);
    if (options.self_test)
        works &= self_test(&invocation->places, &findings);

    if (!options.json)
        print_table(&findings);
    else if (print_json(&findings) < 0)
        return EXIT_CODE_MAYFLY;
    return works ? 0 : 1;
}

const struct command doctor_command = {
    .name = "doctor",
    .summary = "Show what works here and how to mend the rest; exit with 1 if jobs cannot run",
    .usage = "[--self-test] [--json]",
    .example = "  mayfly doctor --self-test\n",
    .run = doctor,
};
