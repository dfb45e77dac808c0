/* Finds each run's policy: from its `rules`, or else from the rules and secrets that its records
 * name. */
#include "audit/advice/run_policies.h"

#include <stdio.h>

#include "audit/advice/attempt.h"
#include "policy/binding.h"
#include "policy/files/values.h"

enum {
    POLICIES_MAX = 4096,
    SET_SIZE_MAX = 4096,
    LOGGED_RULE_MAX = 1024, /* a longer rule is cut short in a record */
};

struct run_key {
    char text[256];
};

/* A run's ID may be used again, so the key also has the time of its start. */
static struct run_key run_key(const struct entry *entry)
{
    const json_t *start = entry_has(entry, "event", "start") ? entry->record : entry->start;
    struct run_key key;

    snprintf(
        key.text, sizeof key.text, "%.*s %.*s",
        SPAN_FORMAT(span_first(span_of(json_string_value(json_object_get(start, "time"))), 64)),
        SPAN_FORMAT(span_first(span_of(entry_text(entry, "run")), 128)));
    return key;
}

/* Returns the object under `key`, and adds an empty one if there is none. NULL if `parent` is
 * full. */
static json_t *ensure_member(json_t *parent, const char *key)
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
        json_t *secret = ensure_member(ensure_member(run, "secrets"), json_string_value(name));
        char host[NAME_SIZE + sizeof ":65535"];

        if (entry_reason(entry) == REASON_SECRET_LENT)
            ensure_member(secret, "is_lent");
        if (!entry_has(entry, "verdict", "deny") && entry_has(entry, "event", "http"))
            ensure_member(ensure_member(secret, "methods"), entry_text(entry, "method"));
        if (!entry_has(entry, "verdict", "allow") || !entry_has(entry, "event", "secret") ||
            !entry_destination(entry, &destination) || !destination.name[0])
            continue;
        snprintf(host, sizeof host, destination.port == PORT_HTTPS ? "%s" : "%s:%u",
                 destination.name, destination.port);
        ensure_member(ensure_member(secret, "hosts"), host);
    }
}

/* With these refusals, the record's `rule` is the nearest git rule under `allow`. */
static bool names_git_rule(enum reason_code reason)
{
    return reason == REASON_NO_RULE_FOR_REPOSITORY || reason == REASON_NO_RULE_FOR_PUSH ||
           reason == REASON_NO_RULE_FOR_BRANCH || reason == REASON_NO_RULE_FOR_REF;
}

static void note_rule_and_secrets(json_t *run, const struct entry *entry)
{
    enum reason_code reason = entry_reason(entry);
    const char *rule = entry_text(entry, "direction") ? NULL : entry_text(entry, "rule");

    if (entry_has(entry, "verdict", "observe"))
        ensure_member(run, "observes");
    if (reason_is_block_rule(reason))
        ensure_member(ensure_member(run, "block"), rule);
    else if (entry_has(entry, "verdict", "allow") || names_git_rule(reason))
        ensure_member(ensure_member(run, "allow"), rule);
    note_secrets(run, entry);
}

struct result run_policies_collect(const struct entry *entry, void *context, struct error *err)
{
    struct run_policies *policies = context;
    struct run_key key = run_key(entry);
    json_t *rules = json_object_get(entry->record, "rules");

    if (!policies->runs)
        policies->runs = json_object();
    if (!json_object_get(policies->runs, key.text) &&
        json_object_set_new_nocheck(policies->runs, key.text, json_object()) < 0)
        return error_no_memory(err);

    json_t *run = json_object_get(policies->runs, key.text);

    if (entry_has(entry, "event", "start") || entry_has(entry, "event", "policy")) {
        json_object_del(run, "rules");
        if (json_is_object(rules) && json_object_set(run, "rules", rules) < 0)
            return error_no_memory(err);
    } else if (!json_object_get(run, "rules")) {
        note_rule_and_secrets(run, entry);
    }
    return RESULT_OK;
}

static bool try_load(const json_t *rules, const struct host_config *config, struct sandbox *sandbox)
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

    return try_load(owned, config, &sandbox);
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

