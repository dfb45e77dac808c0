/* The handlers of /credential-vault. A change is made to a copy, which then replaces the vault. */
#include "api/opensandbox/routes.h"
#include "api/opensandbox/vault_binding.h"
#include "policy/binding.h"
#include "vault/sources/source.h"

enum {
    ENTRY_NAME_MAX = 128
};

enum vault_change {
    CHANGE_DELETE,
    CHANGE_REPLACE,
    CHANGE_ADD,
};

#define CREDENTIALS "credentials"
#define BINDINGS "bindings"

/* The two kinds of entry that a vault has. */
static const char *const kinds[] = {CREDENTIALS, BINDINGS, NULL};

static json_int_t revision_of(const json_t *object)
{
    return json_integer_value(json_field(object, "revision"));
}

static json_t *describe_entry(const json_t *vault, const char *name, const json_t *entry)
{
    if (json_field(entry, "value"))
        return json_pack("{s:s, s:s, s:I}", "name", name, "sourceType", "inline", "revision",
                         revision_of(entry));
    return json_pack("{s:s, s:I, s:O, s:O}", "name", name, "revision", revision_of(vault), "match",
                     json_field(entry, "match"), "auth", json_field(entry, "auth"));
}

/* Sorted by name. */
static json_t *describe_entries(const json_t *vault, const char *kind)
{
    json_t *list = json_array();
    const char *name;
    json_t *entry;

    json_object_foreach (json_field(vault, kind), name, entry) {
        size_t place = json_array_size(list);

        while (place && strcmp(json_field_text(json_array_get(list, place - 1), "name"), name) > 0)
            place--;
        json_array_insert_new(list, place, describe_entry(vault, name, entry));
    }
    return list;
}

static struct result answer_with(struct egress_request *request, json_t *answer, struct error *err)
{
    return (request->answer = answer) ? RESULT_OK : error_no_memory(err);
}

static struct result require_found(struct egress_request *request, const void *found,
                                   const char *message, struct error *err)
{
    if (found)
        return RESULT_OK;
    request->status = HTTP_NOT_FOUND;
    return error_set(err, "%s", message);
}

static struct result require_vault(struct egress_request *request, struct error *err)
{
    return require_found(request, request->egress->state.vault, "there is no vault; POST one first",
                         err);
}

struct result vault_get(struct egress_request *request, struct error *err)
{
    const json_t *vault = request->egress->state.vault;

    TRY(require_vault(request, err));
    return answer_with(request,
                       json_pack("{s:I, s:o, s:o}", "revision", revision_of(vault), CREDENTIALS,
                                 describe_entries(vault, CREDENTIALS), BINDINGS,
                                 describe_entries(vault, BINDINGS)),
                       err);
}

struct result vault_list(struct egress_request *request, struct error *err)
{
    const json_t *vault = request->egress->state.vault;
    const char *kind = request->routing.segments[0];

    TRY(require_vault(request, err));
    TRY(require_found(request, texts_contain(kinds, span_of(kind)) ? kind : NULL,
                      "there is no such path", err));
    return answer_with(request,
                       json_pack("{s:I, s:o}", "revision", revision_of(vault), kind,
                                 describe_entries(vault, kind)),
                       err);
}

struct result vault_get_entry(struct egress_request *request, struct error *err)
{
    const json_t *vault = request->egress->state.vault;
    const char *name = request->routing.segments[1];
    const json_t *entry = json_field(json_field(vault, request->routing.segments[0]), name);

    TRY(require_vault(request, err));
    TRY(require_found(request, entry, "the vault has nothing of that name", err));
    return answer_with(request, describe_entry(vault, name, entry), err);
}

static struct result read_credential(const json_t *given, const char *name, json_int_t revision,
                                     json_t **credential, struct error *err)
{
    const json_t *source = json_field(given, "source");
    struct span type = span_trim(span_of(json_field_text(source, "type")));
    struct span value = span_of(json_field_text(source, "value"));

    TRY(json_shape_check(given, "a credential", "s:name! o:source!", err));
    TRY(json_shape_check(source, "\"source\"", "s:type s:value!", err));
    if (type.len && !span_is(type, "inline"))
        return error_usage(err, "a source's \"type\" can only be \"inline\"");
    TRY(secret_value_clean(&value, name, "the request", err));
    *credential = json_pack("{s:s%, s:I}", "value", value.data, value.len, "revision", revision);
    return RESULT_OK;
}

/* `touched` has the names that this request has changed already. */
static struct result change_entry(struct egress_request *request, json_t *vault, const char *kind,
                                  enum vault_change change, const json_t *given, json_t *touched,
                                  struct error *err)
{
    struct span text = span_trim(span_of(change == CHANGE_DELETE ? json_string_value(given)
                                                                 : json_field_text(given, "name")));
    const char *name = arena_printf(&request->arena, "%.*s", SPAN_FORMAT(text));
    json_t *entries = json_field(vault, kind);
    json_auto_t *entry = NULL;

