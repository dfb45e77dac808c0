/* Matches request paths against patterns, under each way in which an origin may read them. */
#pragma once

#include "policy/glob.h"
#include "policy/reason.h"

/* A whole segment of a path's pattern, before its first `*`, that matches any one segment. */
#define ANY_SEGMENT "{}"
/* As pattern_matches(), with ANY_SEGMENT. */
bool path_pattern_matches(struct span pattern, struct span path);
/* No ANY_SEGMENT stands where it would be taken for text. */
bool path_pattern_is_valid(struct span pattern);

/* A request's target without its query. */
struct span path_of(struct span target);

/* Why no path rule can be trusted with this path, or REASON_NONE. */
enum reason_code path_fault(struct span path);

/* Every origin reads the path in the same way. */
bool path_is_plain(struct span path);

/* For rules that allow: every reading matches one of the patterns. */
bool path_always_matches(const char *const *patterns, struct span path);
/* For rules that deny: some reading matches, even if only without case or a final slash. */
bool path_may_match(const char *const *patterns, struct span path);
