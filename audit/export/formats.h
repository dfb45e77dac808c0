#pragma once

#include "audit/reading/entry.h"
#include "base/buffer.h"

/* An event of OCSF 1.8.0. NULL without memory. */
json_t *ocsf_event(const struct entry *entry);
/* OCSF's: from 1, informational, to 4, high. */
int entry_severity(const struct entry *entry);

/* Each adds one line of RFC 4180. No cell is a formula to a spreadsheet. */
void csv_add_heading(struct buffer *out);
void csv_add_row(struct buffer *out, const struct entry *entry);
