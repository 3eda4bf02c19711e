/* Readers for the values of a JSON job that are more than one text. Their messages need not name
 * the key. */
#pragma once

#include <jansson.h>

#include "mayfly/job/job.h"

typedef int json_reader(void *field, json_t *value, struct error *error);

json_reader read_bytes;        /* struct bytes, from a string that may hold NUL */
json_reader read_base64;       /* the same, from base64 */
json_reader read_words;        /* struct texts, replaced */
json_reader read_command;      /* the same; a string is a line for the shell */
json_reader read_destinations; /* the same, each as for --allow */
json_reader read_paths;        /* the same, each made absolute */
json_reader read_env;          /* struct texts, added to */
json_reader read_files;        /* struct file_list, added to */
json_reader read_files_base64; /* the same */
json_reader read_secrets;      /* struct secrets, added to */
json_reader read_comparison;   /* struct comparison */

/* Gives a string, number or boolean to a setter as text. */
int read_scalar(setter *set, void *field, const json_t *value, struct error *error);

/* Keys match in any letter case, with or without their '_': cpu_time, CPU-Time, cpuTime. */
bool key_is(const char *typed, const char *known);
