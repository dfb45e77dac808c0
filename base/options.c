/* Parses a command's options with getopt_long(), and prints its --help. */
#include "base/options.h"

#include <ctype.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/texts.h"

enum {
    OPTIONS_MAX = 40,
    WORD = 1,
    FIRST_LONG_CODE = 256,
    HELP_COLUMN = 26
};

/* A command's own options and those that all share, in the forms that getopt wants. */
struct option_table {
    struct option_spec specs[OPTIONS_MAX];
    size_t count;
    struct option long_options[OPTIONS_MAX + 1];
    char letters[2 * OPTIONS_MAX + 3];
};

static void table_add(struct option_table *table, struct option_spec spec)
{
    char *letters = table->letters + strlen(table->letters);
    int code = spec.letter ? spec.letter : FIRST_LONG_CODE + (int)table->count;

    if (table->count == OPTIONS_MAX)
        abort();
    if (spec.letter) {
        letters[0] = spec.letter;
        letters[1] = spec.flag ? '\0' : ':';
    }
    table->long_options[table->count] =
        (struct option){.name = spec.name,
                        .has_arg = spec.flag ? no_argument : required_argument,
                        .flag = NULL,
                        .val = code};
    table->specs[table->count++] = spec;
}

static const struct option_spec *table_find(const struct option_table *table, int code)
{
    for (size_t i = 0; i < table->count; i++)
        if (table->long_options[i].val == code)
            return &table->specs[i];
    return NULL;
}

static void print_help(const struct usage *usage, const struct option_table *table)
{
    printf("Usage: keyweir %s\n\n%s\n\nOptions:\n", usage->synopsis, usage->about);
    for (const struct option_spec *spec = table->specs; spec < table->specs + table->count;
         spec++) {
        int width = spec->letter ? printf("  -%c, ", spec->letter) : printf("      ");

        width += printf("--%s %s", spec->name, spec->flag ? "" : spec->value);
        printf("%*s %s\n", width < HELP_COLUMN ? HELP_COLUMN - width : 0, "", spec->help);
    }
    if (usage->example)
        printf("\nExample:\n");
    for (struct span rest = span_of(usage->example); rest.len;) {
        struct span line = span_split(&rest, '\n');

        printf("  $ %.*s\n", SPAN_FORMAT(line));
    }
}

static const char *advice_on(const struct usage *usage, struct span option)
{
    for (const struct option_advice *row = usage->advice; row && row->options; row++)
        for (struct span rest = span_of(row->options); rest.len;)
            if (span_equal(span_split(&rest, ' '), option))
                return row->text;
    return NULL;
}

/* The synopsis up to the word that the command was called by, such as "audit show". */
static struct span whole_name(const struct usage *usage, const char *word)
{
    struct span rest = span_of(usage->synopsis);
    struct span first = span_split(&rest, ' ');
    struct span second = span_split(&rest, ' ');

    return span_is(second, word) ? span_bytes(first.data, first.len + 1 + second.len) : first;
}

/* `typed` is the argument in which getopt has just met an option that it does not know. */
static struct result refuse_option(const struct usage *usage, struct span command,
                                   const char *typed, const struct arguments *arguments,
                                   struct error *err)
{
    const char letter[] = {'-', (char)optopt, '\0'};
    bool is_letter = typed[1] != '-' && isgraph((uint8_t)optopt);
    struct span option = is_letter ? span_of(letter) : span_bytes(typed, strcspn(typed, "="));
    const char *advice = advice_on(usage, option);