    if (!*name || text.len > ENTRY_NAME_MAX)
        return error_usage(err, "each of the %s needs a \"name\" of up to %d bytes", kind,
                           ENTRY_NAME_MAX);
    if (json_object_get(touched, name) || json_object_set_new(touched, name, json_true()) < 0)
        return error_usage(err, "'%s' appears twice among the %s; remove one", name, kind);
    if ((change == CHANGE_ADD) != !json_object_get(entries, name))
        return error_usage(err,
                           change == CHANGE_ADD ? "'%s' is among the %s already; use \"replace\""
                                                : "'%s' is not among the %s",
                           name, kind);
    if (change == CHANGE_DELETE)
        return result_from(json_object_del(entries, name) == 0);
    if (change == CHANGE_ADD && json_object_size(entries) == BINDINGS_MAX)
        return error_usage(err, "the vault holds at most %d %s", BINDINGS_MAX, kind);
    if (strcmp(kind, CREDENTIALS) == 0)
        TRY(read_credential(given, name, revision_of(vault), &entry, err));
    else if (result_failed(vault_binding_read(given, &entry, err)))
        return error_usage(err, "binding '%s': %s", name, err->text);
    return json_object_set(entries, name, entry) < 0 ? error_no_memory(err) : RESULT_OK;
}

static struct result change_entries(struct egress_request *request, json_t *vault, const char *kind,
                                    const json_t *changes, struct error *err)
{
    static const char *const keys[] = {
        [CHANGE_DELETE] = "delete", [CHANGE_REPLACE] = "replace", [CHANGE_ADD] = "add"};
    json_auto_t *touched = json_object();
    json_t *given;
    size_t index;

    if (changes)
        TRY(json_shape_check(changes, kind, "t:delete a:replace a:add", err));
    for (enum vault_change change = 0; change < COUNT_OF(keys); change++)
        json_array_foreach (json_field(changes, keys[change]), index, given)
            TRY(change_entry(request, vault, kind, change, given, touched, err));
    return RESULT_OK;
}

static struct result check_binding(const json_t *vault, const char *name, const json_t *binding,
                                   struct error *err)
{
    const char *others_name;
    json_t *other;
    json_t *use;
    size_t index;

    json_array_foreach (json_field(binding, "uses"), index, use)
        if (!json_field(json_field(vault, CREDENTIALS), json_field_text(use, "credential")))
            return error_usage(err, "the binding '%s' names a credential that the vault lacks",
                               name);
    json_object_foreach (json_field(vault, BINDINGS), others_name, other)
        if (other != binding && vault_bindings_overlap(binding, other))
            return error_usage(err,
                               "the bindings '%s' and '%s' match the same requests; give them "
                               "different hosts, methods or paths",
                               name, others_name);
    return RESULT_OK;
}

/* `vault` is NULL to delete the vault. */
static struct result put_in_force(struct egress_request *request, json_t *vault, struct error *err)
{
    struct egress_state next = request->egress->state;
    const char *name;
    json_t *binding;

    json_object_foreach (json_field(vault, BINDINGS), name, binding)
        TRY(check_binding(vault, name, binding, err));
    next.vault = vault;
    TRY(egress_switch(request->egress, next, err));
    return vault ? vault_get(request, err) : RESULT_OK;
}

struct result vault_create(struct egress_request *request, struct error *err)
{
    json_auto_t *vault = json_pack("{s:i, s:{}, s:{}}", "revision", 1, CREDENTIALS, BINDINGS);
    json_auto_t *given = NULL;

    TRY(json_body_parse(request->body, &given, err));
    TRY(json_shape_check(given, "a vault", "a:credentials a:bindings", err));
    if (request->egress->state.vault) {
        request->status = HTTP_CONFLICT;
        return error_set(err, "there is a vault already; PATCH or DELETE it");
    }
    TEXTS_FOREACH (kind, kinds) {
        json_auto_t *changes = json_pack("{s:O*}", "add", json_field(given, kind));

        TRY(vault && changes ? change_entries(request, vault, kind, changes, err)
                             : error_no_memory(err));
    }
    TRY(put_in_force(request, vault, err));
    request->status = HTTP_CREATED;
    return RESULT_OK;
}

struct result vault_patch(struct egress_request *request, struct error *err)
{
    const json_t *current = request->egress->state.vault;
    json_auto_t *given = NULL;

    TRY(json_body_parse(request->body, &given, err));
    TRY(json_shape_check(given, "a change", "i:expectedRevision o:credentials o:bindings", err));
    TRY(require_vault(request, err));

    const json_t *expected = json_field(given, "expectedRevision");
    json_auto_t *vault = json_pack("{s:I, s:o, s:o}", "revision", revision_of(current) + 1,
                                   CREDENTIALS, json_copy(json_field(current, CREDENTIALS)),
                                   BINDINGS, json_copy(json_field(current, BINDINGS)));

    if (!vault)
        return error_no_memory(err);
    if (expected && json_integer_value(expected) != revision_of(current)) {
        request->status = HTTP_CONFLICT;
        return error_set(err, "the vault is at revision %lld; read it again", revision_of(current));
    }
    TEXTS_FOREACH (kind, kinds)
        TRY(change_entries(request, vault, kind, json_field(given, kind), err));
    return put_in_force(request, vault, err);
}

struct result vault_delete(struct egress_request *request, struct error *err)
{
    TRY(require_vault(request, err));
    TRY(put_in_force(request, NULL, err));
    request->status = HTTP_NO_CONTENT;
    return RESULT_OK;
}
