#include "vault/sources/source.h"

#include "base/file.h"
#include "base/random.h"
#include "policy/binding.h"

#define CAPITALS_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
#define ALPHANUMERIC CAPITALS_AND_DIGITS "abcdefghijklmnopqrstuvwxyz"

enum {
    RANDOM_LEN_MIN = 16
};

struct result secret_value_clean(struct span *value, const char *name, const char *source,
                                 struct error *err)
{
    const char *fault = NULL;

    if (span_starts_with(*value, SPAN("\xef\xbb\xbf")))
        *value = span_after(*value, 3);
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
                           "secret '%s': the value in %s %s; put the key there alone, on one "
                           "line of UTF-8",
                           name, source, fault);
    return RESULT_OK;
}

struct result source_read(const struct secret_place *place, const char *name, struct buffer *bytes,
                          struct error *err)
{
    if (place->source == SECRET_FROM_FILE)
        return result_failed(file_read(place->location, 2 * (size_t)SECRET_LEN_MAX, bytes, err))
                   ? error_usage(err, "secret '%s': %s", name, err->text)
                   : RESULT_OK;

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
    return secret_value_clean(value, name, buffer_text(&source), err);
}

void make_placeholder(const struct secret_spec *spec, struct span value, struct buffer *out)
{
    struct span prefix = SPAN("");

    TEXTS_FOREACH (known, spec->prefixes)
        if (strlen(known) > prefix.len && span_starts_with(value, span_of(known)))
            prefix = span_of(known);
    if (prefix.len == 0 && spec->prefixes)
        prefix = span_of(spec->prefixes[0]);
    buffer_add(out, prefix);

    size_t len = value.len >= prefix.len + RANDOM_LEN_MIN ? value.len - prefix.len : RANDOM_LEN_MIN;
    char *room = buffer_reserve(out, len + 1);

    if (room) {
        random_text(room, len,
                    strcmp(spec->name, AWS_KEY_ID) == 0 ? CAPITALS_AND_DIGITS : ALPHANUMERIC);
        out->len += len;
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
