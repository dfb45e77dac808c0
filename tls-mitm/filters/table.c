#include "tls-mitm/filters/table.h"

static const struct filter *const rows[] = {
#define FILTER(name) &filter_##name,
#include "tls-mitm/filters/filters.def"
#undef FILTER
};

_Static_assert(COUNT_OF(rows) <= FILTERS_MAX, "raise FILTERS_MAX in tls-mitm/http/stream.h");

const struct filter_table all_filters = {.rows = rows, .count = COUNT_OF(rows)};
