/* Reads `secrets`, with what the catalogue knows of each name. */
#include "policy/coverage.h"
#include "policy/files/catalogue.h"
#include "policy/files/key_shapes.h"
#include "policy/files/sections.h"

enum {
    PLACEHOLDER_LEN_MIN = 8,
    PLACEHOLDER_LEN_MAX = 1024
};

/* One secret as it is being read. */
struct secret_draft {
    struct reader *reader; /* its arena is the policy's */
    const struct node *node;
    const struct node *catalogued; /* the catalogue's entry, or NULL */
    struct secret_spec *spec;
    struct binding *binding;
    const struct host_config *config;
};

static bool may_carry_secret(const char *header)
{
    static const char *const framing[] = {"host",    "content-length", "transfer-encoding", "te",
                                          "upgrade", "connection",     "keep-alive",        NULL};

    return is_token(header) && !texts_contain_nocase(framing, span_of(header));
}

static const char *const usual_places[] = {"header:Authorization", "header:X-Api-Key",
                                           "header:Api-Key", NULL};

static const struct vault_entry *entry_of(const struct secret_draft *draft)
{
    return draft->spec->from.source == SECRET_FROM_VAULT
               ? host_config_vault_entry(draft->config, draft->spec->from.location)
               : NULL;
}

/* A ceiling grants a vault entry only in the usual places and the entry's own. From another field,
 * which the service may store or show, the secret could come back in a form that no mask knows. */
static void check_place_is_granted(struct secret_draft *draft, const char *place)
{
    const struct vault_entry *entry = entry_of(draft);

    if (entry && !texts_contain_nocase(usual_places, span_of(place)) &&
        !texts_contain_nocase(entry->places, span_of(place)))
        draft->spec->is_granted = false;
}

static struct result read_places(struct secret_draft *draft)
{
    const struct node *own = node_get(draft->node, "in");
    const struct node *node = own ? own : node_get(draft->catalogued, "in");
    struct arena *arena = draft->reader->arena;
    struct binding *binding = draft->binding;
    const char **positions = NULL;

    TRY(read_texts(draft->reader, node, &positions));
    TEXTS_FOREACH (position, node || node_get(draft->node, "sigv4") ? positions : usual_places) {
        const char *colon = strchr(position, ':');
        const char *name = colon ? after_prefix(colon, ":") : "";
        int kind_len = (int)(colon ? (size_t)(colon + 1 - position) : strlen(position));

        check_place_is_granted(draft, arena_printf(arena, "%.*s%s", kind_len, position, name));
        if (strcasecmp(position, "path") == 0)
            binding->in_path = true;
        else if (after_prefix(position, "header:") &&
                 (may_carry_secret(name) || strcmp(name, "*") == 0))
            texts_add(arena, &binding->headers, name);
        else if (after_prefix(position, "query:") && *name)
            texts_add(arena, &binding->query_keys, name);
        else if (after_prefix(position, "form:") && *name)
            texts_add(arena, &binding->form_keys, name);
        else
            return node_error(node, draft->reader->err,
                              "'%s' is no place for a secret; write "
                              "header:NAME, query:NAME, form:NAME or path",
                              position);
    }
    return RESULT_OK;
}

static bool is_printable(const char *text, char lowest)
{
    for (; *text; text++)
        if (*text < lowest || *text > '~')
            return false;
    return true;
}

static struct result read_injection(struct secret_draft *draft)
{
    const struct node *node = node_get(draft->node, "inject");
    struct binding *binding = draft->binding;

    if (!node_is_set(node))
        return RESULT_OK;
    binding->inject_value = "{}";
    TRY(read_keys(draft->reader, node, "header value"));
    TRY(read_text(draft->reader, node_get(node, "header"), &binding->inject_header));
    TRY(read_text(draft->reader, node_get(node, "value"), &binding->inject_value));

    const char *mark = strstr(binding->inject_value, "{}");

    if (!binding->inject_header || !may_carry_secret(binding->inject_header) || !mark ||
        strstr(mark + 1, "{}") || !is_printable(binding->inject_value, ' '))
        return node_error(node, draft->reader->err,
                          "'inject' needs a header and a value with one "
                          "{}, as in {header: Authorization, value: \"Bearer {}\"}");
    check_place_is_granted(draft,
                           arena_printf(draft->reader->arena, "header:%s", binding->inject_header));
    return RESULT_OK;
}

static struct result read_placeholder(struct secret_draft *draft)
{
    const struct node *node = node_get(draft->node, "placeholder");
    const char *text = NULL;

