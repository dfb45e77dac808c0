/* microsandbox's `secrets`. One that has a setting that we cannot read is left out whole, since the
 * setting may restrict it. */
#include "policy/compat/draft.h"

static struct result add_injected(struct import_draft *draft, const struct node *list,
                                  json_t *places)
{
    static const char *const ours[] = {"header:*", "header:Authorization", "query:*"};
    struct reader reader = {.arena = &draft->arena, .folder = ".", .err = draft->err};
    bool is_named[COUNT_OF(ours)] = {false};

    ITEMS_FOREACH (item, list) {
        unsigned choice = 0;

        if (!node_is_set(item))
            continue;
        TRY(read_choice(&reader, item, "headers basic_auth query_params", &choice));
        is_named[choice] = true;
        json_array_append_new(places, json_string(ours[choice]));
    }
    if (is_named[1] && !is_named[0])
        draft_note_loss(draft, list,
                        "'basic_auth' becomes the Authorization header, whatever its scheme");
    return RESULT_OK;
}

static struct result add_substituted(struct import_draft *draft, const struct node *map,
                                     json_t *places)
{
    struct reader reader = {.arena = &draft->arena, .folder = ".", .err = draft->err};
    const char **fields = NULL;
    bool in_headers = true;
    bool in_query = false;
    bool in_body = false;

    TRY(read_keys(&reader, map, "headers header_fields query body"));
    TRY(read_flag(&reader, node_get(map, "headers"), &in_headers));
    TRY(read_flag(&reader, node_get(map, "query"), &in_query));
    TRY(read_flag(&reader, node_get(map, "body"), &in_body));
    TRY(read_texts(&reader, node_get(map, "header_fields"), &fields));
    if (in_headers && !fields)
        json_array_append_new(places, json_string("header:*"));
    TEXTS_FOREACH (field, in_headers ? fields : NULL)
        if (strcmp(field, "*") != 0)
            json_array_append_new(places, json_sprintf("header:%s", field));
    if (in_query)
        json_array_append_new(places, json_string("query:*"));
    if (in_body) {
        json_array_append_new(places, json_string("form:*"));
        draft_note_loss(draft, node_get(map, "body"),
                        "of bodies, only URL-encoded forms get a secret");
    }
    return RESULT_OK;
}

static struct result add_places(struct import_draft *draft, const struct node *theirs,
                                json_t *places)
{
    const struct node *inject = node_get(theirs, "inject");
    const struct node *substitution = node_get(theirs, "substitution");

    if (node_is_set(inject) && node_is_set(substitution))
        return error_usage(draft->err, "it has both 'inject' and 'substitution'");
    TRY(node_is_set(inject) ? add_injected(draft, inject, places)
                            : add_substituted(draft, substitution, places));
    return json_array_size(places) ? RESULT_OK
                                   : error_usage(draft->err, "no part of a request may have it");
}

static struct result set_source(struct import_draft *draft, const struct node *theirs,
                                json_t *secret)
{
    const struct node *value = node_get(theirs, "value");
    struct span text = span_of(node_text(value));

    if (node_is_set(value) && value->kind != NODE_TEXT) {
        if (!node_get(value, "$msb_env") || value->children->next)
            return error_usage(draft->err, "its 'value' is neither text nor a variable");
        json_object_set_new(secret, "from",
                            json_sprintf("env:%s", node_text(node_get(value, "$msb_env"))));
    } else if (span_starts_with(text, SPAN("${")) && span_ends_with(text, SPAN("}"))) {
        json_object_set_new(secret, "from",
                            json_sprintf("env:%.*s", (int)text.len - 3, text.data + 2));
    } else if (text.len) {
        draft_note_loss(draft, value, "the value of %s is left out; export it in that variable",
                        theirs->key->text);
    }
    return RESULT_OK;
}

static struct result convert(struct import_draft *draft, const struct node *theirs, json_t *secret)
{
    struct reader reader = {.arena = &draft->arena, .folder = ".", .err = draft->err};
    const char *action = node_text(node_get(theirs, "violation_action"));
    bool requires_tls = true;

    TRY(read_keys(&reader, theirs,
                  "value allow inject substitution require_tls_identity violation_action "
                  "placeholder passthrough"));
    TRY(set_source(draft, theirs, secret));
    TRY(add_places(draft, theirs, json_object_get(secret, "in")));
    if (json_array_size(json_object_get(secret, "hosts")) == 0)
        return error_usage(draft->err, "no host may have it");
    if (strcasestr(action, "terminate"))
        json_object_set_new(secret, "on_misuse", json_string("kill"));
    TRY(read_flag(&reader, node_get(theirs, "require_tls_identity"), &requires_tls));
    if (!requires_tls)
        draft_note_loss(draft, node_get(theirs, "require_tls_identity"),
                        "%s is only ever sent over verified TLS", theirs->key->text);
    draft_note_other_keys(draft, theirs,
                          "value allow inject substitution require_tls_identity violation_action");
    return RESULT_OK;
}

void import_microsandbox_secret(struct import_draft *draft, const struct node *theirs, json_t *ours)
{
    const char *name = theirs->key->text;
    json_auto_t *secret =
        json_pack("{s:s, s:o, s:[]}", "name", name, "hosts",
                  import_microsandbox_hosts(draft, node_get(theirs, "allow")), "in");

    if (!result_failed(convert(draft, theirs, secret)))
        draft_append(draft, ours, "secrets", json_incref(secret), theirs);
    else
        draft_note_loss(draft, theirs, "%s is left out: %s", name, error_cause(draft->err));
}
