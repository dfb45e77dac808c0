#include "cli/common/listing.h"

#include <stdio.h>

#include "base/cleanup.h"
#include "base/text.h"

enum {
    COLUMNS_MAX = 8
};

/* Adds the column's heading if `row` is NULL. */
static void add_cell(struct buffer *out, const json_t *row, const struct column *column)
{
    const json_t *value = json_object_get(row, column->key);

    if (json_is_integer(value) && !column->is_size)
        buffer_printf(out, "%lld", json_integer_value(value));
    else if (json_is_integer(value))
        buffer_printf(out, "%s", size_text((uint64_t)json_integer_value(value)).text);
    else
        text_as_ascii(out, span_of(!row                        ? column->heading
                                   : json_string_length(value) ? json_string_value(value)
                                                               : "-"));
}

void print_listing(const json_t *rows, const struct column *columns, bool as_json)
{
    size_t widths[COLUMNS_MAX] = {0};

    if (as_json) {
        json_dumpf(rows, stdout, JSON_ENSURE_ASCII);
        putchar('\n');
        return;
    }
    for (int is_printing = 0; is_printing <= 1; is_printing++)
        for (size_t line = 0; line <= json_array_size(rows); line++)
            for (size_t i = 0; columns[i].heading; i++) {
                CLEANUP(buffer_free) struct buffer cell = {0};
                bool is_last = !columns[i + 1].heading;

                add_cell(&cell, line ? json_array_get(rows, line - 1) : NULL, &columns[i]);
                widths[i] = cell.len > widths[i] ? cell.len : widths[i];
                if (is_printing)
                    printf("%-*s%s", is_last ? 0 : (int)widths[i], buffer_text(&cell),
                           is_last ? "\n" : "  ");
            }
}
