/* Finds the code of a reason in a record from version 0.1.0, which has only the sentence. This is
 * the only code that searches a reason's sentence. For entry.c alone. */
#pragma once

#include "audit/reading/entry.h"

/* REASON_NONE if the record has no `reason`, or one that no version wrote. */
enum reason_code old_reason_code(const struct entry *entry);
/* For REASON_NO_RULE_FOR_REF: the ref that the sentence names. */
const char *old_reason_git_ref(const struct entry *entry);
