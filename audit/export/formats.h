/* Converts records to OCSF and to CSV. */
#pragma once

#include "audit/reading/entry.h"
#include "base/buffer.h"

/* An event of OCSF 1.8.0. NULL without memory. */
json_t *ocsf_event(const struct entry *entry);

/* The values of OCSF's `severity_id`. */
enum ocsf_severity {
    OCSF_INFORMATIONAL = 1,
    OCSF_LOW = 2,
    OCSF_MEDIUM = 3,
    OCSF_HIGH = 4,
};
enum ocsf_severity entry_severity(const struct entry *entry);

/* Each adds one line of RFC 4180. No cell is a formula to a spreadsheet. */
void csv_add_heading(struct buffer *out);
void csv_add_row(struct buffer *out, const struct entry *entry);