    TRY(read_text(draft->reader, node, &text));
    if (text && (strlen(text) < PLACEHOLDER_LEN_MIN || strlen(text) > PLACEHOLDER_LEN_MAX ||
                 !is_printable(text, '!')))
        return node_error(node, draft->reader->err,
                          "a placeholder has from %d to %d printable "
                          "characters, and no spaces",
                          PLACEHOLDER_LEN_MIN, PLACEHOLDER_LEN_MAX);
    draft->spec->placeholder = text;
    return RESULT_OK;
}

static struct result read_hosts(struct secret_draft *draft, const struct node *given,
                                const struct node *catalogue)
{
    struct reader *reader = draft->reader;
    const struct vault_entry *entry = entry_of(draft);
    const struct node *bound = entry ? entry->hosts_node : NULL;
    const struct node *hosts = given ? given : bound ? bound : node_get(draft->catalogued, "hosts");
    const char *name = draft->spec->name;

    if (!node_first(hosts))
        return node_error(draft->node, reader->err,
                          "the catalogue does not know '%s', so say "
                          "where it may go: {name: %s, hosts: [HOST]}, or --secret %s@HOST%s",
                          name, name, name,
                          nearest_word(reader->arena, name, keys_of(reader->arena, catalogue)));
    TRY(read_rules(reader, hosts, USE_SECRET, &draft->binding->hosts));
    for (struct rule *host = draft->binding->hosts.first; host; host = host->next) {
        host->node = draft->node;
        if (host->kind == HOST_ANY)
            return node_error(hosts, reader->err, "\"*\" would hand '%s' to anyone; name its hosts",
                              name);
        if (bound && !rules_cover(&entry->hosts, host))
            return node_error(hosts, reader->err,
                              "the host configuration does not let the vault entry '%s' go to %s; "
                              "remove that host",
                              entry->name, host->text);
    }
    draft->spec->is_granted |= bound != NULL;
    return RESULT_OK;
}

/* A host that the catalogue does not name is taken to be a self-hosted copy of the same service. */
static void add_own_hosts(const struct secret_draft *draft, const char *const *catalogued,
                          const char ***hosts)
{
    for (const struct rule *host = draft->binding->hosts.first; host; host = host->next)
        if (host->kind == HOST_EXACT && !texts_contain(catalogued, span_of(host->name)))
            texts_add(draft->reader->arena, hosts, host->name);
}

static struct result read_exclusive_settings(const struct secret_draft *draft)
{
    struct reader *reader = draft->reader;
    struct binding *binding = draft->binding;
    const char **known_hosts = NULL;

    TRY(read_texts(reader, node_get(draft->catalogued, "hosts"), &known_hosts));
    TRY(read_texts(reader, node_get(draft->catalogued, "accepts"), &binding->accepted_places));
    TRY(read_texts(reader, node_get(draft->catalogued, "plain_keys"), &binding->plain_keys));
    TRY(read_count(reader, node_get(draft->catalogued, "longest_user_name"), UINT8_MAX,
                   &binding->longest_user_name));
    for (const struct node *node = node_first(node_get(draft->catalogued, "issues")); node;
         node = node->next) {
        struct issuer *issuer = arena_alloc(reader->arena, sizeof *issuer);

        if (!issuer)
            return error_no_memory(reader->err);
        TRY(read_keys(reader, node, "host methods paths links tokens"));
        TRY(read_texts(reader, node_get(node, "host"), &issuer->hosts));
        TRY(read_texts(reader, node_get(node, "methods"), &issuer->methods));
        TRY(read_texts(reader, node_get(node, "paths"), &issuer->paths));
        TRY(read_texts(reader, node_get(node, "links"), &issuer->links));
        TRY(read_texts(reader, node_get(node, "tokens"), &issuer->tokens));
        add_own_hosts(draft, known_hosts, &issuer->hosts);
        issuer->next = binding->issuers;
        binding->issuers = issuer;
    }
    return RESULT_OK;
}

static struct result read_catalogue_settings(struct secret_draft *draft, bool has_own_hosts)
{
    struct secret_spec *spec = draft->spec;
    const struct node *git = node_get(draft->catalogued, "git");

    texts_add(draft->reader->arena, &spec->variables, spec->name);
    if (!draft->catalogued)
        return RESULT_OK;
    TRY(catalogue_add_variables(draft->reader, draft->catalogued, &spec->variables));
    TRY(read_exclusive_settings(draft));
    TRY(read_texts(draft->reader, node_get(draft->catalogued, "strays_to"),
                   &draft->binding->stray_routes));
    TRY(read_texts(draft->reader, node_get(draft->catalogued, "prefixes"), &spec->prefixes));
    TRY(read_text(draft->reader, node_get(git, "user"), &spec->git_user));
    if (!has_own_hosts)
        return read_texts(draft->reader, node_get(git, "host"), &spec->git_hosts);
    for (const struct rule *host = draft->binding->hosts.first; host; host = host->next)
        if (spec->git_user && host->kind == HOST_EXACT)
            texts_add(draft->reader->arena, &spec->git_hosts, host->name);
    return RESULT_OK;
}

