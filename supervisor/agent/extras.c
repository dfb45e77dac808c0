#include "supervisor/agent/extras.h"

#include <stdio.h>

#include "base/text.h"
#include "policy/coverage.h"
#include "policy/files/approval.h"
#include "policy/files/catalogue.h"
#include "policy/files/sections.h"
#include "policy/files/widening.h"
#include "supervisor/agent/answers.h"
#include "supervisor/agent/sources.h"

enum {
    /* More could not be read and judged in one question. The rest come up in later runs. */
    HOSTS_ASKED_MAX = 20,
    SOURCES_JUDGED_MAX = 256,
};

struct added_rule {
    struct sandbox sandbox; /* with this rule alone */
    struct added_rule *next;
};

struct extras_draft {
    const struct sandbox *sandbox;
    const struct host_config *config;
    struct arena *arena;
    const struct node *catalogue;
    struct agent_extras *extras;
    struct added_rule *added; /* `extras->rules`, as they were read */
    struct host_answers answers;
    bool has_new_answers;
    const struct named_source *unanswered[HOSTS_ASKED_MAX];
    size_t unanswered_count;
};

static void extras_draft_free(struct extras_draft *draft)
{
    for (struct added_rule *added = draft->added; added; added = added->next)
        sandbox_free(&added->sandbox);
}

static bool is_allowed_already(const struct extras_draft *draft, const struct policy *wanted,
                               const struct rule *rule)
{
    for (const struct added_rule *added = draft->added; added; added = added->next)
        if (rule_was_allowed(added->sandbox.policy, wanted, rule))
            return true;
    return rule_was_allowed(draft->sandbox->policy, wanted, rule);
}

enum rule_standing {
    RULE_IMPOSSIBLE, /* it is no valid rule, is not public, or exceeds a ceiling */
    RULE_REDUNDANT,
    RULE_NEW,
};

/* Reads the rule into `wanted`, which the caller frees. */
static enum rule_standing judge_rule(const struct extras_draft *draft, const char *rule,
                                     struct sandbox *wanted)
{
    const char *quote = rule[0] == '{' ? "" : "\"";
    const char *network =
        arena_printf(draft->arena, "{network: {allow: [%s%s%s]}}", quote, rule, quote);
    enum rule_standing standing = RULE_REDUNDANT;

    if (!sandbox_rules_fit(draft->config, network, wanted))
        return RULE_IMPOSSIBLE;
    for (const struct rule *each = wanted->policy->allow.first; each; each = each->next) {
        /* A project's file opens no way into the host or its network, whatever the user answers. */
        if (rule_reaches_private(each) || strcmp(each->name, HOST_INTERNAL) == 0)
            return RULE_IMPOSSIBLE;
        if (!is_allowed_already(draft, wanted->policy, each))
            standing = RULE_NEW;
    }
    return standing;
}

static bool is_new_rule(const struct extras_draft *draft, const char *rule)
{
    CLEANUP(sandbox_free) struct sandbox wanted = {0};

    return judge_rule(draft, rule, &wanted) == RULE_NEW;
}

/* Returns whether the sandbox then has the rule. */
static bool add_rule(struct extras_draft *draft, const char *rule)
{
    struct added_rule *added = arena_alloc(draft->arena, sizeof *added);

    if (!added)
        return false;

    enum rule_standing standing = judge_rule(draft, rule, &added->sandbox);

    if (standing == RULE_NEW) {
        added->next = draft->added;
        draft->added = added;
        texts_add(draft->arena, &draft->extras->rules, rule);
    } else {
        sandbox_free(&added->sandbox);
    }
    return standing != RULE_IMPOSSIBLE;
}

/* The first of the entry's variables that is exported; NULL if the sandbox has the secret anyway.
 */
static const char *exported_variable(const struct extras_draft *draft, const struct node *entry)
{
    struct error ignored;
    struct reader reader = {.arena = draft->arena, .folder = "", .err = &ignored};
    const char **names = NULL;
    const char *exported = NULL;

    if (!entry || result_failed(catalogue_add_variables(&reader, entry, &names)))
        return NULL;
    TEXTS_FOREACH (name, names) {
        if (sandbox_secret(draft->sandbox, name))
            return NULL;
        if (!exported && span_trim(span_of(getenv(name))).len)
            exported = name;
    }
    return exported;
}

static bool is_secret_possible(const struct extras_draft *draft, const char *secret,
                               const char *host)
{
    CLEANUP(sandbox_free) struct sandbox candidate = {0};
    struct destination destination = {.port = 443};

    span_to_string(span_of(host), destination.name, sizeof destination.name);
    return sandbox_rules_fit(draft->config, arena_printf(draft->arena, "{secrets: [%s]}", secret),
                             &candidate) &&
           !rules_find(&draft->sandbox->policy->passthrough, &destination) &&
           policy_decide_claimed_name(draft->sandbox->policy, host, destination.port).verdict !=
               VERDICT_DENY;
}

