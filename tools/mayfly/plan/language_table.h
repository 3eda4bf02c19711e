/* The languages that need no languages.json. */
#pragma once

#include "mayfly/plan/language.h"

extern const struct language built_in_languages[];
extern const size_t built_in_language_count;
