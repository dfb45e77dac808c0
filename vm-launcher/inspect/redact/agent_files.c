/* Takes the keys out of one of the user's files for an agent: settings, instructions or a skill. */
#include <ctype.h>

#include "base/charset.h"
#include "policy/files/key_shapes.h"
#include "vm-launcher/inspect/redact/redact_private.h"

size_t quoted_length(struct span text)
{
    size_t len = 1;

    while (len < text.len && text.data[len] != text.data[0] && text.data[len] != '\n')
        len += text.data[0] == '"' && text.data[len] == '\\' ? 2 : 1;
    return len < text.len ? len + 1 : text.len;
}

/* Such as {env:TOKEN}, $TOKEN, or the name of the variable in env_key = "ACME_API_KEY". */
static bool refers_to_variable(struct span name, struct span value)
{
    bool is_name = span_find(value, SPAN("_")) &&
                   (contains_any_nocase(name, (const char *[]){"env_", "_env", NULL}) &&
                    !isupper((uint8_t)name.data[0]));

    for (size_t i = 0; is_name && i < value.len; i++)
        is_name = isupper((uint8_t)value.data[i]) || is_one_of(value.data[i], "_0123456789");
    return is_name || (span_starts_with(value, SPAN("{env:")) && span_ends_with(value, SPAN("}")) &&
                       length_before(value, "}") == value.len - 1);
}

bool setting_holds_key(const struct redaction *redaction, struct span name, struct span value)
{
    CLEANUP(buffer_free) struct buffer rest = {0};
    struct redaction trial = *redaction;

    if (refers_to_variable(name, value) || asset_length(value) == value.len)
        return false;
    /* Data calls a field's or a keyboard's key so too. */
    if (span_is(name, "key") && value.len < KEY_LEN_MIN)
        name = SPAN("");
    if (span_is_nocase(name, "Authorization"))
        name = SPAN("token");
    if (is_key_value(redaction, name, value))
        return true;
    trial.out = &rest;
    redact_free_text(&trial, value);
    return !span_equal(buffer_span(&rest), value);
}

/* In prose and code only a key's shape counts. A name does not, as in `token = read_token()`. */
static void redact_prose(const struct redaction *redaction, struct span text)
{
    CLEANUP(buffer_free) struct buffer without_armour = {0};
    CLEANUP(buffer_free) struct buffer without_logins = {0};
    struct redaction step = *redaction;

    remove_armoured_keys(&without_armour, text);
    step.out = &without_logins;
    redact_logins(&step, buffer_span(&without_armour));
    redaction->out->failed |= without_armour.failed || without_logins.failed;
    redact_key_shapes(redaction, buffer_span(&without_logins));
}

enum file_verdict redact_agent_file(const struct agent_file *file,
                                    const struct declared_secret *secrets, bool *had_keys,
                                    struct buffer *out)
{
    CLEANUP(buffer_free) struct buffer whole = {0};
    const struct redaction redaction = {.secrets = secrets, .keeps_templates = true, .out = out};
    struct span name = span_of(basename(file->path));
    bool is_json = span_ends_with(name, SPAN(".json")) || span_ends_with(name, SPAN(".jsonc"));

    buffer_add(&whole, file->bytes);
    if (!put_placeholders(&whole, secrets) || whole.failed)
        return FILE_HIDDEN;

    struct span text = buffer_span(&whole);

    /* Text in UTF-16 cannot be searched. */
    if (!is_text(text))
        return span_equal(text, file->bytes) && !is_json && !holds_private_key(name, text) &&
                       !span_starts_with(text, SPAN("\xff\xfe")) &&
                       !span_starts_with(text, SPAN("\xfe\xff"))
                   ? FILE_AS_IS
                   : FILE_HIDDEN;

    struct span body = span_without_bom(text);

    if (span_ends_with(name, SPAN(".toml")) && file->without) {
        redact_agent_toml(&redaction, body, file->without, had_keys);
    } else if (!is_json || !redact_agent_json(&redaction, body, file, had_keys)) {
        if (is_json && file->without)
            return FILE_HIDDEN;
        redact_prose(&redaction, text);
        *had_keys = !span_equal(buffer_span(out), text);
    }
    return out->failed ? FILE_HIDDEN : FILE_REDACTED;
}
