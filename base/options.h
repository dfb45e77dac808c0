/* Reads a subcommand's arguments from a table, which also makes its --help. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

/* Set one of `flag`, `text` and `list`. */
struct option_spec {
    const char *name;
    char letter;       /* or 0 */
    const char *value; /* what --help calls the value */
    const char *help;
    bool *flag;
    const char **text;
    const char ***list; /* for an option that may be repeated; ends in NULL */
};

struct usage {
    const char *synopsis; /* what follows "keyweir " */
    const char *about;
    const char *example; /* whole commands, one on each line */
    const struct option_spec *options;
    size_t option_count;
    size_t words_min; /* arguments that are not options, before any "--" */
    size_t words_max;
    bool takes_command; /* what follows "--" is a command, not more words */
};

struct arguments {
    struct arena arena;
    const char *config; /* every command takes --config */
    const char **words; /* ends in NULL */
    size_t word_count;
    char **command; /* ends in NULL; may be empty */
};

/* `arguments` must be zeroed. With --help, this prints the help and exits. */
MUST_USE struct result options_parse(const struct usage *usage, int argc, char **argv,
                                     struct arguments *arguments, struct error *err);

void arguments_free(struct arguments *arguments);
