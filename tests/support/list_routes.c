/* Prints the service's routes as they are compiled in: "METHOD PATTERN open|token", one a line. */
#include <stdio.h>

#include "mayfly/fronts/service/route.h"

int main(void)
{
    for (const struct route *const *table = route_tables; *table; table++)
        for (const struct route *route = *table; route->method; route++)
            printf("%s %s %s\n", route->method, route->pattern,
                   route->access == ACCESS_OPEN ? "open" : "token");
    return 0;
}
