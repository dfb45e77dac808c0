/* Reads texts, lists, numbers, sizes and times from a document's nodes. */
#include "policy/files/values.h"

#include <ctype.h>

#include "base/folders.h"
#include "policy/files/key_advice.h"

enum {
    WORD_LEN_MAX = 63,
    ITEMS_MAX = 16384,
    SECONDS_MAX = 3660 * 24 * 3600
};

struct value_unit {
    const char *names;
    uint64_t factor;
};

static const struct value_unit time_units[] = {
    {.names = "s sec second seconds", .factor = 1},
    {.names = "m min minute minutes", .factor = 60},
    {.names = "h hour hours", .factor = 3600},
    {.names = "d day days", .factor = 24 * 3600},
    {.names = NULL},
};

static const struct value_unit size_units[] = {
    {.names = "b", .factor = 1},
    {.names = "k kb ki kib", .factor = 1 << 10},
    {.names = "m mb mi mib", .factor = 1 << 20},
    {.names = "g gb gi gib", .factor = 1 << 30},
    {.names = "t tb ti tib", .factor = 1ULL << 40},
    {.names = NULL},
};

const struct node *node_first(const struct node *node)
{
    return !node_is_set(node) ? NULL : node->kind == NODE_LIST ? node->children : node;
}

const struct node *node_following(const struct node *list, const struct node *item)
{
    return list->kind == NODE_LIST ? item->next : NULL;
}

static const char *label(const struct node *node)
{
    return node->key ? node->key->text : "this";
}

/* The word's place among `words`, or -1. */
static int word_index(const char *words, struct span word)
{
    struct span rest = span_of(words);

    for (int index = 0; rest.len; index++)
        if (span_equal(span_split(&rest, ' '), word))
            return index;
    return -1;
}

static size_t edit_distance(struct span a, struct span b)
{
    size_t row[WORD_LEN_MAX + 1];

    b = span_first(b, WORD_LEN_MAX);
    for (size_t j = 0; j <= WORD_LEN_MAX; j++)
        row[j] = j;
    for (size_t i = 0; i < a.len; i++) {
        size_t diagonal = row[0]++;

        for (size_t j = 1; j <= b.len; j++) {
            size_t replaced = diagonal + (ascii_lower(a.data[i]) != ascii_lower(b.data[j - 1]));
            size_t shifted = (row[j] < row[j - 1] ? row[j] : row[j - 1]) + 1;

            diagonal = row[j];
            row[j] = replaced < shifted ? replaced : shifted;
        }
    }
    return row[b.len];
}

const char *nearest_word(struct arena *arena, const char *text, const char *words)
{
    struct span best = SPAN("");
    size_t best_distance = 3;

    for (struct span rest = span_of(words); rest.len;) {
        struct span word = span_split(&rest, ' ');
        size_t distance = edit_distance(span_first(span_of(text), WORD_LEN_MAX), word);

        if (distance < best_distance && distance < word.len) {
            best = word;
            best_distance = distance;
        }
    }
    return best.len ? arena_printf(arena, "; did you mean '%.*s'?", SPAN_FORMAT(best)) : "";
}

struct result read_keys(struct reader *reader, const struct node *node, const char *known)
{
    if (!node_is_set(node))
        return RESULT_OK;
    if (node->kind != NODE_MAP)
        return node_error(node, reader->err,
                          "'%s' must be a map of 'key: value', with keys from: %s", label(node),
                          known);
    NODES_FOREACH (entry, node) {
        const char *key = entry->key->text;
        bool is_top = !node->key && word_index(known, SPAN("x-")) >= 0;

        if (word_index(known, span_of(key)) >= 0 || (is_top && strncmp(key, "x-", 2) == 0))
            continue;

        if (strstr(key, NO_BREAK_SPACE))
            return node_error(entry->key, reader->err, "this line has " NO_BREAK_HINT);

        const char *advice = key_advice(reader->arena, key, known);
        const char *hint = advice ? arena_printf(reader->arena, "; %s", advice)
                                  : nearest_word(reader->arena, key, known);

        return node_error(entry->key, reader->err, "unknown key '%s'%s%s", key,
                          *hint ? hint : "; the keys here are: ", *hint ? "" : known);
    }
    return RESULT_OK;
}

