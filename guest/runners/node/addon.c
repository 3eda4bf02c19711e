/* The warm Node runner's addon: what preload.cjs cannot do in JavaScript. Loading it tells the
 * agent that Node has started. Its one export waits for the job. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "guest/runners/node/api.h"
#include "guest/runners/request.h"

/* Node has no call for a new seed, so these are V8's and OpenSSL's own. */
static struct {
    void *(*current_isolate)(void);
    void (*collect_garbage)(void *isolate);
    void *(*generator_of)(void *isolate);
    void (*set_seed)(void *generator, int64_t seed);
    int (*reseed_openssl)(void);
} engine;

static struct runner_request request;

#define FIND(member, symbol) (engine.member = (typeof(engine.member))dlsym(RTLD_DEFAULT, symbol))

static bool find_engine(void)
{
    return FIND(current_isolate, "_ZN2v87Isolate10GetCurrentEv") &&
           FIND(collect_garbage, "_ZN2v87Isolate21LowMemoryNotificationEv") &&
           FIND(generator_of, "_ZN2v88internal7Isolate23random_number_generatorEv") &&
           FIND(set_seed, "_ZN2v84base21RandomNumberGenerator7SetSeedEl") &&
           FIND(reseed_openssl, "RAND_poll");
}

/* Each context seeds its Math.random from the isolate's generator, at its first call. */
static bool reseed(void)
{
    int64_t seed;
    if (getrandom(&seed, sizeof seed, 0) != sizeof seed)
        return false;
    engine.set_seed(engine.generator_of(engine.current_isolate()), seed);
    return engine.reseed_openssl() == 1;
}

/* Gives the job's arguments as one string, in which each ends in NUL. */
static napi_value await_job(napi_env env, napi_callback_info call)
{
    (void)call;
    /* A collection writes to many pages, and a clone pays for each. */
    engine.collect_garbage(engine.current_isolate());
    if (!request_await(&request))
        _exit(EXIT_FAILURE);
    char **variables = request_variables(&request);
    const char *script = request.texts + strlen(request.texts) + 1;
    napi_value arguments;
    if (!variables || strcmp(script, "inspect") == 0 || !request_show_in_proc(&request) ||
        !reseed() ||
        napi_create_string_utf8(env, request.texts, request.handover.argument_bytes, &arguments))
        request_start_afresh(&request);
    environ = variables;
    return arguments;
}

__attribute__((visibility("default"))) napi_value napi_register_module_v1(napi_env env,
                                                                          napi_value exports);

napi_value napi_register_module_v1(napi_env env, napi_value exports)
{
    if (!find_engine() || !request_begin(&request) || !request_announce_start(&request) ||
        napi_create_function(env, "awaitJob", NAPI_AUTO_LENGTH, await_job, NULL, &exports))
        _exit(EXIT_FAILURE);
    return exports;
}
