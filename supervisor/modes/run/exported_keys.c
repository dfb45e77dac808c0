/* Names the keys that the user has exported and that the guest does not get, since an agent without
 * its key only says that it is not logged in. */
#include "policy/compiled.h"
#include "policy/files/catalogue.h"
#include "supervisor/modes/run/guest.h"

static bool is_used_by_secret(const struct sandbox *sandbox, const char *name)
{
    for (size_t i = 0; i < sandbox->secret_count; i++)
        if (texts_contain(sandbox->secrets[i].variables, span_of(name)) ||
            span_is(span_of(sandbox->secrets[i].from.location), name))
            return true;
    return false;
}

static bool is_set_in_guest(const struct guest *guest, const char *name)
{
    TEXTS_FOREACH (variable, guest->env)
        if (span_is(span_bytes(variable, strcspn(variable, "=")), name))
            return true;
    return false;
}

/* A rule for fetching one repository is no sign that a key is wanted. */
static bool allows_its_host(const struct policy *policy, const struct node *entry)
{
    ITEMS_FOREACH (host, node_get(entry, "hosts")) {
        struct destination destination = {.port = PORT_HTTPS};

        span_to_string(span_of(host->text), destination.name, sizeof destination.name);

        const struct rule *rule = rules_find(&policy->allow, &destination);

        if (rule && !rule->repository)
            return true;
    }
    return false;
}

/* Many people export keys that most of their sandboxes have no use for. An `agent` takes its own.
 */
static bool is_probably_wanted(const struct spec *spec, const struct node *entry)
{
    return !spec->sandbox->secret_count && !spec->sandbox->agent &&
           allows_its_host(spec->policy, entry);
}

void exported_keys_mention(struct guest *guest, enum mention_time when)
{
    CLEANUP(arena_free) struct arena arena = {0};
    CLEANUP(buffer_free) struct buffer list = {0};
    const struct spec *spec = supervisor_spec(guest->supervisor);
    const struct node *catalogue;
    const char **names = NULL;
    const char *first = NULL;
    struct error ignored;

    /* A tenant must not learn what the daemon has exported. */
    if (spec->launch->request.tenant || guest->has_mentioned_keys ||
        result_failed(catalogue_load(&arena, &catalogue, &ignored)))
        return;
    NODES_FOREACH (entry, catalogue)
        if ((when == MENTION_AFTER_FAILURE || is_probably_wanted(spec, entry)) &&
            result_failed(catalogue_add_variables(
                &(struct reader){.arena = &arena, .err = &ignored}, entry, &names)))
            return;
    TEXTS_FOREACH (name, names) {
        if (!span_of(getenv(name)).len || is_used_by_secret(spec->sandbox, name) ||
            is_set_in_guest(guest, name))
            continue;
        buffer_printf(&list, "%s$%s", first ? ", " : "", name);
        first = first ? first : name;
    }
    if (!first)
        return;
    guest->has_mentioned_keys = true;
    supervisor_notice(guest->supervisor,
                      arena_printf(&arena,
                                   "exported here, but not given to the sandbox: %s; if it needs "
                                   "one, add --secret %s, or list it under 'secrets'",
                                   buffer_text(&list), first));
}
