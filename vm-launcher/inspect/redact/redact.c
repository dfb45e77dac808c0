#include "vm-launcher/inspect/redact/redact_private.h"

bool put_placeholders(struct buffer *text, const struct declared_secret *secrets)
{
    for (const struct declared_secret *secret = secrets; secret; secret = secret->next) {
        struct buffer next = {.failed = text->failed};

        fingerprint_replace(&next, buffer_span(text), &secret->fingerprint,
                            span_of(secret->placeholder));
        buffer_free(text);
        *text = next;
        if (text->len > REDACTED_COPY_SIZE_MAX)
            return false;
    }
    return true;
}

bool is_text(struct span bytes)
{
    return !span_find(bytes, SPAN("\0")) && !span_starts_with(bytes, SPAN("\xff\xfe")) &&
           !span_starts_with(bytes, SPAN("\xfe\xff"));
}

static bool redact_text(const struct redaction *redaction, enum content_kind content,
                        struct span text)
{
    CLEANUP(buffer_free) struct buffer without_keys = {0};

    remove_armoured_keys(&without_keys, text);
    redaction->out->failed |= without_keys.failed;
    if (content != CONTENT_GIT_CONFIG)
        return redact_entries(redaction, buffer_span(&without_keys),
                              content == CONTENT_DOTENV ? DOTENV_VARIABLES : DOTENV_SETTINGS);
    redact_git_settings(redaction, buffer_span(&without_keys));
    return true;
}

enum file_verdict redact_file(const struct inspected_file *file,
                              const struct declared_secret *secrets, struct buffer *out)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    const struct redaction redaction = {
        .secrets = secrets, .drops_whole_logins = file->content == CONTENT_GIT_CONFIG, .out = out};

    if (!file->bytes.len || file->content == CONTENT_UNCHECKED)
        return FILE_AS_IS;
    if (file->content == CONTENT_CREDENTIALS)
        return FILE_HIDDEN;
    buffer_add(&text, file->bytes);

    bool fits = put_placeholders(&text, secrets);

    out->failed |= text.failed;
    if (!fits || text.failed)
        return FILE_HIDDEN;
    if (file->content == CONTENT_MAYBE_KEY)
        return span_equal(buffer_span(&text), file->bytes) &&
                       !holds_private_key(span_of(basename(file->path)), file->bytes)
                   ? FILE_AS_IS
                   : FILE_HIDDEN;
    if (!is_text(file->bytes) || !redact_text(&redaction, file->content, buffer_span(&text)) ||
        out->failed || out->len > REDACTED_COPY_SIZE_MAX)
        return FILE_HIDDEN;
    return span_equal(buffer_span(out), file->bytes) ? FILE_AS_IS : FILE_REDACTED;
}
