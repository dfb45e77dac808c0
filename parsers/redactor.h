/* Has keyweir-parse take the keys out of the user's settings and shell start-up files, and tell
 * which other files the start-up files read. An earlier sandbox may have written any of them. */
#pragma once

#include "base/texts.h"
#include "parsers/process.h"

enum {
    SOURCED_MAX = 1024
};

enum settings_format {
    FORMAT_KEY_VALUE, /* `key = value` or `key: value` lines */
    FORMAT_NPMRC,     /* the same, but a line that sets nothing is left out too */
    FORMAT_XML,       /* Maven's settings.xml */
};

/* Set the first part, zero the rest, and call redactor_open(). */
struct redactor {
    struct arena *arena;
    const char *home;                 /* or NULL */
    const char *const *command_env;   /* a reference such as ${NPM_TOKEN} to one of these stays */
    const char *const *host_env;      /* for the paths in start-up files; must hold no secret */
    const char *const *exposed_names; /* of the variables whose values stay in start-up files */

    /* Absolute paths, at most SOURCED_MAX in all. The lists grow with each start-up file. */
    const char **sourced_files;
    const char **key_files; /* as in A_TOKEN=$(cat FILE) */
    size_t path_count;
    bool has_too_many_paths;

    struct parser_process settings_parser;
    struct parser_process start_up_parser;
};

struct redacted_file {
    struct span text; /* valid until the next call */
    bool had_keys;
};

/* Starts both parsers, which then load while the caller looks for files. */
MUST_USE struct result redactor_open(struct redactor *redactor, struct error *err);

/* `file` names `text` in an error. */
MUST_USE struct result redactor_clean_settings(struct redactor *redactor, const char *file,
                                               enum settings_format format, struct span text,
                                               struct redacted_file *out, struct error *err);
MUST_USE struct result redactor_clean_start_up(struct redactor *redactor, const char *file,
                                               struct span text, struct redacted_file *out,
                                               struct error *err);
void redactor_close(struct redactor *redactor);
