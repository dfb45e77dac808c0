#include "policy/key_shapes.h"

#include <ctype.h>
#include <errno.h>
#include <unistd.h>

#include "policy/files/parts.h"

#define LOWER_AND_DIGITS "abcdefghijklmnopqrstuvwxyz0123456789"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define ALPHANUMERIC UPPER LOWER_AND_DIGITS

enum {
    BARE_KEY_LEN_MIN = 30,
    PREFIXES_SIZE = 2048,
};

bool looks_random(struct span text)
{
    bool has_lower = false;
    bool has_other = false;

    for (size_t i = 0; i < text.len; i++) {
        has_lower |= islower((uint8_t)text.data[i]) != 0;
        has_other |= isupper((uint8_t)text.data[i]) || isdigit((uint8_t)text.data[i]);
    }
    return text.len >= KEY_LEN_MIN && has_lower && has_other;
}

/* With a space after each. They are read on first use, since most commands never need them. */
static struct span known_prefixes(void)
{
    static _Thread_local char prefixes[PREFIXES_SIZE];
    static _Thread_local bool is_read;
    CLEANUP(arena_free) struct arena arena = {0};
    CLEANUP(buffer_free) struct buffer all = {0};
    const struct node *catalogue;
    struct error ignored;

    if (is_read)
        return span_of(prefixes);
    is_read = true; /* already, because an error in reading them comes back here */
    if (result_failed(catalogue_load(&arena, &catalogue, &ignored)))
        return SPAN("");
    NODES_FOREACH (entry, catalogue) {
        const struct node *list = node_get(entry, "prefixes");

        for (const struct node *item = node_first(list); item; item = node_following(list, item))
            buffer_printf(&all, "%s ", item->text);
    }
    span_to_string(buffer_span(&all), prefixes, sizeof prefixes);
    return span_of(prefixes);
}

struct span key_prefix(struct span text)
{
    struct span longest = SPAN("");

    for (struct span rest = known_prefixes(); rest.len;) {
        struct span prefix = span_split(&rest, ' ');

        if (prefix.len > longest.len && span_starts_with(text, prefix))
            longest = prefix;
    }
    return longest;
}

/* A host such as sk-prod-1.eu-west-1.example.com has neither capitals nor a long unbroken run. */
static bool is_rest_of_key(struct span rest)
{
    return looks_random(rest) && (strcspn(rest.data, UPPER) < rest.len ||
                                  strspn(rest.data, LOWER_AND_DIGITS) >= KEY_LEN_MIN);
}

static int class_of(char c)
{
    return isdigit((uint8_t)c) ? 1 : islower((uint8_t)c) ? 2 : 4;
}

/* A digest has one case, and a NameInCamelCase2 changes between the classes less often. */
static bool is_bare_key(struct span run)
{
    size_t changes = 0;
    int classes = 0;

    for (size_t i = 0; i < run.len; i++) {
        classes |= class_of(run.data[i]);
        changes += i && class_of(run.data[i]) != class_of(run.data[i - 1]);
    }
    return run.len >= BARE_KEY_LEN_MIN && classes == (1 | 2 | 4) && changes * 5 >= run.len * 2;
}

static void mask_by_shape(char *text)
{
    for (char *at = text; *(at += strcspn(at, ALPHANUMERIC));) {
        struct span run = span_bytes(at, strspn(at, ALPHANUMERIC));
        struct span word = span_bytes(at, strspn(at, ALPHANUMERIC "_-."));
        size_t shown = word.len > KEY_LEN_MIN ? key_prefix(word).len : 0;

        if (shown && is_rest_of_key(span_after(word, shown)))
            memset(at + shown, '*', word.len - shown);
        else if (is_bare_key(run))
            memset(at, '*', run.len);
        at += run.len;
    }
}

static bool is_named_for_key(struct span name)
{
    static const char *const endings[] = {"KEY", "TOKEN", "SECRET", "PASSWORD", NULL};

    TEXTS_FOREACH (ending, endings)
        if (span_ends_with(name, span_of(ending)))
            return true;
    return false;
}

/* Some such variables name a key's file, which an error must be able to show. */
static bool is_path(struct span value)
{
    return span_starts_with(value, SPAN("/")) || span_starts_with(value, SPAN("./")) ||
           span_starts_with(value, SPAN("~/"));
}

static void mask_exported(char *text)
{
    TEXTS_FOREACH (variable, environ) {
        struct span value = span_of(variable);
        struct span name = span_split(&value, '=');

        value = span_trim(value);
        if (!is_named_for_key(name) || !looks_random(value) || is_path(value))
            continue;
        for (char *at = text; (at = memmem(at, strlen(at), value.data, value.len)); at += value.len)
            memset(at, '*', value.len);
    }
}

void mask_likely_keys(char *text)
{
    int cause = errno;

    mask_exported(text);
    mask_by_shape(text);
    errno = cause;
}
