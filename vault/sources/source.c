#include "vault/sources/source.h"

#include "base/file.h"
#include "base/random.h"

#define ALPHANUMERIC "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

enum {
    RANDOM_LEN_MIN = 24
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

static struct result read_value(const struct secret_spec *spec, struct buffer *bytes,
                                struct span *value, struct error *err)
{
    CLEANUP(buffer_free) struct buffer source = {0};

    if (spec->source == SECRET_FROM_FILE) {
        if (result_failed(file_read(spec->location, 2 * (size_t)SECRET_LEN_MAX, bytes, err)))
            return error_usage(err, "secret '%s': %s", spec->name, err->text);
        *value = buffer_span(bytes);
    } else {
        const char *text = getenv(spec->location);

        if (!text)
            return error_usage(err,
                               "secret '%s': the variable %s is not set; export it with the "
                               "real key, then start keyweir",
                               spec->name, spec->location);
        *value = span_of(text);
        buffer_printf(&source, "the variable ");
    }
    buffer_printf(&source, "%s", spec->location);
    return secret_value_clean(value, spec->name, buffer_text(&source), err);
}

/* Clients check a key's prefix and length. Nothing else of the real one is given away. */
static void make_placeholder(const struct secret_spec *spec, struct span value, struct buffer *out)
{
    struct span prefix = SPAN("");

    TEXTS_FOREACH (known, spec->prefixes)
        if (strlen(known) > prefix.len && span_starts_with(value, span_of(known)))
            prefix = span_of(known);
    if (prefix.len == 0 && spec->prefixes)
        prefix = span_of(spec->prefixes[0]);
    buffer_add(out, prefix);

    size_t len = value.len > prefix.len + RANDOM_LEN_MIN ? value.len - prefix.len : RANDOM_LEN_MIN;
    char *room = buffer_reserve(out, len + 1);

    if (room) {
        random_text(room, len, ALPHANUMERIC);
        out->len += len;
    }
}

static struct result lease_one(const struct secret_spec *spec, struct leases *leases,
                               struct error *err)
{
    CLEANUP(buffer_free) struct buffer bytes = {0};
    CLEANUP(buffer_free) struct buffer placeholder = {0};
    struct span value = SPAN("");
    struct lease *lease;

    TRY(read_value(spec, &bytes, &value, err));
    if (spec->placeholder && span_find(span_of(spec->placeholder), value))
        return error_usage(err, "secret '%s': its placeholder holds the real value; make one up",
                           spec->name);
    if (spec->placeholder)
        buffer_add(&placeholder, span_of(spec->placeholder));
    else
        make_placeholder(spec, value, &placeholder);
    if (!*buffer_text(&placeholder))
        return error_no_memory(err);
    TRY(leases_put(leases, spec->name, buffer_text(&placeholder), value, &lease, err));
    return RESULT_OK;
}

struct result sources_lease_all(const struct sandbox *sandbox, struct leases *leases,
                                struct error *err)
{
    for (size_t i = 0; i < sandbox->secret_count; i++)
        TRY(lease_one(&sandbox->secrets[i], leases, err));
    return RESULT_OK;
}
