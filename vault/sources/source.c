/* Reads values from variables and files, checks them, and makes their placeholders. */
#include "vault/sources/source.h"

#include <ctype.h>

#include "base/file.h"
#include "base/random.h"
#include "base/sha256.h"
#include "policy/binding.h"
#include "policy/files/dotenv.h"

#define CAPITALS_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
#define ALPHANUMERIC CAPITALS_AND_DIGITS "abcdefghijklmnopqrstuvwxyz"

enum {
    RANDOM_LEN_MIN = 16,
    SETTING_NAME_LEN_MAX = 64,
    DOTENV_SIZE_MAX = 1 << 20,
};

static struct result clean_value(struct span *value, const char *source, struct error *err)
{
    const char *fault = NULL;

    *value = span_without_bom(*value);
    while (span_ends_with(*value, SPAN("\n")) || span_ends_with(*value, SPAN("\r")))
        value->len--;
    *value = span_trim(*value);
    if (value->len < SECRET_LEN_MIN)
        fault = value->len ? "is shorter than 8 bytes, too short to mask" : "is empty";
    if (value->len > SECRET_LEN_MAX)
        fault = "is longer than 16 KiB";
    for (size_t i = 0; i < value->len; i++)
        if ((uint8_t)value->data[i] < ' ' || value->data[i] == 0x7f)
            fault = "has a control character";
    if (span_find(*value, SPAN("\n")))
        fault = "has more than one line";
    if (span_find(*value, SPAN("\0")))
        fault = "has NUL bytes, as UTF-16 does";
    if (fault)
        return error_usage(err,
                           "the value in %s %s; put the key there alone, on one "
                           "line of UTF-8",
                           source, fault);
    return RESULT_OK;
}

/* The name that a line of a settings file starts with. */
static struct span leading_name(struct span line)
{
    size_t len = 0;

    while (len < line.len && (isalnum((uint8_t)line.data[len]) || strchr("_-.", line.data[len])))
        len++;
    return span_first(line, len);
}

/* True for API_KEY, db_password and authToken; false for the "sv" of a signed query. */
static bool is_name_of_setting(struct span name)
{
    static const char *const endings[] = {"key", "token", "secret", "password", NULL};
    bool has_lower = false;

    TEXTS_FOREACH (ending, endings)
        if (name.len >= strlen(ending) &&
            span_is_nocase(span_after(name, name.len - strlen(ending)), ending))
            return true;
    for (size_t i = 0; i < name.len; i++)
        has_lower |= islower((uint8_t)name.data[i]) != 0;
    return !has_lower || span_find(name, SPAN("_"));
}

static bool is_word(struct span name)
{
    for (size_t i = 0; i < name.len; i++)
        if (!isalpha((uint8_t)name.data[i]))
            return false;
    return true;
}

/* True for a signed query and a connection string. */
static bool has_more_fields(struct span text)
{
    return span_find(text, SPAN("&")) || span_find(text, SPAN(";"));
}

static bool is_assignment(struct span line)
{
    /* The syntax of shells, JSON, .npmrc and .netrc. */
    static const char *const marks[] = {"=\"", "='", " = ", "\": ", ":_auth", " password ", NULL};
    struct span name = leading_name(line);
    struct span rest = span_after(line, name.len);

    TEXTS_FOREACH (mark, marks)
        if (span_find(line, span_of(mark)))
            return true;
    /* Atlassian's tokens have a '=' before their checksum. */
    if (name.len == 0 || name.len > SETTING_NAME_LEN_MAX)
        return false;
    if (span_is(name, "export") || span_is(name, "set") || span_is(name, "machine"))
        return span_starts_with(rest, SPAN(" "));
    if (span_starts_with(rest, SPAN(": ")) || span_starts_with(rest, SPAN(" =")))
        return true;
    /* Base64 and Base32 end in up to six '=', and have none before. */
    return span_starts_with(rest, SPAN("=")) && !span_starts_with(SPAN("======"), rest) &&
           (is_name_of_setting(name) || (is_word(name) && !has_more_fields(rest)));
}

