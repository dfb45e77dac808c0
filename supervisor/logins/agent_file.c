/* Writes the file in which the agent keeps its login, with placeholders for the tokens. */
#include <jansson.h>
#include <time.h>

#include "base/home_file.h"
#include "supervisor/logins/login_private.h"

enum {
    LIFETIME_IF_UNKNOWN_S = 60 * 60
};

/* These return NULL without memory. */

static json_t *words_of(const char *text)
{
    json_auto_t *words = json_array();

    for (struct span rest = span_of(text); rest.len;) {
        struct span word = span_split(&rest, ' ');

        if (json_array_append_new(words, json_stringn(word.data, word.len)) < 0)
            return NULL;
    }
    return json_incref(words);
}

/* What each $NAME in a login's `content` stands for. */
static json_t *values_of(const struct login_tokens *tokens)
{
    uint64_t expires = tokens->expires ? tokens->expires : tokens->obtained + LIFETIME_IF_UNKNOWN_S;
    char obtained[sizeof "2000-01-01T00:00:00Z"] = "";
    struct tm parts;

    if (gmtime_r(&(time_t){(time_t)tokens->obtained}, &parts))
        strftime(obtained, sizeof obtained, "%Y-%m-%dT%H:%M:%SZ", &parts);
    /* clang-format off */
    return json_pack("{ss? ss? ss? ss? ss? so ss sI}",
                     "access_token", tokens->placeholders[TOKEN_ACCESS],
                     "refresh_token", tokens->placeholders[TOKEN_REFRESH],
                     "id_token", tokens->placeholders[TOKEN_ID],
                     "account_id", tokens->details[DETAIL_ACCOUNT_ID],
                     "scope", tokens->details[DETAIL_SCOPE],
                     "scope_list", words_of(tokens->details[DETAIL_SCOPE]),
                     "obtained", obtained,
                     "expires_ms", (json_int_t)expires * 1000);
    /* clang-format on */
}

static void fill_in(const char *content, const json_t *values, struct buffer *out)
{
    struct span rest = span_of(content);

    for (buffer_add(out, span_split(&rest, '$')); rest.len;
         buffer_add(out, span_split(&rest, '$'))) {
        size_t name_len = strspn(rest.data, "abcdefghijklmnopqrstuvwxyz_");
        AUTO_FREE char *name = strndup(rest.data, name_len);
        AUTO_FREE char *value = json_dumps(json_object_get(values, name), JSON_ENCODE_ANY);

        out->failed |= !value;
        buffer_add(out, span_of(value));
        rest = span_after(rest, name_len);
    }
}

/* The agent keeps other things in that file too, so a file from an earlier run stays if it can.
 * Its placeholders work for as long as the login does. */
struct result login_add_agent_file(const struct login *login, struct error *err)
{
    CLEANUP(buffer_free) struct buffer content = {0};
    struct buffer *list = login->all->setup.home_files;
    struct home_file file = {
        .path = login->spec.file, .action = HOME_FILE_REMOVE, .mark = MARKER_TAG};

    if (login->state == LOGIN_SHARED) {
        json_auto_t *values = values_of(&login->tokens);

        fill_in(login->spec.content, values, &content);
        file = (struct home_file){.path = login->spec.file,
                                  .content = buffer_span(&content),
                                  .action = HOME_FILE_CREATE,
                                  .mark = login_tokens_identity(&login->tokens)};
    }
    home_file_encode(list, &file);
    return content.failed || list->failed ? error_no_memory(err) : RESULT_OK;
}
