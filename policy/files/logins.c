/* Turns each login into three bindings, one for each of its tokens. */
#include "policy/files/logins.h"

#include "policy/files/sections.h"

extern const struct span logins_yaml;

static struct result load_logins(struct arena *arena, const struct node **known, struct error *err)
{
    return document_parse("logins.yaml", logins_yaml, arena, known, err);
}

static struct result read_spec(struct reader *reader, const struct node *entry,
                               struct login_spec *spec)
{
    TRY(read_keys(reader, entry,
                  "source token_route hosts paths guards accepts key_routes unneeded_key "
                  "logout_routes prefixes keeps claims account organization account_id "
                  "callback_port file content"));
    TRY(read_text(reader, entry->key, &spec->name));
    TRY(read_text(reader, node_get(entry, "token_route"), &spec->token_route));
    TRY(read_texts(reader, node_get(entry, "key_routes"), &spec->key_routes));
    TRY(read_text(reader, node_get(entry, "unneeded_key"), &spec->unneeded_key));
    TRY(read_texts(reader, node_get(entry, "logout_routes"), &spec->logout_routes));
    TRY(read_texts(reader, node_get(entry, "prefixes"), &spec->prefixes));
    TRY(read_texts(reader, node_get(entry, "keeps"), &spec->kept_members));
    TRY(read_texts(reader, node_get(entry, "claims"), &spec->kept_claims));
    TRY(read_texts(reader, node_get(entry, "account"), &spec->account_path));
    TRY(read_texts(reader, node_get(entry, "organization"), &spec->organization_path));
    TRY(read_texts(reader, node_get(entry, "account_id"), &spec->account_id_path));
    TRY(read_count(reader, node_get(entry, "callback_port"), UINT16_MAX, &spec->callback_port));
    TRY(read_text(reader, node_get(entry, "file"), &spec->file));
    return read_text(reader, node_get(entry, "content"), &spec->content);
}

/* One login as it is being read. */
struct login_draft {
    struct reader *reader;
    const struct node *entry; /* in logins.yaml */
    struct login_spec spec;
    struct node token_host;
    const char *token_path;
};

static struct result bind_access_token(const struct login_draft *draft, struct binding *binding)
{
    texts_add(draft->reader->arena, &binding->headers, "Authorization");
    TRY(read_paths(draft->reader, node_get(draft->entry, "paths"), &binding->paths));
    return read_rules(draft->reader, node_get(draft->entry, "hosts"), USE_SECRET, &binding->hosts);
}

/* Elsewhere the placeholder is ordinary text, since an agent may show its own file to its model. */
static struct result bind_refresh_token(const struct login_draft *draft, struct binding *binding)
{
    struct arena *arena = draft->reader->arena;

    texts_add(arena, &binding->methods, "POST");
    texts_add(arena, &binding->paths, draft->token_path);
    texts_add(arena, &binding->form_keys, token_field(TOKEN_REFRESH));
    binding->in_body = binding->ignores_misuse = true;
    return read_rules(draft->reader, &draft->token_host, USE_SECRET, &binding->hosts);
}

static struct result bind_id_token(const struct login_draft *draft, struct binding *binding)
{
    CLEANUP(buffer_free) struct buffer encoded = {0};
    struct reader *reader = draft->reader;

    login_spec_encode(&draft->spec, &encoded);
    reader->arena->failed |= encoded.failed;
    binding->login = arena_copy(reader->arena, buffer_span(&encoded));
    binding->exclusive = true;
    TRY(read_texts(reader, node_get(draft->entry, "accepts"), &binding->accepted_places));
    TRY(read_rules(reader, node_get(draft->entry, "hosts"), USE_SECRET, &binding->hosts));
    TRY(read_rules(reader, &draft->token_host, USE_SECRET, &binding->hosts));
    return read_rules(reader, node_get(draft->entry, "guards"), USE_SECRET, &binding->hosts);
}