static bool is_enclosed(struct span text, char first, char last)
{
    return text.len >= 2 && text.data[0] == first && text.data[text.len - 1] == last;
}

/* If the line is a key with something around it, the words that say so; else NULL. */
static const char *wrapping_of(struct span line)
{
    if ((is_enclosed(line, '{', '}') || is_enclosed(line, '[', ']')) &&
        (span_find(line, SPAN("\"")) || span_find(line, SPAN(": "))))
        return "is JSON";
    if (is_enclosed(line, '"', '"') || is_enclosed(line, '\'', '\''))
        return "is in quotes";
    if (is_assignment(line))
        return "is a line of settings, such as NAME=value";
    if (span_starts_with(line, SPAN("# ")) || span_find(line, SPAN(" # ")))
        return "has a comment";
    if ((span_starts_with(line, SPAN("https://")) || span_starts_with(line, SPAN("http://"))) &&
        span_find(line, SPAN("@")))
        return "is a URL with a login";
    return NULL;
}

struct result source_clean_line(struct span *value, const char *source, struct error *err)
{
    TRY(clean_value(value, source, err));
    if (wrapping_of(*value))
        return error_usage(err,
                           "the value in %s %s, and all of it would be sent as the "
                           "key; put the key there alone",
                           source, wrapping_of(*value));
    return RESULT_OK;
}

struct result secret_value_clean(struct span *value, const char *name, const char *source,
                                 struct error *err)
{
    if (result_failed(clean_value(value, source, err)))
        return error_usage(err, "secret '%s': %s", name, err->text);
    return RESULT_OK;
}

struct result secret_line_clean(struct span *value, const char *name, const char *source,
                                struct error *err)
{
    if (result_failed(source_clean_line(value, source, err)))
        return error_usage(err, "secret '%s': %s", name, err->text);
    return RESULT_OK;
}

static struct result read_dotenv(const char *path, const char *name, struct buffer *bytes,
                                 struct error *err)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    struct dotenv_entry entry;

    TRY(file_read(path, DOTENV_SIZE_MAX, &text, err));
    if (span_find(buffer_span(&text), SPAN("\0")))
        return error_set(err, "%s has NUL bytes, as UTF-16 does; save it as UTF-8", path);
    if (!dotenv_find(buffer_span(&text), name, &entry))
        return error_set(err, "%s does not set it; add a line %s=KEY there", path, name);
    if (!entry.quote && entry.value.len && strchr("\"'`", entry.value.data[0]))
        return error_set(err, "its quotes in %s do not enclose the whole value; correct them",
                         path);
    if (entry.quote != '\'' &&
        (span_starts_with(entry.value, SPAN("$")) || span_find(entry.value, SPAN("${"))))
        return error_set(err,
                         "its value in %s refers to a variable or a command, which keyweir does "
                         "not expand; write the key itself there, in single quotes if it has a '$'",
                         path);
    dotenv_add_value(bytes, &entry);
    return bytes->failed ? error_no_memory(err) : RESULT_OK;
}

struct result source_read(const struct secret_place *place, const char *name, struct buffer *bytes,
                          struct error *err)
{
    if (place->source != SECRET_FROM_ENV) {
        struct result read =
            place->source == SECRET_FROM_DOTENV
                ? read_dotenv(place->location, name, bytes, err)
                : file_read(place->location, 2 * (size_t)SECRET_LEN_MAX, bytes, err);

        return result_failed(read) ? error_usage(err, "secret '%s': %s", name, err->text)
                                   : RESULT_OK;
    }

    const char *text = getenv(place->location);

    if (!text)
        return error_usage(err,
                           "secret '%s': the variable %s is not set; export it with the real key, "
                           "then start keyweir",
                           name, place->location);
    buffer_add(bytes, span_of(text));
    return RESULT_OK;
}

struct result source_read_line(const struct secret_place *place, const char *name,
                               struct buffer *bytes, struct span *value, struct error *err)
{
    CLEANUP(buffer_free) struct buffer source = {0};

