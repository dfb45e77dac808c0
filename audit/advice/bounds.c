#include "audit/advice/bounds.h"

#include <stdio.h>

#include "audit/advice/advice.h"
#include "policy/binding.h"
#include "policy/files/values.h"

enum {
    BOUNDS_MAX = 4096,
    SET_SIZE_MAX = 4096,
    RULE_TEXT_CUT = 1024, /* a record has no more of a rule than this */
};

struct run_key {
    char text[256];
};

/* An ID may be used again. */
static struct run_key run_key(const struct entry *entry)
{
    const json_t *start = entry_says(entry, "event", "start") ? entry->record : entry->start;
    struct run_key key;

    snprintf(
        key.text, sizeof key.text, "%.*s %.*s",
        SPAN_FORMAT(span_first(span_of(json_string_value(json_object_get(start, "time"))), 64)),
        SPAN_FORMAT(span_first(span_of(entry_text(entry, "run")), 128)));
    return key;
}

/* The object under `key`, which is made if it is new. NULL once `parent` is full. */
static json_t *member(json_t *parent, const char *key)
{
    if (key && !json_object_get(parent, key) && json_object_size(parent) < SET_SIZE_MAX)
        json_object_set_new(parent, key, json_object());
    return key ? json_object_get(parent, key) : NULL;
}

static void note_secrets(json_t *run, const struct entry *entry)
{
    struct destination destination;
    size_t index;
    json_t *name;

    json_array_foreach (json_object_get(entry->record, "secrets"), index, name) {
        json_t *secret = member(member(run, "secrets"), json_string_value(name));
        char host[NAME_SIZE + sizeof ":65535"];

        if (entry_reason(entry) == REASON_SECRET_LENT)
            member(secret, "is_lent");
        if (!entry_says(entry, "verdict", "deny") && entry_says(entry, "event", "http"))
            member(member(secret, "methods"), entry_text(entry, "method"));
        if (!entry_says(entry, "verdict", "allow") || !entry_says(entry, "event", "secret") ||
            !entry_destination(entry, &destination) || !destination.name[0])
            continue;
        snprintf(host, sizeof host, destination.port == PORT_HTTPS ? "%s" : "%s:%u",
                 destination.name, destination.port);
        member(member(secret, "hosts"), host);
    }
}

/* With these refusals, the record's `rule` is the nearest git rule under `allow`. */
static bool names_git_rule(enum reason_code reason)
{
    return reason == REASON_NO_RULE_FOR_REPOSITORY || reason == REASON_NO_RULE_FOR_PUSH ||
           reason == REASON_NO_RULE_FOR_BRANCH || reason == REASON_NO_RULE_FOR_REF;
}

static void note_evidence(json_t *run, const struct entry *entry)
{
    enum reason_code reason = entry_reason(entry);
    const char *rule = entry_text(entry, "direction") ? NULL : entry_text(entry, "rule");

    if (entry_says(entry, "verdict", "observe"))
        member(run, "observes");
    if (reason_is_block_rule(reason))
        member(member(run, "block"), rule);
    else if (entry_says(entry, "verdict", "allow") || names_git_rule(reason))
        member(member(run, "allow"), rule);
    note_secrets(run, entry);
}

struct result bounds_note(const struct entry *entry, void *context, struct error *err)
{
    struct bounds *bounds = context;
    struct run_key key = run_key(entry);
    json_t *rules = json_object_get(entry->record, "rules");

    if (!bounds->runs)
        bounds->runs = json_object();
    if (!json_object_get(bounds->runs, key.text) &&
        json_object_set_new_nocheck(bounds->runs, key.text, json_object()) < 0)
        return error_no_memory(err);

    json_t *run = json_object_get(bounds->runs, key.text);

    if (entry_says(entry, "event", "start") || entry_says(entry, "event", "policy")) {
        json_object_del(run, "rules");
        if (json_is_object(rules) && json_object_set(run, "rules", rules) < 0)
            return error_no_memory(err);
    } else if (!json_object_get(run, "rules")) {
        note_evidence(run, entry);
    }
    return RESULT_OK;
}

static bool loads(const json_t *rules, const struct host_config *config, struct sandbox *sandbox)
{
    AUTO_FREE char *text = json_dumps(rules, 0);
    struct error ignored;

    if (text && !result_failed(sandbox_load_rules(span_of(text), config, sandbox, &ignored)))
        return true;
    sandbox_free(sandbox);
    return false;
}

/* Takes over `rules`. */
static bool is_valid(json_t *rules, const struct host_config *config)
{
    CLEANUP(sandbox_free) struct sandbox sandbox = {0};
    json_auto_t *owned = rules;

    return loads(owned, config, &sandbox);
}

/* A record names a rule in the long form as YAML. */
static json_t *rule_from_text(const char *text)
{
    CLEANUP(arena_free) struct arena arena = {0};
    CLEANUP(buffer_free) struct buffer json = {0};
    const struct node *node;
    struct error ignored;

    if (text[0] != '{')
        return json_string(text);
    if (result_failed(document_parse("rule", span_of(text), &arena, &node, &ignored)))
        return NULL;
    node_print_json(&json, node);
    return json_loads(buffer_text(&json), 0, NULL);
}

