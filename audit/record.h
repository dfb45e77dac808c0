/* Writes a record's fields as JSON. Each adds `,"key":value`. For audit/ alone. */
#pragma once

#include "ipc/event.h"

/* Real values are masked. Nothing is added for NULL. Bytes that are not UTF-8 come out as \xNN. */
void record_text(struct buffer *out, const char *key, const char *text);
/* `reason` and `reason_code`. Nothing is added for REASON_NONE. */
void record_reason(struct buffer *out, struct reason reason);
void record_number(struct buffer *out, const char *key, uint64_t number);
void record_texts(struct buffer *out, const char *key, const char *const *texts, size_t count);
/* Of K=V strings. */
void record_map(struct buffer *out, const char *key, const char *const *pairs);

/* All that follows `event`. */
void record_event_fields(struct buffer *out, const struct audit_event *event);