    TRY(source_read(place, name, bytes, err));
    *value = buffer_span(bytes);
    buffer_printf(&source, "%s%s", place->source == SECRET_FROM_ENV ? "the variable " : "",
                  place->location);
    /* A variable is the way to give a key that really has such a form. */
    if (place->source != SECRET_FROM_FILE && !span_is(leading_name(*value), name))
        return secret_value_clean(value, name, buffer_text(&source), err);
    if (!result_failed(secret_line_clean(value, name, buffer_text(&source), err)))
        return RESULT_OK;
    if (place->source == SECRET_FROM_FILE &&
        dotenv_find(buffer_span(bytes), name, &(struct dotenv_entry){0}))
        return error_usage(err, "%s; or to read the line that sets %s, write 'from: dotenv:%s'",
                           err->text, name, place->location);
    return RESULT_FAILED;
}

/* Adds the prefix that the placeholder keeps, and returns how many characters must follow it. */
static size_t add_prefix(const struct secret_spec *spec, struct span value, struct buffer *out)
{
    struct span prefix = SPAN("");

    TEXTS_FOREACH (known, spec->prefixes)
        if (strlen(known) > prefix.len && span_starts_with(value, span_of(known)))
            prefix = span_of(known);
    if (prefix.len == 0 && spec->prefixes)
        prefix = span_of(spec->prefixes[0]);
    buffer_add(out, prefix);
    return value.len >= prefix.len + RANDOM_LEN_MIN ? value.len - prefix.len : RANDOM_LEN_MIN;
}

static const char *alphabet_of(const struct secret_spec *spec)
{
    return strcmp(spec->name, AWS_KEY_ID) == 0 ? CAPITALS_AND_DIGITS : ALPHANUMERIC;
}

void make_placeholder(const struct secret_spec *spec, struct span value, struct buffer *out)
{
    size_t len = add_prefix(spec, value, out);
    char *room = buffer_reserve(out, len + 1);

    if (room) {
        random_text(room, len, alphabet_of(spec));
        out->len += len;
    }
}

void derive_placeholder(const struct secret_spec *spec, struct span value, const char *seed,
                        struct buffer *out)
{
    const char *alphabet = alphabet_of(spec);
    size_t len = add_prefix(spec, value, out);

    for (size_t done = 0; done < len; done += SHA256_SIZE) {
        CLEANUP(buffer_free) struct buffer input = {0};

        buffer_printf(&input, "%s\n%s\n%zu", seed, spec->name, done);
        out->failed |= input.failed;

        struct sha256 digest = sha256_of(buffer_span(&input));

        for (size_t i = 0; i < SHA256_SIZE && done + i < len; i++)
            buffer_add(out, span_bytes(alphabet + digest.bytes[i] % strlen(alphabet), 1));
    }
}

struct result source_lease(const struct secret_spec *spec, struct span value, struct leases *leases,
                           struct lease **lease, struct error *err)
{
    CLEANUP(buffer_free) struct buffer placeholder = {0};

    if (spec->placeholder && span_find(span_of(spec->placeholder), value))
        return error_usage(err, "secret '%s': its placeholder holds the real value; make one up",
                           spec->name);
    if (spec->placeholder)
        buffer_add(&placeholder, span_of(spec->placeholder));
    else
        make_placeholder(spec, value, &placeholder);
    if (!*buffer_text(&placeholder))
        return error_no_memory(err);
    return leases_put(leases, spec->name, buffer_text(&placeholder), value, lease, err);
}

struct result sources_lease_all(const struct sandbox *sandbox, struct leases *leases,
                                struct error *err)
{
    for (size_t i = 0; i < sandbox->secret_count; i++) {
        CLEANUP(buffer_free) struct buffer bytes = {0};
        const struct secret_spec *spec = &sandbox->secrets[i];
        struct span value = SPAN("");
        struct lease *lease;

        if (spec->from.source == SECRET_FROM_VAULT ||
            (spec->is_optional && span_of(getenv(spec->from.location)).len == 0))
            continue;
        TRY(source_read_line(&spec->from, spec->name, &bytes, &value, err));
        TRY(source_lease(spec, value, leases, &lease, err));
    }
    return RESULT_OK;
}
