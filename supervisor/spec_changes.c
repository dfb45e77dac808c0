/* Compares a sandbox as it was started with what its file says now. */
#include "supervisor/spec_changes.h"

#include "policy/files/document.h"

static bool is_reloadable(const char *key)
{
    return strcmp(key, "network") == 0 || strcmp(key, "secrets") == 0;
}

static const struct node *first_entry(const struct node *map)
{
    return map ? map->children : NULL;
}

static void add_key(struct buffer *keys, const char *key)
{
    if (!is_reloadable(key))
        buffer_printf(keys, "%s'%s'", keys->len ? ", " : "", key);
}

/* The file that `allow --save` makes names the agent that was started without one. */
static bool names_running_agent(const struct sandbox *started, const struct node *entry)
{
    return !started->node && started->agent && strcmp(entry->key->text, "agent") == 0 &&
           entry->kind == NODE_TEXT && strcmp(entry->text, started->agent->name) == 0;
}

static struct result check_fixed_keys(const struct sandbox *started, const struct node *next,
                                      struct error *err)
{
    const struct node *first = started->node;
    CLEANUP(buffer_free) struct buffer keys = {0};

    for (const struct node *entry = first_entry(next); entry; entry = entry->next)
        if (!nodes_equal(entry, node_get(first, entry->key->text)) &&
            !names_running_agent(started, entry))
            add_key(&keys, entry->key->text);
    for (const struct node *entry = first_entry(first); entry; entry = entry->next)
        if (!node_get(next, entry->key->text) && !nodes_equal(entry, NULL))
            add_key(&keys, entry->key->text);
    if (keys.failed)
        return error_no_memory(err);
    if (keys.len)
        return error_usage(err,
                           "a change of %s takes a new run, so nothing was reloaded; only "
                           "'network' and 'secrets' can change in this one",
                           buffer_text(&keys));
    return RESULT_OK;
}

static bool is_listed(const char *const *late_secrets, const char *name)
{
    TEXTS_FOREACH (text, late_secrets)
        if (span_is(span_bytes(text, strcspn(text, "@")), name))
            return true;
    return false;
}

/* A running sandbox's variables cannot change, and sources are not read a second time. `known` is
 * NULL for a new secret. */
static struct result check_secret(const struct secret_spec *known, const struct secret_spec *secret,
                                  struct error *err)
{
    if (!known || known->from.source != secret->from.source ||
        strcmp(known->from.location, secret->from.location) != 0 ||
        !span_equal(span_of(known->placeholder), span_of(secret->placeholder)) ||
        known->ttl_s != secret->ttl_s)
        return error_usage(err,
                           "the secret '%s' is new, or has another source, placeholder or "
                           "ttl; that takes a new run",
                           secret->name);
    TEXTS_FOREACH (host, secret->git_hosts)
        if (!texts_contain(known->git_hosts, span_of(host)))
            return error_usage(err,
                               "the secret '%s' has the new host %s, for which git in the "
                               "sandbox is not set up; that takes a new run",
                               secret->name, host);
    return RESULT_OK;
}

struct result spec_check_changes(const struct sandbox *first, const struct sandbox *next,
                                 const char *const *late_secrets, struct error *err)
{
    TRY(check_fixed_keys(first, next->node, err));
    for (size_t i = 0; i < next->secret_count; i++) {
        const struct secret_spec *secret = &next->secrets[i];
        const struct secret_spec *known = sandbox_secret(first, secret->name);

        if (known || !is_listed(late_secrets, secret->name))
            TRY(check_secret(known, secret, err));
    }
    return RESULT_OK;
}
