/* Reads the fields of a record. */
#include "audit/reading/entry.h"

#include <time.h>

#include "audit/reading/old_reasons.h"
#include "base/texts.h"

const char *entry_text(const struct entry *entry, const char *key)
{
    return json_string_value(json_object_get(entry->record, key));
}

/* A negative or huge number reads as 0, so that sums of numbers cannot overflow. */
json_int_t entry_number(const struct entry *entry, const char *key)
{
    json_int_t number = json_integer_value(json_object_get(entry->record, key));

    return number >= 0 && number < 1LL << 44 ? number : 0;
}

bool entry_has(const struct entry *entry, const char *key, const char *text)
{
    return span_is(span_of(entry_text(entry, key)), text);
}

bool entry_is_true(const struct entry *entry, const char *key)
{
    return json_is_true(json_object_get(entry->record, key));
}

enum reason_code entry_reason(const struct entry *entry)
{
    const char *word = entry_text(entry, "reason_code");

    if (!word)
        return old_reason_code(entry);
    for (enum reason_code code = REASON_NONE + 1; code < REASON_COUNT; code++)
        if (strcmp(word, reason_word(code)) == 0)
            return code;
    return REASON_NONE;
}

const char *entry_reason_word(const struct entry *entry)
{
    const char *word = entry_text(entry, "reason_code");

    return word ? word : reason_word(old_reason_code(entry));
}

const char *entry_git_ref(const struct entry *entry)
{
    if (entry_reason(entry) != REASON_NO_RULE_FOR_REF)
        return NULL;
    return entry_text(entry, "git_ref") ? entry_text(entry, "git_ref") : old_reason_git_ref(entry);
}

json_int_t entry_count(const struct entry *entry)
{
    return entry_number(entry, "count") ? entry_number(entry, "count") : 1;
}

const char *entry_host(const struct entry *entry)
{
    return entry_text(entry, entry_text(entry, "host") ? "host" : "ip");
}

json_int_t entry_time_ms(const struct entry *entry)
{
    const char *text = entry_text(entry, "time");
    struct tm calendar = {0};
    const char *fraction = text ? strptime(text, "%Y-%m-%dT%H:%M:%S", &calendar) : NULL;
    uint64_t ms = 0;

    if (!fraction)
        return 0;
    span_to_number(span_first(span_after(span_of(fraction), 1), 3), 999, &ms);
    return timegm(&calendar) * 1000LL + (json_int_t)ms;
}

json_t *entry_with_context(const struct entry *entry)
{
    static const char *const keys[] = {"node", "user", "tenant", "labels", NULL};
    json_t *full = json_copy(entry->record);

    TEXTS_FOREACH (key, keys)
        if (!json_object_get(full, key))
            json_object_set(full, key, json_object_get(entry->start, key));
    return full;
}