static json_t *shown_rules(json_t *run, const char *key, const struct host_config *config)
{
    json_t *list = json_array();
    const char *text;
    json_t *unused;

    json_object_foreach (json_object_get(run, key), text, unused) {
        /* A masked key would read as a wildcard. */
        bool is_whole = strlen(text) < RULE_TEXT_CUT && !strstr(text, "****");
        json_auto_t *rule = is_whole ? rule_from_text(text) : NULL;

        if (is_valid(json_pack("{s:{s:[O]}}", "network", key, rule), config))
            json_array_append(list, rule);
    }
    return list;
}

static json_t *keys_of_set(json_t *set)
{
    json_t *list = json_object_size(set) ? json_array() : NULL;
    const char *key;
    json_t *unused;

    json_object_foreach (set, key, unused)
        json_array_append_new(list, json_string(key));
    return list;
}

/* What a key that signs may sign for is not on record, and a loan is no standing secret. */
static json_t *shown_secrets(json_t *run, const struct host_config *config)
{
    json_t *list = json_array();
    const char *name;
    json_t *seen;

    json_object_foreach (json_object_get(run, "secrets"), name, seen) {
        json_auto_t *secret = json_pack("{s:s, s:o, s:o*}", "name", name, "hosts",
                                        keys_of_set(json_object_get(seen, "hosts")), "methods",
                                        keys_of_set(json_object_get(seen, "methods")));
        bool signs = strcmp(name, "AWS_SECRET_ACCESS_KEY") == 0 || strcmp(name, AWS_KEY_ID) == 0 ||
                     strcmp(name, AWS_SESSION_TOKEN) == 0;

        if (!signs && !json_object_get(seen, "is_lent") && json_array_size(list) < BINDINGS_MAX &&
            is_valid(json_pack("{s:[O]}", "secrets", secret), config))
            json_array_append(list, secret);
    }
    return list;
}

static json_t *shown_policy(json_t *run, const struct host_config *config)
{
    return json_pack("{s:{s:s, s:o, s:o}, s:o}", "network", "mode",
                     json_object_get(run, "observes") ? "observe" : "enforce", "allow",
                     shown_rules(run, "allow", config), "block", shown_rules(run, "block", config),
                     "secrets", shown_secrets(run, config));
}

/* On another host, a secret's vault entry may be missing. */
static struct result load_bound(json_t *rules, const struct host_config *config,
                                struct bound *bound, struct error *err)
{
    json_auto_t *network = json_pack("{s:O*}", "network", json_object_get(rules, "network"));

    if (loads(rules, config, &bound->sandbox))
        return RESULT_OK;
    if (!loads(network, config, &bound->sandbox))
        return error_usage(err, "a run's 'rules' cannot be read; 'keyweir audit verify' tells "
                                "whether the log was altered");
    notice("a run's secrets are left out, since this host's configuration lacks their sources");
    return RESULT_OK;
}

static struct result add_bound(struct bounds *bounds, json_t *run, struct bound **found,
                               struct error *err)
{
    json_t *recorded = json_object_get(run, "rules");
    json_auto_t *rules = recorded ? json_incref(recorded) : shown_policy(run, bounds->config);
    AUTO_FREE char *text = json_dumps(rules, recorded ? JSON_COMPACT : 0);
    struct bound **end = &bounds->first;

    if (!text)
        return error_no_memory(err);
    if ((*found = table_get(&bounds->by_text, span_of(text))))
        return RESULT_OK;
    if (bounds->count == BOUNDS_MAX)
        return error_usage(err,
                           "the runs had over %d policies; choose fewer, with --sandbox or --since",
                           BOUNDS_MAX);
    while (*end)
        end = &(*end)->next;
    if (!(*found = *end = calloc(1, sizeof **end)) ||
        result_failed(table_put(&bounds->by_text, span_of(text), *found)))
        return error_no_memory(err);
    (*found)->is_recorded = recorded;
    (*found)->number = bounds->count++;
    return load_bound(rules, bounds->config, *found, err);
}

struct result bounds_find(struct bounds *bounds, const struct entry *entry,
                          const struct bound **bound, struct error *err)
{
    struct run_key key = run_key(entry);
    struct bound *found = table_get(&bounds->by_run, span_of(key.text));

    if (!found) {
        TRY(add_bound(bounds, json_object_get(bounds->runs, key.text), &found, err));
        if (result_failed(table_put(&bounds->by_run, span_of(key.text), found)))
            return error_no_memory(err);
    }
    *bound = found;
    return RESULT_OK;
}

void bounds_free(struct bounds *bounds)
{
    while (bounds->first) {
        struct bound *bound = bounds->first;

        bounds->first = bound->next;
        sandbox_free(&bound->sandbox);
        free(bound);
    }
    table_forget(&bounds->by_run);
    table_forget(&bounds->by_text);
    json_decref(bounds->runs);
}