static void add_keys(struct extras_draft *draft)
{
    ITEMS_FOREACH (key, node_get(draft->sandbox->agent->entry, "keys")) {
        const struct node *entry = catalogue_entry(draft->catalogue, key->text);
        const char *variable = exported_variable(draft, entry);
        const char *host = variable ? node_first(node_get(entry, "hosts"))->text : NULL;

        if (variable && is_secret_possible(draft, variable, host) &&
            add_rule(draft, arena_printf(draft->arena, "https://%s", host)))
            texts_add(draft->arena, &draft->extras->secrets, variable);
        else if (variable)
            notice("%s is exported, but the Sandboxfile or the ceiling keeps it from %s; the agent "
                   "does not get it",
                   variable, host);
    }
}

static void add_logins(struct extras_draft *draft)
{
    ITEMS_FOREACH (login, node_get(draft->sandbox->agent->entry, "logins")) {
        CLEANUP(sandbox_free) struct sandbox candidate = {0};
        bool fits = sandbox_rules_fit(
            draft->config, arena_printf(draft->arena, "{logins: [%s]}", login->text), &candidate);

        texts_add(draft->arena, fits ? &draft->extras->logins : &draft->extras->forbidden_logins,
                  arena_printf(draft->arena, "%s", login->text));
    }
}

/* A private repository needs the forge's token. It is bound to the paths of the remotes alone. */
static void add_forge_token(struct extras_draft *draft, const struct node *entry,
                            const struct named_source *const *remotes, size_t count)
{
    CLEANUP(buffer_free) struct buffer paths = {0};
    const char *host = node_get(node_get(entry, "git"), "host")->text;
    const char *variable = exported_variable(draft, entry);

    for (size_t i = 0; variable && i < count; i++)
        if (strcmp(remotes[i]->source.host, host) == 0 && !remotes[i]->source.is_plain_http)
            buffer_printf(&paths, "%s\"/%s/*\", \"/%s.git/*\"", paths.len ? ", " : "",
                          remotes[i]->source.repository, remotes[i]->source.repository);

    const char *secret = arena_printf(draft->arena, "{name: %s, paths: [%s]}",
                                      variable ? variable : "", buffer_text(&paths));

    draft->arena->failed |= paths.failed;
    if (!paths.len || !is_secret_possible(draft, secret, host))
        return;
    texts_add(draft->arena, &draft->extras->secrets, secret);
    texts_add(draft->arena, &draft->extras->forge_tokens, variable);
}

static const char *rule_for(struct arena *arena, const struct package_source *source)
{
    const char *scheme = source->is_plain_http ? "http" : "https";

    return source->repository ? arena_printf(arena, "{git: \"%s://%s/%s\"}", scheme, source->host,
                                             source->repository)
                              : arena_printf(arena, "{host: \"%s://%s\", methods: [GET, HEAD]}",
                                             scheme, source->host);
}

static bool is_unanswered(const struct extras_draft *draft, const char *rule)
{
    for (size_t i = 0; i < draft->unanswered_count; i++)
        if (strcmp(rule_for(draft->arena, &draft->unanswered[i]->source), rule) == 0)
            return true;
    return false;
}

static void approve(struct extras_draft *draft, const char *rule)
{
    texts_add(draft->arena, &draft->answers.approved, rule);
    draft->has_new_answers = true;
}

/* A remote that the user set stays approved, though a later `wrap` could have written its file. */
static void sort_source(struct extras_draft *draft, const struct named_source *named,
                        enum unapproved_hosts policy)
{
    const char *rule = rule_for(draft->arena, &named->source);

    if (texts_contain(draft->answers.approved, span_of(rule)))
        return;
    if (named->is_users_own)
        approve(draft, rule);
    else if (draft->unanswered_count < HOSTS_ASKED_MAX && !is_unanswered(draft, rule) &&
             (policy == HOSTS_APPROVE || !texts_contain(draft->answers.declined, span_of(rule))) &&
             is_new_rule(draft, rule))
        draft->unanswered[draft->unanswered_count++] = named;
}

static void list_unanswered(const struct extras_draft *draft, struct buffer *listing)
{
    for (size_t i = 0; i < draft->unanswered_count; i++) {
        const struct package_source *source = &draft->unanswered[i]->source;

        if (source->repository)
            buffer_printf(listing, "  fetch from %s/%s, named in ", source->host,
                          source->repository);
        else
            buffer_printf(listing, "  download from %s, named in ", source->host);
        text_as_ascii(listing, span_of(draft->unanswered[i]->file));
        buffer_printf(listing, "\n");
    }
}

