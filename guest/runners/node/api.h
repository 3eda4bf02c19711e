/* The part of Node-API that the runner uses. Its layout is the same in every release of Node. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct napi_env *napi_env;
typedef struct napi_value *napi_value;
typedef struct napi_callback_info *napi_callback_info;
typedef napi_value napi_callback(napi_env env, napi_callback_info call);

#define NAPI_AUTO_LENGTH SIZE_MAX

/* Each gives 0 on success. */
int napi_create_function(napi_env env, const char *name, size_t length, napi_callback *function,
                         void *data, napi_value *result);
int napi_create_string_utf8(napi_env env, const char *text, size_t length, napi_value *result);
