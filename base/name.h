/* Host names, in the one form in which they are compared. */
#pragma once

#include "base/result.h"
#include "base/span.h"

enum {
    NAME_MAX_LEN = 253,
    NAME_SIZE = NAME_MAX_LEN + 1,
    LABEL_MAX_LEN = 63
};

/* Gives lower-case A-labels with no final dot, for DNS, SNI, Host, rules and `explain` alike.
 * Fails, leaving `name` empty, on a byte other than letters, digits, '-' and '_', an empty or
 * overlong label, or a last label that is a number, which resolvers would read as an address. */
MUST_USE struct result name_canonical(struct span text, char name[NAME_SIZE]);

/* `name` lies below `domain`, at any depth. Both are canonical. */
bool name_is_below(const char *name, const char *domain);