struct result read_text(struct reader *reader, const struct node *node, const char **text)
{
    if (!node_is_set(node))
        return RESULT_OK;
    if (node->kind != NODE_TEXT)
        return node_error(node, reader->err,
                          "'%s' must be a single value; put quotes around one "
                          "that has ': ' or starts with a bracket",
                          label(node));
    *text = arena_printf(reader->arena, "%s", node->text);
    return RESULT_OK;
}

struct span variable_reference_in(const char *text)
{
    for (const char *at = text; at && (at = strchr(at, '$')); at++) {
        size_t name_len = strspn(at + 1, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_");

        if (at[1] == '{' && strchr(at, '}'))
            return span_bytes(at, strcspn(at, "}") + 1);
        /* A password or a hash may have a '$' before anything. */
        if (name_len > 1 && !islower((uint8_t)at[1 + name_len]))
            return span_bytes(at, 1 + name_len);
    }
    return SPAN("");
}

struct result refuse_variable_reference(struct reader *reader, const struct node *node)
{
    struct span reference =
        variable_reference_in(node && node->kind == NODE_TEXT ? node->text : NULL);

    if (!reference.len)
        return RESULT_OK;
    return node_error(node, reader->err,
                      "keyweir expands no variables; write out the value of %.*s",
                      SPAN_FORMAT(reference));
}

struct result check_item_count(struct reader *reader, const struct node *node)
{
    size_t count = 0;

    for (const struct node *item = node ? node->children : NULL; item; item = item->next)
        if (++count > ITEMS_MAX)
            return node_error(node, reader->err, "'%s' has more than %d items; use fewer",
                              label(node), ITEMS_MAX);
    return RESULT_OK;
}

struct result read_texts(struct reader *reader, const struct node *node, const char ***list)
{
    TRY(check_item_count(reader, node));
    ITEMS_FOREACH (item, node) {
        const char *text = NULL;

        TRY(read_text(reader, item, &text));
        if (!text)
            return node_error(item, reader->err, "an item of '%s' is empty; remove it",
                              label(node));
        texts_add(reader->arena, list, text);
    }
    return RESULT_OK;
}

struct result read_words(struct reader *reader, const struct node *node, const char ***list)
{
    TRY(read_texts(reader, node, list));
    TEXTS_FOREACH (word, *list)
        if (strstr(word, ", "))
            return node_error(node, reader->err,
                              "'%s' takes several values as a list, in brackets: [a, b]",
                              label(node));
    return RESULT_OK;
}

const char *after_prefix(const char *text, const char *prefix)
{
    size_t len = strlen(prefix);

    return strncasecmp(text, prefix, len) == 0 ? text + len + strspn(text + len, " ") : NULL;
}

struct span lowered(struct reader *reader, struct span text)
{
    char *copy = arena_string(reader->arena, span_trim(text));

    for (char *c = copy; c && *c; c++)
        *c = ascii_lower(*c);
    return span_of(copy);
}

struct result read_choice(struct reader *reader, const struct node *node, const char *choices,
                          unsigned *choice)
{
    const char *text = NULL;

    TRY(read_text(reader, node, &text));
    if (!text)
        return RESULT_OK;

    int index = word_index(choices, lowered(reader, span_of(text)));

    if (index < 0)
        return node_error(node, reader->err, "'%s' cannot be '%s'; use one of: %s", label(node),
                          text, choices);
    *choice = (unsigned)index;
    return RESULT_OK;
}

struct result read_flag(struct reader *reader, const struct node *node, bool *flag)
{
    unsigned choice = *flag;

