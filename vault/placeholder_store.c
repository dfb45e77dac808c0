/* Reads, writes and applies stored placeholders. */
#include "vault/placeholder_store.h"

#include "base/clock.h"
#include "base/text.h"
#include "base/texts.h"

enum {
    DISK_PLACEHOLDER_LEN_MIN = 16,
    MS_PER_S = 1000,
};

/* The entry's strings are borrowed from `json`. Its `text` is NULL if the entry is unfit. */
static struct stored_placeholder read_entry(const json_t *json, enum placeholder_format format)
{
    if (format == PLACEHOLDERS_OF_DISK) {
        bool is_fit = json_string_length(json) >= DISK_PLACEHOLDER_LEN_MIN &&
                      is_plain_name(json_string_value(json), SECRET_LEN_MAX);

        return (struct stored_placeholder){.text = is_fit ? json_string_value(json) : NULL};
    }

    const json_t *text = json_object_get(json, "placeholder");

    return (struct stored_placeholder){
        .text = json_string_length(text) ? json_string_value(text) : NULL,
        .is_revoked = json_is_true(json_object_get(json, "revoked")),
        .expires = json_integer_value(json_object_get(json, "expires")),
    };
}

struct result placeholder_store_read(struct placeholder_store *store, struct arena *arena,
                                     json_t *json, enum placeholder_format format)
{
    struct stored_placeholder **end = &store->first;
    const char *name;
    json_t *value;

    *store = (struct placeholder_store){.format = format};
    json_object_foreach (json, name, value) {
        struct stored_placeholder entry = read_entry(value, format);

        if (!entry.text && format == PLACEHOLDERS_OF_IDENTITY)
            return RESULT_FAILED;
        if (!entry.text || !(*end = arena_alloc(arena, sizeof **end)))
            continue;
        entry.name = arena_printf(arena, "%s", name);
        entry.text = arena_printf(arena, "%s", entry.text);
        **end = entry;
        end = &(*end)->next;
    }
    return result_from(format == PLACEHOLDERS_OF_DISK || json_is_object(json));
}

json_t *placeholder_store_write(const struct placeholder_store *store)
{
    json_auto_t *json = json_object();

    for (const struct stored_placeholder *entry = store->first; entry; entry = entry->next) {
        json_t *value = store->format == PLACEHOLDERS_OF_DISK
                            ? json_string(entry->text)
                            : json_pack("{s:s, s:b, s:I}", "placeholder", entry->text, "revoked",
                                        entry->is_revoked, "expires", (json_int_t)entry->expires);

        if (json_object_set_new(json, entry->name, value) < 0)
            return NULL;
    }
    return MOVE(json);
}

static const struct stored_placeholder *find_entry(const struct placeholder_store *store,
                                                   const char *name)
{
    const struct stored_placeholder *entry = store->first;

    while (entry && strcmp(entry->name, name) != 0)
        entry = entry->next;
    return entry;
}

const char *placeholder_store_get(const struct placeholder_store *store, const char *name)
{
    const struct stored_placeholder *entry = find_entry(store, name);

    return entry ? entry->text : NULL;
}

void placeholder_store_restore_validity(const struct placeholder_store *store, struct lease *lease)
{
    const struct stored_placeholder *entry = find_entry(store, lease->name);
    time_t now = time(NULL);

    if (!entry)
        return;
    lease->revoked = entry->is_revoked;
    if (lease->expires_ms && entry->expires)
        lease->expires_ms = entry->expires > now
                                ? clock_ms() + (uint64_t)(entry->expires - now) * MS_PER_S
                                : LEASE_EXPIRED_MS;
}

void placeholder_store_update(struct placeholder_store *store, struct arena *arena,
                              const struct lease *lease)
{
    struct stored_placeholder **place = &store->first;
    int64_t left_s = ((int64_t)lease->expires_ms - (int64_t)clock_ms()) / MS_PER_S;

    while (*place && strcmp((*place)->name, lease->name) != 0)
        place = &(*place)->next;
    if (!*place && (*place = arena_alloc(arena, sizeof **place)))
        (*place)->name = arena_printf(arena, "%s", lease->name);
    if (!*place)
        return;

    struct stored_placeholder *entry = *place;

    /* This runs at every change of a secret, and the arena must not grow each time. */
    if (!span_is(span_of(entry->text), lease->placeholder))
        entry->text = arena_printf(arena, "%s", lease->placeholder);
    entry->is_revoked = lease->revoked;
    entry->expires = lease->expires_ms ? time(NULL) + left_s : 0;
}