    if (typed[1] == '-' && optopt)
        return error_usage(err, "the option %.*s takes no value", SPAN_FORMAT(option));
    if (usage->takes_arguments)
        return error_usage(err, "unknown option %.*s; %s, or see 'keyweir %.*s --help'",
                           SPAN_FORMAT(option), usage->word_advice, SPAN_FORMAT(command));
    if (usage->takes_command && !usage->needs_no_dashes && arguments->word_count)
        return error_usage(err,
                           "unknown option %.*s; if it belongs to the command '%s', put -- before "
                           "that command; else see 'keyweir %.*s --help'",
                           SPAN_FORMAT(option), arguments->words[arguments->word_count - 1],
                           SPAN_FORMAT(command));
    return error_usage(err, "unknown option %.*s; %s%ssee 'keyweir %.*s --help'",
                       SPAN_FORMAT(option), advice ? advice : "", advice ? "; " : "",
                       SPAN_FORMAT(command));
}

static struct result refuse_word(const struct usage *usage, const char *word, struct error *err)
{
    const char *advice = usage->word_advice ? usage->word_advice : "put -- before a command";

    return error_usage(err, "unexpected argument '%s'%s%s\nUsage: keyweir %s", word,
                       usage->takes_command ? "; " : "", usage->takes_command ? advice : "",
                       usage->synopsis);
}

/* Leaves `optind` at the first argument that it has not read. */
static struct result read_options(const struct usage *usage, const struct option_table *table,
                                  int argc, char **argv, struct arguments *arguments,
                                  struct error *err)
{
    optind = 0;
    for (int code, at = 1;
         (code = getopt_long(argc, argv, table->letters, table->long_options, NULL)) != -1;
         at = optind) {
        const struct option_spec *spec = table_find(table, code);

        /* What follows this word is the command's, even if it looks like one of our options. */
        if (code == WORD && usage->takes_command && arguments->word_count == usage->words_max) {
            if (!usage->needs_no_dashes)
                return refuse_word(usage, optarg, err);
            optind = at;
            break;
        }
        if (code == WORD)
            arguments->words[arguments->word_count++] = optarg;
        else if (code == ':')
            return error_usage(err, "the option %s needs a value", argv[at]);
        else if (!spec)
            return refuse_option(usage, whole_name(usage, argv[0]), argv[at], arguments, err);
        else if (spec->flag)
            *spec->flag = true;
        else if (spec->text)
            *spec->text = optarg;
        else
            texts_add(&arguments->arena, spec->list, optarg);
    }
    return arguments->arena.failed ? error_no_memory(err) : RESULT_OK;
}

struct result options_parse(const struct usage *usage, int argc, char **argv,
                            struct arguments *arguments, struct error *err)
{
    /* "-" keeps words in their order, and ":" tells a missing value from an unknown option. */
    struct option_table table = {.letters = "-:"};
    bool wants_help = false;

    for (size_t i = 0; i < usage->option_count; i++)
        table_add(&table, usage->options[i]);
    table_add(&table, (struct option_spec){.name = "config",
                                           .letter = 0,
                                           .value = "FILE",
                                           .help = "the host configuration",
                                           .text = &arguments->config});
    table_add(&table, (struct option_spec){.name = "help",
                                           .letter = 'h',
                                           .value = NULL,
                                           .help = "show this",
                                           .flag = &wants_help});

    arguments->words = arena_alloc(&arguments->arena, ((size_t)argc + 1) * sizeof(char *));
    if (!arguments->words)
        return error_no_memory(err);
    TRY(read_options(usage, &table, argc, argv, arguments, err));
    if (wants_help) {
        print_help(usage, &table);
        if (fflush(stdout) != 0 || ferror(stdout))
            return error_errno(err, "cannot write to standard output");
        exit(EXIT_SUCCESS);
    }
    while (!usage->takes_command && optind < argc)
        arguments->words[arguments->word_count++] = argv[optind++];
    arguments->command = argv + optind;
    if (arguments->word_count > usage->words_max)
        return refuse_word(usage, arguments->words[usage->words_max], err);
    if (arguments->word_count < usage->words_min)
        return error_usage(err, "an argument is missing\nUsage: keyweir %s", usage->synopsis);
    return RESULT_OK;
}

void arguments_free(struct arguments *arguments)
{
    arena_free(&arguments->arena);
}
