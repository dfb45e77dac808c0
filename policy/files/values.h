/* Reads a document's nodes as values. Each reader leaves its result alone if the node is absent
 * or null, so that defaults are set beforehand. */
#pragma once

#include "base/texts.h"
#include "policy/files/document.h"

/* What is being read, and where its results go. */
struct reader {
    struct arena *arena;
    const char *folder; /* that relative paths start from */
    struct error *err;
};

static inline bool node_is_set(const struct node *node)
{
    return node && node->kind != NODE_NULL;
}

/* A list's first item. A single value stands for a list of one. */
const struct node *node_first(const struct node *node);
const struct node *node_following(const struct node *list, const struct node *item);

#define ITEMS_FOREACH(item, list) \
    for (const struct node *item = node_first(list); item; item = node_following(list, item))

/* Checks that `node` is a map with no other keys than `known`, which is a list of words separated
 * by spaces. */
MUST_USE struct result read_keys(struct reader *reader, const struct node *node, const char *known);

/* "; did you mean 'WORD'?" for the nearest of `words`, or "". */
const char *nearest_word(struct arena *arena, const char *text, const char *words);

MUST_USE struct result read_text(struct reader *reader, const struct node *node, const char **text);
/* The first $NAME or ${NAME}, which the writer probably expects to be expanded; else empty. */
struct span variable_reference_in(const char *text);
/* For a value in which that can only be a mistake. */
MUST_USE struct result refuse_variable_reference(struct reader *reader, const struct node *node);
/* Refuses a list or map that is too long for a list of texts. */
MUST_USE struct result check_item_count(struct reader *reader, const struct node *node);
/* Adds to `list`. */
MUST_USE struct result read_texts(struct reader *reader, const struct node *node,
                                  const char ***list);
/* As read_texts(), but refuses "a, b", which can only be a list that lacks its brackets. */
MUST_USE struct result read_words(struct reader *reader, const struct node *node,
                                  const char ***list);
/* `choices` are separated by spaces; gives the index of the one named. */
MUST_USE struct result read_choice(struct reader *reader, const struct node *node,
                                   const char *choices, unsigned *choice);
MUST_USE struct result read_flag(struct reader *reader, const struct node *node, bool *flag);
/* From 1 to `max`. */
MUST_USE struct result read_count(struct reader *reader, const struct node *node, uint32_t max,
                                  uint32_t *count);
/* In bytes; a bare number counts `bare_unit`s. K, KB, Ki and KiB are all 1024. */
MUST_USE struct result read_size(struct reader *reader, const struct node *node, uint64_t bare_unit,
                                 uint64_t *size);
/* Such as 90, 60s, 15m, 2h or 7d. */
MUST_USE struct result read_seconds(struct reader *reader, const struct node *node,
                                    uint32_t *seconds);
/* Such as 600/min. */
MUST_USE struct result read_rate(struct reader *reader, const struct node *node, uint32_t *count,
                                 uint32_t *period_s);

/* Makes `text` absolute, from the reader's folder or "~". */
MUST_USE struct result resolve_path(struct reader *reader, const char *text, const char **path);

/* What follows a prefix such as "env:", in any case and with any spaces after it; else NULL. */
const char *after_prefix(const char *text, const char *prefix);
/* A trimmed copy in lower case, with a NUL after it. */
struct span lowered(struct reader *reader, struct span text);

/* Letters, digits and '_', with no digit first. */
bool is_variable_name(const char *text);
/* The text is an HTTP token, as methods and header names are. */
bool is_token(const char *text);
