/* Prints a list of JSON objects for a command's `ls`. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

struct column {
    const char *heading; /* NULL ends the list */
    const char *key;
    bool is_size;
};

/* As JSON, or as an aligned table whose cells stay text. */
void print_listing(const json_t *rows, const struct column *columns, bool as_json);
