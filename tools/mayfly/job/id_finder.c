#include "mayfly/job/id_finder.h"

#include <ctype.h>
#include <string.h>

static void end_member(struct id_finder *finder)
{
    static const char start[] = "{\"id\":";
    finder->has_found = finder->size >= sizeof start && finder->size < sizeof finder->text &&
                        strncasecmp(finder->text, start, strlen(start)) == 0;
    if (finder->has_found)
        finder->text[finder->size++] = '}';
    else
        finder->size = 1;
}

void id_finder_feed(struct id_finder *finder, const char *data, size_t size)
{
    for (const char *byte = data; byte < data + size && !finder->has_found; byte++) {
        bool is_bare = !finder->is_quoted;
        finder->is_quoted ^= *byte == '"' && !finder->is_escaped;
        finder->is_escaped = *byte == '\\' && !finder->is_escaped;
        if (is_bare && finder->depth == 1 && (*byte == ',' || *byte == '}'))
            end_member(finder);
        else if (finder->size < sizeof finder->text && !(is_bare && isspace((unsigned char)*byte)))
            finder->text[finder->size++] = *byte;
        if (is_bare)
            finder->depth += (*byte == '{' || *byte == '[') - (*byte == '}' || *byte == ']');
    }
}
