/* The table of all filters, whose rows are in filters.def. */
#pragma once

#include "tls-mitm/http/filter.h"

#define FILTER(name) extern const struct filter filter_##name;
#include "tls-mitm/filters/filters.def"
#undef FILTER

/* For the `filters` of a `struct proxy`. */
extern const struct filter_table all_filters;
