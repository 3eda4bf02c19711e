#include "vmm/base/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "vmm/base/cleanup.h"

/* Leaves room to add two quantities, or one to a clock, without overflow. */
#define MAX_QUANTITY 0x1p60

struct unit {
    double factor;
    const char *spellings[5]; /* the first is the one printed */
};

static const struct unit size_units[] = {
    {0x1p40, {"T", "TB", "TiB", "Ti"}},
    {0x1p30, {"G", "GB", "GiB", "Gi"}},
    {0x1p20, {"M", "MB", "MiB", "Mi"}},
    {0x1p10, {"K", "KB", "KiB", "Ki"}},
    {1, {"B", "", "bytes"}},
    {0, {NULL}},
};

static const struct unit time_units[] = {
    {86400e9, {"d", "day", "days"}},
    {3600e9, {"h", "hr", "hour", "hours"}},
    {60e9, {"m", "min", "minute", "minutes"}},
    {1e9, {"s", "", "sec", "second", "seconds"}},
    {1e6, {"ms"}},
    {0, {NULL}},
};

static bool parse_quantity(const char *text, const struct unit *units, double *quantity)
{
    text += strspn(text, " ");
    /* strtod alone would also take signs, "nan" and hexadecimal. */
    if ((!isdigit((unsigned char)*text) && *text != '.') || strpbrk(text, "xX"))
        return false;
    char *suffix;
    double number = strtod(text, &suffix);
    if (suffix == text)
        return false;
    suffix += strspn(suffix, " ");
    for (const struct unit *unit = units; unit->factor; unit++) {
        for (size_t i = 0; i < ARRAY_LENGTH(unit->spellings) && unit->spellings[i]; i++) {
            if (strcasecmp(suffix, unit->spellings[i]) == 0) {
                *quantity = number * unit->factor;
                return true;
            }
        }
    }
    return false;
}

int parse_size(const char *text, uint64_t *bytes, struct error *error)
{
    double quantity;
    if (!parse_quantity(text, size_units, &quantity))
        return fail(error, EINVAL, "'%.64s' is not a size; write it like 256M or 1.5G", text);
    if (quantity > MAX_QUANTITY)
        return fail(error, ERANGE, "'%.64s' is too large; give a smaller size", text);
    *bytes = (uint64_t)quantity;
    return 0;
}

int parse_duration(const char *text, int64_t *ns, struct error *error)
{
    double quantity;
    if (!parse_quantity(text, time_units, &quantity))
        return fail(error, EINVAL, "'%.64s' is not a time; write it like 500ms, 2s or 1.5m", text);
    if (quantity > MAX_QUANTITY)
        return fail(error, ERANGE, "'%.64s' is too long; give a shorter time", text);
    *ns = (int64_t)quantity;
    return 0;
}

int parse_count(const char *text, uint64_t min, uint64_t max, uint64_t *count, struct error *error)
{
    char *end;
    errno = 0;
    uint64_t number = strtoull(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end || errno || number < min || number > max)
        return fail(error, EINVAL, "'%.64s' is not a whole number from %" PRIu64 " to %" PRIu64,
                    text, min, max);
    *count = number;
    return 0;
}

static struct unit_text format_quantity(double quantity, const struct unit *unit)
{
    while (unit[1].factor && quantity < unit->factor)
        unit++;
    struct unit_text out;
    snprintf(out.text, sizeof out.text, "%.4g%s", quantity / unit->factor, unit->spellings[0]);
    return out;
}

struct unit_text format_size(uint64_t bytes)
{
    return format_quantity((double)bytes, size_units);
}

struct unit_text format_duration(int64_t ns)
{
    return format_quantity((double)ns, time_units);
}
