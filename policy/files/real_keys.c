/* Tells a real key, pasted into a file, from a dummy such as sk-test. */
#include "policy/files/parts.h"
#include "policy/key_shapes.h"

#define KEY_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-."

static bool starts_like_key(const struct node *entry, struct span word, bool is_its_variable)
{
    const struct node *prefixes = node_get(entry, "prefixes");

    for (const struct node *item = node_first(prefixes); item;
         item = node_following(prefixes, item)) {
        struct span rest = span_after(word, strlen(item->text));

        if (span_starts_with(word, span_of(item->text)) &&
            (is_its_variable ? rest.len >= KEY_LEN_MIN : looks_random(rest)))
            return true;
    }
    return false;
}

bool holds_real_key(const struct node *catalogue, const char *name, const char *value)
{
    const struct node *known = catalogue_entry(catalogue, name);
    bool is_for_key =
        known || (strcmp(name, "AWS_SECRET_ACCESS_KEY") == 0 && !strstr(value, "EXAMPLEKEY"));

    if (is_for_key && !strchr(value, ' ') && looks_random(span_of(value)))
        return true;
    for (const char *at = value; *(at += strcspn(at, KEY_CHARACTERS));) {
        struct span word = span_bytes(at, strspn(at, KEY_CHARACTERS));
        /* A long name in a path or URL may start like a key, as /srv/secret_Santa_2024_list does.
         */
        bool is_in_path = at > value && at[-1] == '/' && at[word.len] != '@';

        for (const struct node *entry = word.len > KEY_LEN_MIN && !is_in_path ? catalogue->children
                                                                              : NULL;
             entry; entry = entry->next)
            if (starts_like_key(entry, word, entry == known))
                return true;
        at += word.len;
    }
    return false;
}