/* A secret from the catalogue is exclusive unless the file says otherwise. */
static struct result read_exclusive(struct secret_draft *draft)
{
    draft->binding->exclusive = draft->catalogued != NULL;
    return read_flag(draft->reader, node_get(draft->node, "exclusive"), &draft->binding->exclusive);
}

static struct result read_options(struct secret_draft *draft)
{
    struct reader *reader = draft->reader;
    struct binding *binding = draft->binding;
    const struct node *node = draft->node;
    unsigned on_misuse = MISUSE_BLOCK;

    TRY(read_places(draft));
    TRY(read_injection(draft));
    TRY(read_placeholder(draft));
    TRY(read_methods(reader, node_get(node, "methods"), &binding->methods));
    TRY(read_paths(reader, node_get(node, "paths"), &binding->paths));
    TRY(read_exclusive(draft));
    TRY(read_seconds(reader, node_get(node, "ttl"), &draft->spec->ttl_s));
    TRY(read_choice(reader, node_get(node, "on_misuse"), "block log revoke kill", &on_misuse));
    binding->on_misuse = on_misuse;
    return RESULT_OK;
}

static struct result read_secret(struct secret_draft *draft, const struct node *catalogue)
{
    struct reader *reader = draft->reader;
    const struct node *node = draft->node;
    const struct node *hosts = node_get(node, "hosts");
    struct node host = *node;
    const char *name = "";

    if (node->kind == NODE_MAP)
        TRY(read_keys(reader, node,
                      "name hosts from methods paths in inject exclusive placeholder "
                      "ttl on_misuse sigv4"));
    TRY(read_text(reader, node->kind == NODE_MAP ? node_get(node, "name") : node, &name));

    char *at = node->kind == NODE_TEXT ? strchr(name, '@') : NULL;

    if (at) {
        *at = '\0';
        host.text = at + 1;
        hosts = &host;
    }
    /* The text may be the key itself, so the error does not repeat it. */
    bool is_name = is_variable_name(name) && !is_pasted_key(name);

    host.text = is_name ? host.text : "--secret";
    if (!is_name)
        return node_error(&host, reader->err,
                          "a secret needs the name of a variable, such as "
                          "OPENAI_API_KEY; its value stays in your environment");
    draft->binding->name = draft->spec->name = name;
    draft->catalogued = catalogue_entry(catalogue, name);
    draft->spec->from.location = name;
    TRY(read_secret_source(reader, node_get(node, "from"), draft->config, &draft->spec->from));
    draft->spec->is_granted = draft->catalogued && !hosts && !node_get(node, "from") &&
                              !node_get(node, "in") && !node_get(node, "inject");
    TRY(read_hosts(draft, hosts, catalogue));
    TRY(read_catalogue_settings(draft, hosts));
    return read_options(draft);
}

static struct result check_distinct(const struct secret_draft *draft, const struct sandbox *sandbox)
{
    const struct secret_spec *added = draft->spec;

    for (const struct secret_spec *other = sandbox->secrets; other < added; other++) {
        if (strcmp(other->name, added->name) == 0)
            return node_error(draft->node, draft->reader->err,
                              "the secret '%s' is declared twice; remove one", added->name);
        if (other->placeholder && added->placeholder &&
            (strstr(other->placeholder, added->placeholder) ||
             strstr(added->placeholder, other->placeholder)))
            return node_error(draft->node, draft->reader->err,
                              "the placeholders of '%s' and '%s' "
                              "cannot be told apart; change one",
                              other->name, added->name);
    }
    return RESULT_OK;
}

