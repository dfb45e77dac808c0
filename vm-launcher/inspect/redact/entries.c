/* Redacts dotenv files and tools' settings, entry by entry. */
#include "base/charset.h"
#include "base/texts.h"
#include "vm-launcher/inspect/redact/redact_private.h"

/* As in .envrc: TOKEN=$(pass show token). */
static bool is_command(const struct dotenv_entry *entry)
{
    return entry->quote != '\'' && span_starts_with(entry->value, SPAN("$(")) &&
           span_ends_with(entry->value, SPAN(")"));
}

/* curl's options. */
static bool is_login(const struct dotenv_entry *entry, enum dotenv_dialect dialect)
{
    static const char *const logins[] = {"-u",           "--user",     "user", "-U",
                                         "--proxy-user", "proxy-user", NULL};

    return dialect == DOTENV_SETTINGS &&
           ((texts_contain(logins, entry->name) && span_find(entry->value, SPAN(":"))) ||
            span_ends_with(entry->name, SPAN("oauth2-bearer")));
}

bool opens_block(const struct dotenv_entry *entry, enum dotenv_dialect dialect)
{
    static const char *const openers[] = {"{", "[", "(", "|", "|-", "|+", ">", ">-", NULL};
    struct span value = entry->value;

    return !entry->quote && !entry->is_commented_out &&
           (texts_contain(openers, value) ||
            (dialect == DOTENV_SETTINGS &&
             (span_starts_with(value, SPAN("<<")) ||
              (is_one_of(value.data[0], "[{") && length_before(value, "]}") == value.len))));
}

/* TOML and HCL need a value of the same kind. */
static struct span empty_value(const struct dotenv_entry *entry, enum dotenv_dialect dialect)
{
    if (dialect != DOTENV_SETTINGS || entry->quote)
        return SPAN("");
    return entry->value.data[0] == '['   ? SPAN("[]")
           : entry->value.data[0] == '{' ? SPAN("{}")
                                         : SPAN("");
}

static struct span replacement(const struct redaction *redaction, const struct dotenv_entry *entry,
                               enum dotenv_dialect dialect)
{
    const struct declared_secret *secret = secret_of_variable(redaction, entry->name);
    struct span remainder = key_value_remainder(redaction, entry->value);

    if (secret && !entry->is_commented_out)
        return span_of(secret->placeholder);
    return remainder.len ? remainder : empty_value(entry, dialect);
}

bool redact_entries(const struct redaction *redaction, struct span text,
                    enum dotenv_dialect dialect)
{
    struct span rest = text;
    struct dotenv_entry entry;
    size_t done = 0;

    while (dotenv_next(&rest, dialect, &entry)) {
        if (is_command(&entry) ||
            !(is_key_value(redaction, entry.name, entry.value) || is_login(&entry, dialect)))
            continue;
        if (opens_block(&entry, dialect))
            return false;

        size_t start = (size_t)(entry.value.data - text.data);

        redact_free_text(redaction, span_bytes(text.data + done, start - done));
        buffer_add(redaction->out, replacement(redaction, &entry, dialect));
        done = start + entry.value.len;
    }
    redact_free_text(redaction, span_after(text, done));
    return true;
}