static void settle_unanswered(struct extras_draft *draft, enum unapproved_hosts policy,
                              const char *listing)
{
    bool is_approved = policy == HOSTS_APPROVE;
    struct error declined;

    if (!draft->unanswered_count || policy == HOSTS_LEAVE_OUT)
        return;
    if (policy == HOSTS_ASK) {
        fprintf(stderr, "keyweir: the project's files, which a sandbox can write, ask to\n%s",
                listing);
        if (!approval_can_ask()) {
            notice("that is left out, since there is no terminal to ask on; 'keyweir trust' "
                   "approves it");
            return;
        }
        is_approved = !result_failed(approval_ask("Allow that in this project?", "", &declined));
        if (!is_approved)
            notice("going on without them; 'keyweir trust' approves them later");
    }
    for (size_t i = 0; i < draft->unanswered_count; i++)
        texts_add(draft->arena, is_approved ? &draft->answers.approved : &draft->answers.declined,
                  rule_for(draft->arena, &draft->unanswered[i]->source));
    draft->has_new_answers = true;
}

static void add_git_rewrite(struct extras_draft *draft, const struct package_source *source)
{
    if (!source->ssh_prefix ||
        texts_contain(draft->extras->git_rewrites, span_of(source->ssh_prefix)))
        return;
    texts_add(draft->arena, &draft->extras->git_rewrites, source->ssh_prefix);
    texts_add(draft->arena, &draft->extras->git_rewrites,
              arena_printf(draft->arena, "https://%s/", source->host));
}

static void add_approved_sources(struct extras_draft *draft, const struct named_source *first)
{
    const struct named_source *remotes[HOSTS_ASKED_MAX];
    size_t remote_count = 0;
    size_t count = 0;

    for (const struct named_source *named = first; named && count++ < SOURCES_JUDGED_MAX;
         named = named->next) {
        const char *rule = rule_for(draft->arena, &named->source);

        add_git_rewrite(draft, &named->source);
        if (texts_contain(draft->answers.approved, span_of(rule)) && add_rule(draft, rule) &&
            named->is_remote && remote_count < COUNT_OF(remotes))
            remotes[remote_count++] = named;
    }
    NODES_FOREACH (entry, draft->catalogue)
        if (node_get(entry, "git"))
            add_forge_token(draft, entry, remotes, remote_count);
}

struct result agent_find_extras(const struct sandbox *sandbox, const struct host_config *config,
                                enum unapproved_hosts policy, struct arena *arena,
                                struct agent_extras *extras, struct buffer *listing,
                                struct error *err)
{
    CLEANUP(extras_draft_free)
    struct extras_draft draft = {
        .sandbox = sandbox, .config = config, .arena = arena, .extras = extras};
    struct project_sources sources;
    size_t count = 0;

    *extras = (struct agent_extras){0};
    TRY(catalogue_load(arena, &draft.catalogue, err));
    TRY(project_sources_find(sandbox->agent->project, arena, &sources, err));
    draft.answers = host_answers_load(sources.repository, arena);
    TEXTS_FOREACH (warning, sources.warnings)
        notice("%s", warning);
    add_keys(&draft);
    add_logins(&draft);
    ITEMS_FOREACH (rule, node_get(sandbox->agent->common, "allow"))
        add_rule(&draft, arena_printf(arena, "%s", rule->text));
    TEXTS_FOREACH (preset, sources.presets)
        add_rule(&draft, arena_printf(arena, "preset:%s", preset));
    for (const struct named_source *named = sources.named; named && count++ < SOURCES_JUDGED_MAX;
         named = named->next)
        sort_source(&draft, named, policy);
    list_unanswered(&draft, listing);
    settle_unanswered(&draft, policy, buffer_text(listing));
    add_approved_sources(&draft, sources.named);
    if (arena->failed || listing->failed)
        return error_no_memory(err);
    return draft.has_new_answers && policy != HOSTS_LEAVE_OUT
               ? host_answers_save(sources.repository, &draft.answers, err)
               : RESULT_OK;
}

struct result sandbox_load_with_extras(const struct sandbox_request *request,
                                       const struct host_config *config, struct arena *arena,
                                       struct sandbox *sandbox, struct error *err)
{
    TRY(sandbox_load(request, config, sandbox, err));
    if (!sandbox->agent || request->agent_extras)
        return RESULT_OK;

    CLEANUP(sandbox_free) struct sandbox plain = *sandbox;
    CLEANUP(buffer_free) struct buffer listing = {0};
    struct sandbox_request again = *request;
    struct agent_extras extras;

    *sandbox = (struct sandbox){0};
    TRY(agent_find_extras(&plain, config, request->starts_sandbox ? HOSTS_ASK : HOSTS_LEAVE_OUT,
                          arena, &extras, &listing, err));
    /* From the very text that has been approved. */
    again.agent_extras = &extras;
    again.file = plain.file;
    again.name = plain.file ? plain.name : NULL;
    again.has_no_file = !plain.file;
    again.content = plain.content;
    return sandbox_load(&again, config, sandbox, err);
}
