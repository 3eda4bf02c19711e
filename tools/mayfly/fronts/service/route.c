#include "mayfly/fronts/service/route.h"

#include <stdio.h>
#include <string.h>

#include "mayfly/fronts/service/e2b/e2b.h"
#include "vmm/base/cleanup.h"

const struct route *const route_tables[] = {
    job_routes,      approval_routes, usage_routes,  sandbox_routes,   process_routes,
    file_routes,     port_routes,     fusion_routes, operation_routes, audit_routes,
    overview_routes, stop_routes,     NULL,
};

static const struct route *const console_tables[] = {console_routes, NULL};

struct path_segment {
    const char *start;
    size_t length;
};

static bool matches(const char *pattern, const char *path, struct path_segment *parameters)
{
    while (*pattern) {
        if (strcmp(pattern, "/{rest}") == 0)
            return !*path || *path == '/';
        if (*pattern != '{') {
            if (*pattern++ != *path++)
                return false;
            continue;
        }
        size_t length = strcmp(pattern, "{path}") == 0 ? strlen(path) : strcspn(path, "/");
        if (length == 0)
            return false;
        *parameters++ = (struct path_segment){path, length};
        path += length;
        pattern = strchr(pattern, '}') + 1;
    }
    return !*path;
}

static int take_route(struct request *request, const struct route *route,
                      const struct path_segment *found)
{
    request->route = route;
    for (size_t i = 0; i < MAX_ROUTE_PARAMETERS && found[i].start; i++)
        if (!(request->parameters[i] = strndup(found[i].start, found[i].length)))
            return -ENOMEM;
    return 0;
}

/* Returns 1 if it has taken one. */
static int search_tables(struct request *request, const struct route *const *tables,
                         const char *method, const char *path, char *allowed, size_t capacity)
{
    for (const struct route *const *table = tables; *table; table++) {
        for (const struct route *route = *table; route->method; route++) {
            struct path_segment found[MAX_ROUTE_PARAMETERS] = {0};
            if (!matches(route->pattern, path, found))
                continue;
            if (strcmp(route->method, method) == 0 || strcmp(route->method, ANY_METHOD) == 0)
                return take_route(request, route, found) ?: 1;
            size_t used = strlen(allowed);
            snprintf(allowed + used, capacity - used, "%s%s", used ? ", " : "", route->method);
        }
    }
    return 0;
}

int route_find(struct request *request, const char *method, const char *path, char *allowed,
               size_t capacity)
{
    allowed[0] = '\0';
    if (e2b_is_for_port(request))
        return take_route(request, &e2b_port_route, &(struct path_segment){0});
    int found = search_tables(request, route_tables, method, path, allowed, capacity)
                    ?: search_tables(request, e2b_route_tables, method, path, allowed, capacity) ?: search_tables(request, console_tables, method, path, allowed, capacity);
    if (found != 0)
        return MIN(found, 0);
    if (allowed[0])
        return refuse(request, PROBLEM_METHOD_NOT_ALLOWED, "this path takes %s", allowed);
    return refuse(request, PROBLEM_NOT_FOUND, "there is no such path: /openapi.json lists them");
}
