/* Prints the service's routes as they are compiled in: "METHOD PATTERN open|token", one a line. */
#include <stdio.h>
#include <string.h>

#include "mayfly/fronts/service/route.h"

/* What OpenAPI lists for a route that takes any method. */
static const char *const usual_methods[] = {"GET", "POST", "PUT", "PATCH", "DELETE", NULL};

static void print_route(const struct route *route)
{
    const char *const own[] = {route->method, NULL};
    for (const char *const *method = strcmp(route->method, ANY_METHOD) ? own : usual_methods;
         *method; method++)
        printf("%s %s %s\n", *method, route->pattern,
               route->access == ACCESS_OPEN ? "open" : "token");
}

int main(void)
{
    for (const struct route *const *table = route_tables; *table; table++)
        for (const struct route *route = *table; route->method; route++)
            print_route(route);
    return 0;
}