    TRY(read_choice(reader, node, "false true no yes off on", &choice));
    *flag = choice % 2;
    return RESULT_OK;
}

struct result read_count(struct reader *reader, const struct node *node, uint32_t max,
                         uint32_t *count)
{
    const char *text = NULL;
    uint64_t number;

    TRY(read_text(reader, node, &text));
    if (!text)
        return RESULT_OK;

    /* Programs that write YAML or JSON may give 4 as 4.0. */
    struct span fraction = span_of(text);
    struct span whole = span_split(&fraction, '.');

    if (!span_to_number(whole, max, &number) || number == 0 ||
        (fraction.len && !span_to_number(fraction, 0, &(uint64_t){0})))
        return node_error(node, reader->err, "'%s' must be a whole number from 1 to %u",
                          label(node), max);
    *count = (uint32_t)number;
    return RESULT_OK;
}

/* A number and a unit; 0 if it is neither, or more than `max`. */
static uint64_t quantity(struct reader *reader, const char *text, const struct value_unit *units,
                         uint64_t bare_unit, uint64_t max)
{
    size_t digits = strspn(text, "0123456789.");
    struct span unit = lowered(reader, span_of(text + digits));
    double factor = unit.len ? 0 : (double)bare_unit;
    char *end = NULL;
    double number = digits ? strtod(text, &end) : 0;

    for (; units->names; units++)
        if (word_index(units->names, unit) >= 0)
            factor = (double)units->factor;
    return end == text + digits && number * factor <= (double)max ? (uint64_t)(number * factor) : 0;
}

struct result read_size(struct reader *reader, const struct node *node, uint64_t bare_unit,
                        uint64_t *size)
{
    const char *text = NULL;

    TRY(read_text(reader, node, &text));
    if (text && !(*size = quantity(reader, text, size_units, bare_unit, 1ULL << 50)))
        return node_error(node, reader->err, "'%s' must be a size above zero, such as 512M or 2G",
                          label(node));
    return RESULT_OK;
}

struct result read_seconds(struct reader *reader, const struct node *node, uint32_t *seconds)
{
    const char *text = NULL;

    TRY(read_text(reader, node, &text));
    if (text && !(*seconds = (uint32_t)quantity(reader, text, time_units, 1, SECONDS_MAX)))
        return node_error(node, reader->err,
                          "'%s' must be a time from a second to ten years, such as 60s, 15m or 2h",
                          label(node));
    return RESULT_OK;
}

struct result read_rate(struct reader *reader, const struct node *node, uint32_t *count,
                        uint32_t *period_s)
{
    const char *text = NULL;
    uint64_t number;

    TRY(read_text(reader, node, &text));
    if (!text)
        return RESULT_OK;

    struct span period = span_of(text);
    struct span amount = span_trim(span_split(&period, '/'));

    period = span_trim(period);
    *period_s = (uint32_t)quantity(
        reader,
        arena_printf(reader->arena, "%s%.*s",
                     period.len && isalpha((uint8_t)*period.data) ? "1" : "", SPAN_FORMAT(period)),
        time_units, 0, SECONDS_MAX);
    if (!span_to_number(amount, UINT32_MAX, &number) || number == 0 || *period_s == 0)
        return node_error(node, reader->err, "'%s' must be a rate, such as 10/s, 600/min or 5000/h",
                          label(node));
    *count = (uint32_t)number;
    return RESULT_OK;
}

struct result resolve_path(struct reader *reader, const char *text, const char **path)
{
    struct path home;

    if (text[0] == '~' && (text[1] == '/' || text[1] == '\0')) {
        TRY(folder_home(&home, reader->err));
        *path = arena_printf(reader->arena, "%s%s", home.text, text + 1);
    } else if (text[0] == '/') {
        *path = arena_printf(reader->arena, "%s", text);
    } else {
        *path = arena_printf(reader->arena, "%s/%s", reader->folder,
                             text + (strncmp(text, "./", 2) == 0 ? 2 : 0));
    }
    return RESULT_OK;
}

static bool has_only(const char *text, const char *besides_alphanumerics)
{
    for (const char *c = text; *c; c++)
        if (!isalnum((uint8_t)*c) && !strchr(besides_alphanumerics, *c))
            return false;
    return *text;
}

bool is_variable_name(const char *text)
{
    return has_only(text, "_") && !isdigit((uint8_t)text[0]);
}

bool is_token(const char *text)
{
    return has_only(text, "!#$%&'+-.^_`|~");
}
