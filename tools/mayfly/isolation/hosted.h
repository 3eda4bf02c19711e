/* What the levels without a VM share. Each sandbox is a warden process: see warden/config.h. */
#pragma once

#include "mayfly/isolation/isolation.h"
#include "mayfly/warden/config.h"

struct hosted_level {
    const char *name;
    enum engine engine;
    const char *program;
    const char *package; /* Debian's, which has the program */
};

int hosted_start(const struct hosted_level *level, struct sandbox *sandbox,
                 const struct sandbox_spec *spec, struct result *result);

/* These fit struct isolation. */
int hosted_connect(struct sandbox *sandbox, struct result *result);
int64_t hosted_cpu_ns(const struct sandbox *sandbox);
int hosted_explain_end(struct sandbox *sandbox, struct result *result);
bool hosted_unsupported_call(struct sandbox *sandbox, char *name, size_t capacity);
bool hosted_forget_cache(struct sandbox *sandbox);
void hosted_destroy(struct sandbox *sandbox, bool exiting);
unsigned hosted_collect_garbage(const struct places *places);