static json_t *inferred_rules(json_t *run, const char *key, const struct host_config *config)
{
    json_t *list = json_array();
    const char *text;
    json_t *unused;

    json_object_foreach (json_object_get(run, key), text, unused) {
        /* A masked key would read as a wildcard. */
        bool is_whole = strlen(text) < LOGGED_RULE_MAX && !strstr(text, "****");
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

/* AWS credentials are left out, because the log does not show which services they may sign for.
 * So are secrets that were only lent to a command. */
static json_t *inferred_secrets(json_t *run, const struct host_config *config)
{
    json_t *list = json_array();
    const char *name;
    json_t *seen;

    json_object_foreach (json_object_get(run, "secrets"), name, seen) {
        json_auto_t *secret = json_pack("{s:s, s:o, s:o*}", "name", name, "hosts",
                                        keys_of_set(json_object_get(seen, "hosts")), "methods",
                                        keys_of_set(json_object_get(seen, "methods")));
        bool is_aws_part = strcmp(name, "AWS_SECRET_ACCESS_KEY") == 0 ||
                           strcmp(name, AWS_KEY_ID) == 0 || strcmp(name, AWS_SESSION_TOKEN) == 0;

        if (!is_aws_part && !json_object_get(seen, "is_lent") &&
            json_array_size(list) < BINDINGS_MAX &&
            is_valid(json_pack("{s:[O]}", "secrets", secret), config))
            json_array_append(list, secret);
    }
    return list;
}

static json_t *inferred_policy(json_t *run, const struct host_config *config)
{
    return json_pack("{s:{s:s, s:o, s:o}, s:o}", "network", "mode",
                     json_object_get(run, "observes") ? "observe" : "enforce", "allow",
                     inferred_rules(run, "allow", config), "block",
                     inferred_rules(run, "block", config), "secrets",
                     inferred_secrets(run, config));
}

/* On another host, a secret's vault entry may be missing. */
static struct result load_policy(json_t *rules, const struct host_config *config,
                                 struct run_policy *run_policy, struct error *err)
{
    json_auto_t *network = json_pack("{s:O*}", "network", json_object_get(rules, "network"));

    if (try_load(rules, config, &run_policy->sandbox))
        return RESULT_OK;
    if (!try_load(network, config, &run_policy->sandbox))
        return error_usage(err, "a run's 'rules' cannot be read; 'keyweir audit verify' tells "
                                "whether the log was altered");
    notice("a run's secrets are left out, since this host's configuration lacks their sources");
    return RESULT_OK;
}

static struct result add_policy(struct run_policies *policies, json_t *run,
                                struct run_policy **found, struct error *err)
{
    json_t *recorded = json_object_get(run, "rules");
    json_auto_t *rules = recorded ? json_incref(recorded) : inferred_policy(run, policies->config);
    AUTO_FREE char *text = json_dumps(rules, recorded ? JSON_COMPACT : 0);
    struct run_policy **end = &policies->first;

    if (!text)
        return error_no_memory(err);
    if ((*found = table_get(&policies->by_text, span_of(text))))
        return RESULT_OK;
    if (policies->count == POLICIES_MAX)
        return error_usage(err,
                           "the runs had over %d policies; choose fewer, with --sandbox or --since",
                           POLICIES_MAX);
    while (*end)
        end = &(*end)->next;
    if (!(*found = *end = calloc(1, sizeof **end)) ||
        result_failed(table_put(&policies->by_text, span_of(text), *found)))
        return error_no_memory(err);
    (*found)->is_recorded = recorded;
    (*found)->number = policies->count++;
    return load_policy(rules, policies->config, *found, err);
}

struct result run_policies_find(struct run_policies *policies, const struct entry *entry,
                                const struct run_policy **run_policy, struct error *err)
{
    struct run_key key = run_key(entry);
    struct run_policy *found = table_get(&policies->by_run, span_of(key.text));

    if (!found) {
        TRY(add_policy(policies, json_object_get(policies->runs, key.text), &found, err));
        if (result_failed(table_put(&policies->by_run, span_of(key.text), found)))
            return error_no_memory(err);
    }
    *run_policy = found;
    return RESULT_OK;
}

void run_policies_free(struct run_policies *policies)
{
    while (policies->first) {
        struct run_policy *run_policy = policies->first;

        policies->first = run_policy->next;
        sandbox_free(&run_policy->sandbox);
        free(run_policy);
    }
    table_forget(&policies->by_run);
    table_forget(&policies->by_text);
    json_decref(policies->runs);
}
