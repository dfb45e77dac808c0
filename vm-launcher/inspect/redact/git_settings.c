/* Redacts git's configuration, so that git can still read it. */
#include "base/texts.h"
#include "policy/files/key_shapes.h"
#include "vm-launcher/inspect/redact/git_config.h"
#include "vm-launcher/inspect/redact/redact_private.h"

static bool is_key_setting(const struct redaction *redaction,
                           const struct git_config_reader *setting)
{
    static const char *const keys[] = {"extraHeader", "smtpPass", NULL};
    struct span value = buffer_span(&setting->value);

    if (span_is_nocase(setting->section, "alias") || span_starts_with(value, SPAN("!")))
        return false;
    if (texts_contain_nocase(keys, setting->key))
        return value.len && !stands_for_key(redaction, value);
    return names_credential(setting->key) && is_key_value(redaction, setting->key, value);
}

/* A branch's name may have any shape. */
static bool names_refs(const struct git_config_reader *setting)
{
    static const char *const keys[] = {"merge", "fetch", "push", "branch", NULL};

    return texts_contain_nocase(keys, setting->key);
}

static void redact_setting(const struct redaction *redaction,
                           const struct git_config_reader *setting)
{
    CLEANUP(buffer_free) struct buffer shown = {0};
    struct span value = buffer_span(&setting->value);
    struct redaction of_value = *redaction;

    of_value.out = &shown;
    if (is_key_setting(redaction, setting))
        buffer_add(&shown, key_value_remainder(redaction, value));
    else if (names_refs(setting))
        redact_logins(&of_value, value);
    else
        redact_free_text(&of_value, value);
    redaction->out->failed |= shown.failed || setting->value.failed;
    if (span_equal(buffer_span(&shown), value)) {
        buffer_add(redaction->out, setting->item);
    } else if (shown.len) {
        buffer_printf(redaction->out, "%.*s = ", SPAN_FORMAT(setting->key));
        git_config_add_value(redaction->out, buffer_span(&shown));
    }
}

/* Comments may hold settings that were once in use. */
static void redact_comments(const struct redaction *redaction, struct span text)
{
    if (!redact_entries(redaction, text, DOTENV_SETTINGS))
        buffer_add(redaction->out, SPAN("\n"));
}

void redact_git_settings(const struct redaction *redaction, struct span text)
{
    CLEANUP(git_config_reader_free) struct git_config_reader reader = {.rest = text};
    size_t done = 0;

    while (git_config_next(&reader)) {
        size_t start = (size_t)(reader.item.data - text.data);

        redact_comments(redaction, span_bytes(text.data + done, start - done));
        if (reader.key.len)
            redact_setting(redaction, &reader);
        else
            redact_logins(redaction, reader.item);
        done = start + reader.item.len;
    }
    redact_comments(redaction, span_after(text, done));
}
