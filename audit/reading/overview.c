/* `keyweir audit show --summary`: the totals of the records that match. */
#include <stdio.h>

#include "audit/reading/show.h"
#include "base/text.h"
#include "base/texts.h"

enum {
    ROWS_MAX = 10000, /* further rows are added up in one */
    SHOWN_ROWS_MAX = 20,
    NAME_WIDTH = 44,
};

/* A section's rows are sorted by the first column, then by the second, and so on. */
static const struct overview_section {
    const char *name;
    const char *columns[5];
} sections[] = {
    {.name = "findings", .columns = {"count"}},
    {.name = "hosts", .columns = {"sent", "received", "allowed", "denied"}},
    {.name = "secrets", .columns = {"requests"}},
    {.name = "models", .columns = {"input_tokens", "output_tokens", "calls"}},
    {.name = "commands", .columns = {"count"}},
    {.name = "events", .columns = {"count"}},
};

static void add_to_total(json_t *totals, const char *section, const char *name, const char *column,
                         json_int_t amount)
{
    json_t *rows = json_object_get(totals, section);

    if (!name || amount == 0)
        return;
    if (!json_object_get(rows, name) && json_object_size(rows) >= ROWS_MAX)
        name = "(others)";
    if (!json_object_get(rows, name))
        json_object_set_new(rows, name, json_object());

    json_t *row = json_object_get(rows, name);
    uint64_t sum = (uint64_t)json_integer_value(json_object_get(row, column)) + (uint64_t)amount;

    json_object_set_new(row, column, json_integer(sum > INT64_MAX ? INT64_MAX : (json_int_t)sum));
}

static void widen_period(json_t *totals, const struct entry *entry)
{
    const char *time = entry_text(entry, "time");
    const char *first = json_string_value(json_object_get(totals, "first"));
    const char *last = json_string_value(json_object_get(totals, "last"));

    if (time && (!first || strcmp(time, first) < 0))
        json_object_set(totals, "first", json_object_get(entry->record, "time"));
    if (time && (!last || strcmp(time, last) > 0))
        json_object_set(totals, "last", json_object_get(entry->record, "time"));
}

static struct result add_entry(const struct entry *entry, void *totals, struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    const json_t *secrets = json_object_get(entry->record, "secrets");
    const char *host = entry_host(entry);
    json_int_t count = entry_count(entry);

    widen_period(totals, entry);
    add_to_total(totals, "events", entry_text(entry, "event"), "count", count);
    if (entry_has(entry, "verdict", "deny"))
        add_to_total(totals, "hosts", host, "denied", count);
    else if (entry_has(entry, "event", "connect"))
        add_to_total(totals, "hosts", host, "allowed", count);
    if (entry_has(entry, "event", "close")) {
        add_to_total(totals, "hosts", host, "sent", entry_number(entry, "sent"));
        add_to_total(totals, "hosts", host, "received", entry_number(entry, "received"));
    }
    for (size_t i = 0; entry_has(entry, "event", "http") && i < json_array_size(secrets); i++)
        add_to_total(totals, "secrets", json_string_value(json_array_get(secrets, i)), "requests",
                     count);
    if (entry_has(entry, "event", "llm")) {
        const char *model = entry_text(entry, "model") ? entry_text(entry, "model") : "(unknown)";

        add_to_total(totals, "models", model, "calls", count);
        add_to_total(totals, "models", model, "input_tokens", entry_number(entry, "input_tokens"));
        add_to_total(totals, "models", model, "output_tokens",
                     entry_number(entry, "output_tokens"));
    }
    if (entry_has(entry, "event", "exec"))
        add_to_total(totals, "commands",
                     json_string_value(json_array_get(json_object_get(entry->record, "argv"), 0)),
                     "count", count);
    if (entry_text(entry, "kind") && entry_text(entry, "severity"))
        add_to_total(totals, "findings",
                     arena_printf(&arena, "%s: %s%s%s", entry_text(entry, "severity"),
                                  entry_text(entry, "kind"), host ? " " : "", host ? host : ""),
                     "count", count);
    return arena.failed ? error_no_memory(err) : RESULT_OK;
}

static bool ranks_before(const struct overview_section *section, const json_t *one,
                         const json_t *other)
{
    TEXTS_FOREACH (column, section->columns) {
        json_int_t one_value = json_integer_value(json_object_get(one, column));
        json_int_t other_value = json_integer_value(json_object_get(other, column));

        if (one_value != other_value)
            return one_value > other_value;
    }
    return false;
}

/* Without a `row`, prints the section's heading. */
static void print_row(const struct overview_section *section, const char *name, const json_t *row)
{
    CLEANUP(buffer_free) struct buffer escaped = {0};

    text_as_ascii(&escaped, span_of(name));
    printf("%s%-*s", row ? "  " : "\n", row ? NAME_WIDTH : NAME_WIDTH + 2, buffer_text(&escaped));
    TEXTS_FOREACH (column, section->columns) {
        json_int_t value = json_integer_value(json_object_get(row, column));

        if (row && strcmp(column, "sent") != 0 && strcmp(column, "received") != 0)
            printf(" %13lld", value);
        else
            printf(" %13s", row ? size_text((uint64_t)value).text : column);
    }
    putchar('\n');
}

static void print_section(const struct overview_section *section, json_t *rows)
{
    if (json_object_size(rows))
        print_row(section, section->name, NULL);
    for (size_t shown = 0; json_object_size(rows) && shown < SHOWN_ROWS_MAX; shown++) {
        const char *first = NULL;
        const char *name;
        json_t *row;

        json_object_foreach (rows, name, row)
            if (!first || ranks_before(section, row, json_object_get(rows, first)))
                first = name;
        print_row(section, first, json_object_get(rows, first));
        json_object_del(rows, first);
    }
    if (json_object_size(rows))
        printf("  and %zu more, which --json has\n", json_object_size(rows));
}

struct result audit_show_overview(const struct log_query *query, bool as_json, struct error *err)
{
    CLEANUP(buffer_free) struct buffer period = {0};
    json_auto_t *totals = json_object();

    for (size_t i = 0; i < COUNT_OF(sections); i++)
        if (json_object_set_new(totals, sections[i].name, json_object()) < 0)
            return error_no_memory(err);
    TRY(logs_read(query, add_entry, totals, err));
    if (as_json) {
        json_dumpf(totals, stdout, JSON_ENSURE_ASCII);
        putchar('\n');
        return RESULT_OK;
    }
    text_as_ascii(&period, span_of(json_string_value(json_object_get(totals, "first"))));
    buffer_add(&period, period.len ? SPAN(" to ") : SPAN("no record matches"));
    text_as_ascii(&period, span_of(json_string_value(json_object_get(totals, "last"))));
    puts(buffer_text(&period));
    for (size_t i = 0; i < COUNT_OF(sections); i++)
        print_section(&sections[i], json_object_get(totals, sections[i].name));
    return RESULT_OK;
}
