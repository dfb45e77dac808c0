/* Names a login's tokens, and carries its description inside a policy. */
#include "policy/login.h"

#include <stdio.h>

#include "base/nvlist.h"

const char *token_field(enum token_kind kind)
{
    static const char *const fields[] = {[TOKEN_ACCESS] = "access_token",
                                         [TOKEN_REFRESH] = "refresh_token",
                                         [TOKEN_ID] = "id_token"};

    return fields[kind];
}

struct token_name token_name(const char *login, enum token_kind kind)
{
    static const char *const endings[] = {
        [TOKEN_ACCESS] = "", [TOKEN_REFRESH] = ":refresh", [TOKEN_ID] = ":id"};
    struct token_name name;

    snprintf(name.text, sizeof name.text, LOGIN_PREFIX "%.*s%s", LOGIN_NAME_LEN_MAX, login,
             endings[kind]);
    return name;
}

struct span login_of_token(const char *name)
{
    struct span rest = span_after(span_of(name), strlen(LOGIN_PREFIX));

    return span_starts_with(span_of(name), SPAN(LOGIN_PREFIX)) ? span_split(&rest, ':') : SPAN("");
}

void login_spec_encode(const struct login_spec *spec, struct buffer *out)
{
    nv_add_text(out, "name", spec->name);
    nv_add_text(out, "token_route", spec->token_route);
    nv_add_texts(out, "key_route", spec->key_routes);
    nv_add_text(out, "unneeded_key", spec->unneeded_key);
    nv_add_texts(out, "logout_route", spec->logout_routes);
    nv_add_texts(out, "prefix", spec->prefixes);
    nv_add_texts(out, "kept_member", spec->kept_members);
    nv_add_texts(out, "kept_claim", spec->kept_claims);
    nv_add_texts(out, "account", spec->account_path);
    nv_add_texts(out, "organization", spec->organization_path);
    nv_add_texts(out, "account_id", spec->account_id_path);
    nv_add_number(out, "callback_port", spec->callback_port);
    nv_add_text(out, "file", spec->file);
    nv_add_text(out, "content", spec->content);
}

struct result login_spec_decode(struct span bytes, struct arena *arena, struct login_spec *spec)
{
    struct nv_reader in = nv_read(bytes);

    *spec = (struct login_spec){
        .name = nv_text(&in, "name"),
        .token_route = nv_text(&in, "token_route"),
        .key_routes = nv_texts(&in, "key_route", arena),
        .unneeded_key = nv_optional_text(&in, "unneeded_key"),
        .logout_routes = nv_texts(&in, "logout_route", arena),
        .prefixes = nv_texts(&in, "prefix", arena),
        .kept_members = nv_texts(&in, "kept_member", arena),
        .kept_claims = nv_texts(&in, "kept_claim", arena),
        .account_path = nv_texts(&in, "account", arena),
        .organization_path = nv_texts(&in, "organization", arena),
        .account_id_path = nv_texts(&in, "account_id", arena),
        .callback_port = (uint32_t)nv_number(&in, "callback_port", UINT16_MAX),
        .file = nv_text(&in, "file"),
        .content = nv_text(&in, "content"),
    };
    return result_from(!in.failed && !arena->failed);
}