static struct result add_binding(const struct login_draft *draft, enum token_kind kind,
                                 const struct node *item, struct policy *policy)
{
    static struct result (*const binders[])(const struct login_draft *, struct binding *) = {
        [TOKEN_ACCESS] = bind_access_token,
        [TOKEN_REFRESH] = bind_refresh_token,
        [TOKEN_ID] = bind_id_token,
    };
    struct reader *reader = draft->reader;
    struct binding *binding = arena_alloc(reader->arena, sizeof *binding);

    if (!binding)
        return error_no_memory(reader->err);
    binding->name = arena_printf(reader->arena, "%s", token_name(draft->spec.name, kind).text);

    struct result bound = binders[kind](draft, binding);

    for (struct rule *host = binding->hosts.first; host; host = host->next)
        host->node = item;
    /* The policy takes the binding even after a failure, so that its hosts are freed. */
    return result_failed(policy_add_binding(policy, binding)) ? error_no_memory(reader->err)
                                                              : bound;
}

static struct result add_login(struct reader *reader, const struct node *known,
                               const struct node *item, const char *name, struct sandbox *sandbox)
{
    struct login_draft draft = {.reader = reader, .entry = node_get(known, name)};

    if (!draft.entry)
        return node_error(item, reader->err, "there is no such login; choose from: %s",
                          keys_of(reader->arena, known));
    TRY(read_spec(reader, draft.entry, &draft.spec));
    TEXTS_FOREACH (other, sandbox->logins)
        if (nodes_equal(node_get(node_get(known, other), "token_route"),
                        node_get(draft.entry, "token_route")))
            return node_error(item, reader->err,
                              "the logins '%s' and '%s' use the same service, so their requests "
                              "cannot be told apart; remove one",
                              other, name);

    int host_len = (int)strcspn(draft.spec.token_route, "/");

    draft.token_host = (struct node){
        .kind = NODE_TEXT,
        .text = arena_printf(reader->arena, "%.*s", host_len, draft.spec.token_route)};
    draft.token_path = draft.spec.token_route + host_len;
    for (enum token_kind kind = 0; kind < TOKEN_KIND_COUNT; kind++)
        TRY(add_binding(&draft, kind, item, sandbox->policy));
    texts_add(&sandbox->arena, &sandbox->logins, name);
    return RESULT_OK;
}

struct result read_logins(struct reader *reader, const struct node *list, struct sandbox *sandbox)
{
    CLEANUP(arena_free) struct arena scratch = {0};
    const struct node *known;

    if (!node_first(list))
        return RESULT_OK;
    TRY(load_logins(&scratch, &known, reader->err));
    ITEMS_FOREACH (item, list) {
        const char *name = "";

        TRY(read_text(reader, item, &name));
        if (!texts_contain(sandbox->logins, span_of(name)))
            TRY(add_login(reader, known, item, name, sandbox));
    }
    return RESULT_OK;
}

static struct result block_route(struct reader *reader, const char *route, struct sandbox *sandbox)
{
    const struct node *rule = node_of_text(reader->arena, route);

    return rule ? read_rules(reader, rule, USE_BLOCK, &sandbox->policy->block)
                : error_no_memory(reader->err);
}

struct result block_login(struct reader *reader, const char *name, struct sandbox *sandbox)
{
    CLEANUP(arena_free) struct arena scratch = {0};
    struct login_spec spec = {0};
    const struct node *known;

    TRY(load_logins(&scratch, &known, reader->err));
    TRY(read_spec(reader, node_get(known, name), &spec));
    TEXTS_FOREACH (route, spec.key_routes)
        TRY(block_route(reader, route, sandbox));
    return block_route(reader, arena_printf(reader->arena, "%s*", spec.token_route), sandbox);
}

static const struct rule *first_host(const struct sandbox *sandbox, const char *name)
{
    return policy_binding(sandbox->policy, token_name(name, TOKEN_ACCESS).text)->hosts.first;
}

const struct node *login_node(const struct sandbox *sandbox, const char *name)
{
    return first_host(sandbox, name)->node;
}

void describe_login(const struct sandbox *sandbox, const char *name, struct buffer *out)
{
    buffer_printf(out, "%s, at ", name);
    for (const struct rule *host = first_host(sandbox, name); host; host = host->next)
        buffer_printf(out, "%s%s", host->text, host->next ? ", " : "");
}

struct result login_names(struct arena *arena, const char ***names, struct error *err)
{
    const struct node *known;

    TRY(load_logins(arena, &known, err));
    NODES_FOREACH (entry, known)
        texts_add(arena, names, entry->key->text);
    return arena->failed ? error_no_memory(err) : RESULT_OK;
}
