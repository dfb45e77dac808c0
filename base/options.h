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

/* What to say to one who types an option of another program's. */
struct option_advice {
    const char *options; /* with their dashes, and separated by spaces */
    const char *text;
};

struct usage {
    const char *synopsis; /* what follows "keyweir " */
    const char *about;
    const char *example; /* whole commands, one on each line */
    const struct option_spec *options;
    size_t option_count;
    size_t words_min; /* arguments that are not options, before any "--" */
    size_t words_max;
    bool takes_command;   /* what follows "--" is a command, not more words */
    bool takes_arguments; /* that command lacks its program; `word_advice` then serves for options
                             too */
    bool needs_no_dashes; /* a word beyond `words_max` starts the command too */
    const char *word_advice; /* for a word too many, in place of the usual advice; or NULL */
    const struct option_advice *advice; /* ends in an empty row; or NULL */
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
