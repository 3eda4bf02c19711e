/* What this host's owner and its user allow. A front loads it once, and gate.h applies it. */
#pragma once

#include "mayfly/common/digest.h"
#include "mayfly/common/setting.h"
#include "mayfly/plan/plan.h"

#define SYSTEM_POLICY_PATH "/etc/mayfly/policy.json"
#define OTHER_TENANTS "*"
#define NO_QUOTA UINT64_MAX

/* For fronts that keep many jobs or sandboxes. 0 means none at all, and NO_QUOTA any amount. */
struct quotas {
    uint64_t running; /* never 0 */
    uint64_t execs;   /* the same */
    uint64_t queued;
    uint64_t sandboxes;
    uint64_t storage_bytes;
};

#define NO_QUOTAS ((struct quotas){NO_QUOTA, NO_QUOTA, NO_QUOTA, NO_QUOTA, NO_QUOTA})

/* One entry of "tenants". */
struct ceilings {
    char *tenant;
    const struct isolation *min_isolation; /* or NULL */
    struct limits max;                     /* 0 where there is no ceiling */
    struct network_caps max_traffic;       /* the same */
    uint64_t max_cases;                    /* the same */
    int64_t max_lifetime_ns;               /* the same */
    struct texts allow;
    bool has_allow;      /* an empty list forbids the network, and a missing one does not */
    struct texts mounts; /* as set_mount_grant spells them */
    bool has_mounts;     /* as `has_allow` */
    struct quotas quotas;
};

/* What one file says. All zeros is a file that does not exist, which allows everything. */
struct policy_file {
    char *path;
    char *dedicated_to;
    int64_t approval_timeout_ns;
    struct rule *rules;
    size_t rule_count;
    struct ceilings *tenants;
    size_t tenant_count;
};

enum policy_layer {
    POLICY_SYSTEM,
    POLICY_USER,
    POLICY_LAYERS,
};

/* Starts as all zeros. The files are never merged: a job must pass each, so neither can loosen the
 * other. Once loaded it is only read, by any number of threads. */
struct policy {
    char *chosen_path; /* by --policy, in place of the user's file */
    bool emulating;    /* set by a front whose microVMs would run in the rig */
    struct policy_file files[POLICY_LAYERS];
    struct digest digest; /* of the system's file followed by the user's; empty with neither */
};

/* The options of a `struct policy`. */
extern const struct setting policy_settings[];

/* Fails, with the file, line and cause, for any mistake. Nothing may run then. */
int policy_load(struct policy *policy, struct error *error);

/* The tenant that the host is bound to, or NULL. */
const char *policy_dedicated_to(const struct policy *policy);

/* A tenant's entry in one file, else that of "*", else NULL. A NULL tenant is the default one. */
const struct ceilings *policy_file_ceilings(const struct policy_file *file, const char *tenant);

/* The lower of what the two files say, or NO_QUOTA. */
struct quotas policy_quotas(const struct policy *policy, const char *tenant);

/* The same for a 64-bit field of struct ceilings, such as `max.memory_bytes`. */
#define policy_ceiling(policy, tenant, field) \
    policy_ceiling_at(policy, tenant, offsetof(struct ceilings, field))
uint64_t policy_ceiling_at(const struct policy *policy, const char *tenant, size_t offset);

/* Adds to `allow` all that the tenant's jobs may ask to reach through a front with these defaults.
 */
int policy_reachable(const struct policy *policy, const char *tenant, const struct texts *defaults,
                     struct texts *allow, struct error *error);

int64_t policy_approval_timeout_ns(const struct policy *policy);

bool policy_has_rules(const struct policy *policy);

void policy_free(struct policy *policy);