/* A part of an AWS credential has its own placeholder, and is masked like the rest. */
static struct result add_aws_part(const struct secret_draft *whole, const char *name,
                                  const char *key, struct sandbox *sandbox)
{
    static const char *key_id_prefixes[] = {"AKIA", "ASIA", NULL};
    struct reader *reader = whole->reader;
    const struct node *place = node_get(node_get(whole->node, "sigv4"), key);
    struct binding *binding = arena_alloc(reader->arena, sizeof *binding);
    bool is_key_id = strcmp(name, AWS_KEY_ID) == 0;

    if (!binding || sandbox->secret_count == BINDINGS_MAX)
        return node_error(whole->node, reader->err, "a sandbox has at most %d secrets",
                          BINDINGS_MAX);

    struct secret_draft part = {.reader = reader,
                                .node = whole->node,
                                .catalogued = NULL,
                                .spec = &sandbox->secrets[sandbox->secret_count++],
                                .binding = binding};

    *part.spec = (struct secret_spec){.name = name,
                                      .from = {.source = SECRET_FROM_ENV, .location = name},
                                      .is_optional = !is_key_id && !place,
                                      .prefixes = is_key_id ? key_id_prefixes : NULL};
    texts_add(reader->arena, &part.spec->variables, name);
    binding->name = name;

    struct result read = read_hosts(&part, node_get(whole->node, "hosts"), whole->node);

    if (result_failed(policy_add_binding(sandbox->policy, binding)))
        return error_no_memory(reader->err);
    TRY(read);
    TRY(read_secret_source(reader, place, NULL, &part.spec->from));
    return check_distinct(&part, sandbox);
}

/* Services and regions are in lower case in a signature's scope. */
static struct result read_aws_names(struct reader *reader, const struct node *node,
                                    const char ***names)
{
    TRY(read_words(reader, node, names));
    TEXTS_FOREACH (name, *names)
        for (char *c = (char *)name; *c; c++)
            *c = ascii_lower(*c);
    return RESULT_OK;
}

static struct result read_sigv4(const struct secret_draft *draft, struct sandbox *sandbox)
{
    const struct node *node = node_get(draft->node, "sigv4");
    struct reader *reader = draft->reader;
    struct binding *binding = draft->binding;

    if (!node)
        return RESULT_OK;
    TRY(read_keys(reader, node, "services regions key_id session_token"));
    TRY(read_aws_names(reader, node_get(node, "services"), &binding->aws_services));
    TRY(read_aws_names(reader, node_get(node, "regions"), &binding->aws_regions));
    if (!binding->aws_services || !binding->aws_regions ||
        texts_contain(binding->aws_services, SPAN("")) ||
        texts_contain(binding->aws_regions, SPAN("")))
        return node_error(
            node, reader->err,
            "say what may be signed for, as in {services: [s3], regions: [us-east-1]}");
    if (node_get(draft->node, "in") || node_get(draft->node, "inject"))
        return node_error(node, reader->err,
                          "a key that signs is never sent; remove 'in' and 'inject'");
    TRY(add_aws_part(draft, AWS_KEY_ID, "key_id", sandbox));
    return add_aws_part(draft, AWS_SESSION_TOKEN, "session_token", sandbox);
}

struct result read_secrets(struct reader *reader, const struct node *list,
                           const struct host_config *config, struct sandbox *sandbox)
{
    CLEANUP(arena_free) struct arena scratch = {0};
    const struct node *catalogue;

    if (!node_first(list))
        return RESULT_OK;
    TRY(catalogue_load(&scratch, &catalogue, reader->err));
    if (!sandbox->secrets)
        sandbox->secrets = arena_alloc(&sandbox->arena, BINDINGS_MAX * sizeof *sandbox->secrets);
    ITEMS_FOREACH (item, list) {
        struct binding *binding = arena_alloc(reader->arena, sizeof *binding);

        if (!binding || !sandbox->secrets)
            return error_no_memory(reader->err);
        if (sandbox->secret_count == BINDINGS_MAX)
            return node_error(item, reader->err, "a sandbox has at most %d secrets", BINDINGS_MAX);

        struct secret_draft draft = {.reader = reader,
                                     .node = item,
                                     .catalogued = NULL,
                                     .spec = &sandbox->secrets[sandbox->secret_count++],
                                     .binding = binding,
                                     .config = config};
        struct result read = read_secret(&draft, catalogue);

        /* The policy takes the binding even after a failure, so that its hosts are freed. */
        if (result_failed(policy_add_binding(sandbox->policy, binding)))
            return error_no_memory(reader->err);
        TRY(read);
        TRY(check_distinct(&draft, sandbox));
        TRY(read_sigv4(&draft, sandbox));
    }
    return RESULT_OK;
}

const struct secret_spec *sandbox_secret(const struct sandbox *sandbox, const char *name)
{
    for (size_t i = 0; i < sandbox->secret_count; i++)
        if (strcmp(sandbox->secrets[i].name, name) == 0)
            return &sandbox->secrets[i];
    return NULL;
}

const struct node *secret_node(const struct sandbox *sandbox, const char *name)
{
    const struct binding *binding = policy_binding(sandbox->policy, name);

    return binding && binding->hosts.first ? binding->hosts.first->node : NULL;
}
