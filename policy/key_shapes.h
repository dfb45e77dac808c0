/* Recognises a key that no secret declares, such as one that was pasted where a name belongs. */
#pragma once

#include "base/span.h"

enum {
    KEY_LEN_MIN = 20 /* anything shorter is taken for a dummy */
};

/* Unlike words_with_underscores, a generated key has digits or both cases. */
bool looks_random(struct span text);

/* The longest of the catalogue's prefixes that `text` starts with; empty if there is none. */
struct span key_prefix(struct span text);

/* Puts '*' over each likely key: one with a prefix from the catalogue, a long run of random letters
 * and digits, or the value of a variable whose name says that it holds a key. */
void mask_likely_keys(char *text);
