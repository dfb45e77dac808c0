/* Masks secrets in records and messages. base/ knows no secrets, so the code that holds them
 * registers a function that finds them. */
#pragma once

#include "base/buffer.h"

/* Returns `text` itself, or a masked copy of the same length in `scratch`. Without memory it marks
 * `scratch`, and returns nothing. */
typedef struct span redactor(const void *context, struct span text, struct buffer *scratch);

/* For this thread, until it is called with NULL. */
void redaction_set(redactor *function, const void *context);

struct span redact(struct span text, struct buffer *scratch);
void redact_in_place(char *text);

/* error.c's: each later error and notice of this thread passes through `filter`. */
void error_filter_texts(void (*filter)(char *text));
