/* Adds allow rules to a Sandboxfile's text, and leaves its comments and layout as they are. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

struct edited_text {
    struct buffer text;
    bool has_copied_list; /* the sandbox took `allow` from an anchor, and now has its own copy */
};

void edited_text_free(struct edited_text *edited);

/* `rules` are as --allow takes them. One that the sandbox lists already is left out. The result is
 * read again, and must differ in nothing but these rules. An error is a clause that says why not.
 */
MUST_USE struct result sandboxfile_add_rules(struct span content, const char *sandbox,
                                             const char *const *rules, struct edited_text *edited,
                                             struct error *err);

/* Adds a rule from the command line as an item of a YAML list. */
void rule_print_as_item(struct buffer *out, const char *text);
