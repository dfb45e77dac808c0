/* Matches and compares host patterns, label by label from the right. */
#include "policy/host_pattern.h"

#include "policy/glob.h"

static struct span take_last_label(struct span *rest)
{
    const char *dot = memrchr(rest->data, '.', rest->len);
    size_t start = dot ? (size_t)(dot - rest->data) + 1 : 0;
    struct span label = span_after(*rest, start);

    rest->len = start ? start - 1 : 0;
    return label;
}

/* All that is left of a pattern is its leading wildcard. */
static bool is_any_depth(struct span rest)
{
    return span_is(rest, "*");
}

bool host_pattern_covers(const char *outer, const char *inner)
{
    struct span outer_rest = span_of(outer);
    struct span inner_rest = span_of(inner);

    while (outer_rest.len && inner_rest.len) {
        if (is_any_depth(outer_rest) || is_any_depth(inner_rest))
            return is_any_depth(outer_rest);
        /* An inner `*` is matched as a character, which only an outer `*` can do. */
        if (!pattern_matches(take_last_label(&outer_rest), take_last_label(&inner_rest)))
            return false;
    }
    return outer_rest.len == inner_rest.len;
}

bool host_patterns_overlap(const char *a, const char *b)
{
    struct span a_rest = span_of(a);
    struct span b_rest = span_of(b);

    while (a_rest.len && b_rest.len) {
        if (is_any_depth(a_rest) || is_any_depth(b_rest))
            return true;
        if (!patterns_overlap(take_last_label(&a_rest), take_last_label(&b_rest)))
            return false;
    }
    return a_rest.len == b_rest.len;
}

const char *host_pattern_domain(const char *pattern)
{
    const char *star = strrchr(pattern, '*');
    const char *dot = star ? strchrnul(star, '.') : NULL;

    return dot ? dot + (*dot == '.') : pattern;
}
