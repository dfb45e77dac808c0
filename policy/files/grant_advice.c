/* The local tenant is the daemon's own user, who has no administrator to ask. */
#include "policy/files/grant_advice.h"

#include <stdio.h>

#include "policy/files/document.h"

struct wanted_grant {
    const char *key;
    const char *value;
};

static bool is_list(const char *key)
{
    static const char *const single[] = {"persist", "cpus", "memory", "disk", NULL};

    return !texts_contain(single, span_of(key));
}

static void add_item(struct buffer *items, const char *text)
{
    buffer_printf(items, "%s", items->len ? ", " : "");
    node_print_json(items, &(struct node){.kind = NODE_TEXT, .text = text});
}

/* Adds the line for `key`, unless it would be empty. */
static void add_list(struct buffer *out, const char *key, const char *const *present,
                     struct wanted_grant wanted)
{
    CLEANUP(buffer_free) struct buffer items = {0};
    const char *inner = strchr(key, '.');

    TEXTS_FOREACH (item, present)
        add_item(&items, item);
    if (strcmp(key, wanted.key) == 0)
        add_item(&items, wanted.value);
    if (items.len)
        buffer_printf(out, "\n    %s%s: [%s]", inner ? "  " : "", inner ? inner + 1 : key,
                      buffer_text(&items));
}

/* A tenant that is listed has no implied grants, so the lines repeat them. */
static void add_whole_tenant(struct buffer *out, const struct tenant *tenant,
                             struct wanted_grant wanted)
{
    CLEANUP(buffer_free) struct buffer ceiling = {0};

    buffer_printf(out, "\ntenants:\n  " LOCAL_TENANT ":\n    sandboxes: %u", tenant->sandboxes_max);
    add_list(out, "images", tenant->images, wanted);
    add_list(out, "ports", NULL, wanted);
    add_list(out, "namespaces", NULL, wanted);
    add_list(out, "taps", NULL, wanted);
    if (!is_list(wanted.key))
        buffer_printf(out, "\n    %s: %s", wanted.key, wanted.value);
    add_list(&ceiling, "ceiling.secrets", tenant->ceiling.secrets, wanted);
    add_list(&ceiling, "ceiling.volumes", tenant->ceiling.volumes, wanted);
    /* Without this key every public host is granted. */
    if (strcmp(wanted.key, "ceiling.allow") == 0)
        add_list(&ceiling, wanted.key, (const char *[]){"*:1-65535", "udp://*:1-65535", NULL},
                 wanted);
    if (ceiling.len)
        buffer_printf(out, "\n    ceiling:%s", buffer_text(&ceiling));
}

struct grant_advice advice_on_grant(const struct tenant *tenant, const char *key, const char *value)
{
    CLEANUP(buffer_free) struct buffer out = {0};
    CLEANUP(buffer_free) struct buffer item = {0};
    bool is_local = strcmp(tenant->name, LOCAL_TENANT) == 0;
    struct grant_advice advice;

    add_item(&item, value);
    if (tenant->is_implied) {
        buffer_printf(&out,
                      "add these lines to the host configuration, and send the daemon SIGHUP:");
        add_whole_tenant(&out, tenant, (struct wanted_grant){.key = key, .value = value});
    } else {
        buffer_printf(&out, "%s", is_local ? "" : "ask the host's administrator to ");
        if (is_list(key))
            buffer_printf(&out, "add %s to the tenant's '%s'", buffer_text(&item), key);
        else
            buffer_printf(&out, "set the tenant's '%s' to %s", key, value);
        buffer_printf(&out, "%s",
                      is_local ? ", under tenants." LOCAL_TENANT
                                 " in the host configuration, and send the daemon SIGHUP"
                               : "");
    }
    snprintf(advice.text, sizeof advice.text, "%s", buffer_text(&out));
    return advice;
}
