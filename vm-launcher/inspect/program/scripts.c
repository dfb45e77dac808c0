/* Finds the files that commands and scripts name. This takes words, and does not parse a shell's
 * language, so a path that a script computes is missed. */
#include <sys/stat.h>

#include "base/charset.h"
#include "vm-launcher/inspect/program/files.h"
#include "vm-launcher/inspect/program/study_private.h"

#define COMMAND_ENDS ";&|\n(){}`!"
#define WORD_ENDS COMMAND_ENDS " \t\r\"'<>=,:[]"

enum {
    CALL_DEPTH_MAX = 3,
    SCRIPT_SIZE_MAX = 64 << 10,
    /* For one study. A sandbox can write the scripts that hooks call. */
    SCRIPTS_MAX = 512,
    CALLED_FILES_MAX = 1024,
    MENTIONS_MAX = 32768,
};

struct shell_word {
    struct span text;
    bool starts_command;
    bool follows_expansion; /* as /x does in "$(git rev-parse --show-toplevel)/x" and $TOP/x */
};

/* Takes the next word out of `rest`. `word` holds the one before, or zeros. */
static bool next_word(struct span *rest, struct shell_word *word)
{
    bool starts_command = !word->text.data;
    bool follows_expansion = span_starts_with(word->text, SPAN("$"));

    for (; rest->len && is_one_of(rest->data[0], WORD_ENDS); *rest = span_after(*rest, 1)) {
        starts_command |= is_one_of(rest->data[0], COMMAND_ENDS);
        if (rest->data[0] != '"')
            follows_expansion = is_one_of(rest->data[0], ")}`");
    }

    struct span text = span_first(*rest, length_before(*rest, WORD_ENDS));

    if (!text.len)
        return false;
    *rest = span_after(*rest, text.len);
    if (text.data[0] == '$' && span_find(text, SPAN("/"))) {
        text = span_after(text, length_before(text, "/"));
        follows_expansion = true;
    }
    follows_expansion &= text.data[0] == '/';
    *word = (struct shell_word){.text = span_after(text, follows_expansion),
                                .starts_command = starts_command,
                                .follows_expansion = follows_expansion};
    return true;
}

static struct span program_name(struct span word)
{
    const char *slash = memrchr(word.data, '/', word.len);

    return span_after(word, slash ? (size_t)(slash + 1 - word.data) : 0);
}

static bool runs_its_argument(struct span word)
{
    static const char *const runners[] = {".",    "source", "exec", "env",  "sh",   "bash", "dash",
                                          "zsh",  "node",   "deno", "bun",  "ruby", "perl", "php",
                                          "pwsh", "lua",    "tsx",  "then", "do",   "else", NULL};

    return texts_contain(runners, program_name(word)) ||
           span_starts_with(program_name(word), SPAN("python"));
}

/* The file from which a tool takes its commands; or NULL. */
static const char *file_of_tool(struct span word)
{
    static const char *const files[][2] = {
        {"npm", "package.json"},  {"npx", "package.json"}, {"pnpm", "package.json"},
        {"yarn", "package.json"}, {"bun", "package.json"}, {"lint-staged", "package.json"},
        {"make", "Makefile"},     {"just", "justfile"},    {"composer", "composer.json"},
        {"rake", "Rakefile"},     {"tox", "tox.ini"}};

    for (size_t i = 0; i < COUNT_OF(files); i++)
        if (span_is(program_name(word), files[i][0]))
            return files[i][1];
    return NULL;
}

/* The scripts that are still to be read, level by level. */
struct script_walk {
    struct study *study;
    const char *work_tree;
    const char **next_level;
};

static void add_called(struct script_walk *walk, const char *path)
{
    if (!study_first_visit(walk->study, "called", path, walk->work_tree) ||
        walk->study->called_count++ >= CALLED_FILES_MAX)
        return;
    study_add_rule(walk->study,
                   (struct cover_rule){.path = path, .effects = EFFECT_CALLED_BY_HOOK});
    texts_add(&walk->study->arena, &walk->next_level,
              arena_printf(&walk->study->arena, "%s", path));
}

static void mention(struct script_walk *walk, const char *folder, struct span name,
                    bool may_be_missing)
{
    CLEANUP(arena_free) struct arena scratch = {0};
    struct study *study = walk->study;

    if (!folder || !name.len || study->mention_count++ >= MENTIONS_MAX)
        return;

    const char *path = resolve_links(&scratch, folder, name, NULL);
    mode_t type = path ? type_at(path) : 0;

    if (path && is_within_any(path, study->inspector->roots) &&
        (S_ISREG(type) || (!type && may_be_missing)))
        add_called(walk, path);
    study->arena.failed |= scratch.failed;
}

static void mention_words(struct script_walk *walk, struct span text, const char *own_folder)
{
    bool is_run = false;

    for (struct shell_word word = {0}; next_word(&text, &word);) {
        bool has_slash = span_find(word.text, SPAN("/")) || word.follows_expansion;

        is_run |= word.starts_command;
        mention(walk, walk->work_tree, word.text,
                is_run && span_starts_with(word.text, SPAN("./")));
        if (has_slash)
            mention(walk, own_folder, word.text, false);
        mention(walk, walk->work_tree, span_of(file_of_tool(word.text)), false);
        is_run = runs_its_argument(word.text);
    }
}

static void read_script(struct script_walk *walk, const char *path)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    struct study *study = walk->study;
    const char *folder = folder_of(&study->arena, path);

    if (study->script_count >= SCRIPTS_MAX ||
        !study_first_visit(study, "script", path, walk->work_tree) ||
        !read_start(path, SCRIPT_SIZE_MAX, &text) || span_find(buffer_span(&text), SPAN("\0")))
        return;
    study->script_count++;
    /* husky's _/NAME computes the path of the user's script, ../NAME. */
    if (span_ends_with(span_of(folder), SPAN("/_")))
        mention(walk, folder_of(&study->arena, folder), span_of(basename(path)), true);
    for (struct span rest = buffer_span(&text); rest.len;) {
        struct span line = span_trim(span_split(&rest, '\n'));

        if (!span_starts_with(line, SPAN("#")))
            mention_words(walk, line, folder);
    }
}

/* What data mentions, such as each file of a package, is not run. */
static bool may_be_script(const char *path)
{
    static const char *const endings[] = {".json", ".md", ".txt", ".lock", NULL};

    TEXTS_FOREACH (ending, endings)
        if (span_ends_with(span_of(path), span_of(ending)))
            return false;
    return true;
}

static void read_levels(struct script_walk *walk)
{
    for (int depth = 0; depth < CALL_DEPTH_MAX; depth++) {
        const char **level = MOVE(walk->next_level);

        TEXTS_FOREACH (path, level)
            if (may_be_script(path))
                read_script(walk, path);
    }
}

void study_program(struct study *study, const char *path, const char *work_tree)
{
    struct script_walk walk = {.study = study, .work_tree = work_tree};

    texts_add(&study->arena, &walk.next_level, path);
    read_levels(&walk);
}

static void add_program(struct study *study, struct span name, const char *work_tree)
{
    const char *path = study_follow(study, work_tree, name);

    if (!path || S_ISDIR(type_at(path)))
        return;
    study_add_rule(study, (struct cover_rule){.path = path, .effects = EFFECT_RUN_BY_GIT});
    study_program(study, path, work_tree);
}

/* Some settings, such as gpg.program, are one path that may have spaces. In a command, the path may
 * be in quotes. */
static void add_program_with_spaces(struct study *study, struct span command, const char *work_tree)
{
    command = span_after(command, span_starts_with(command, SPAN("!")));
    if (command.len && is_one_of(command.data[0], "\"'"))
        command = span_first(span_after(command, 1), length_before(span_after(command, 1), "\"'"));

    const char *path = span_find(command, SPAN(" ")) && span_find(command, SPAN("/"))
                           ? study_follow(study, work_tree, command)
                           : NULL;

    if (path && S_ISREG(type_at(path)))
        add_program(study, command, work_tree);
}

/* A rule for any depth covers much. So it is not for a word that only looks like the start of a
 * command, as main does in `git rebase $(git remote)/main`. */
static bool is_surely_program(struct shell_word word, const char *command)
{
    static const char *const endings[] = {".sh",  ".bash", ".py", ".js", ".mjs",
                                          ".cjs", ".ts",   ".pl", ".rb", NULL};

    TEXTS_FOREACH (ending, endings)
        if (span_ends_with(word.text, span_of(ending)))
            return true;
    return word.text.data == command + strspn(command, "! \t\"'") ||
           span_starts_with(word.text, SPAN("./"));
}

/* Only what is run gets shadowed. An alias may as well name a file that the sandbox is to edit. */
void study_command(struct study *study, const char *command, const char *work_tree)
{
    struct script_walk walk = {.study = study, .work_tree = work_tree};
    struct span rest = span_of(command);
    bool is_argument_run = false;
    bool is_value = false;

    add_program_with_spaces(study, rest, work_tree);
    for (struct shell_word word = {0}; next_word(&rest, &word);) {
        bool is_option = span_starts_with(word.text, SPAN("-"));
        bool is_run = is_argument_run || word.starts_command;
        bool is_name = span_starts_with(rest, SPAN("="));

        /* A word without a slash is looked up in PATH, unless an interpreter gets it. */
        if (is_run && !is_option && !is_name && !is_value && !span_find(word.text, SPAN("$")) &&
            (word.follows_expansion || span_find(word.text, SPAN("/")) ||
             (is_argument_run && span_find(word.text, SPAN("."))))) {
            add_program(study, word.text, work_tree);
            if (!work_tree && is_surely_program(word, command))
                study_add_at_any_depth(study, word.text);
        }
        /* ssh's settings can name a command too. */
        is_argument_run = (is_run && (is_option || is_name || is_value)) ||
                          ((is_run || !span_is(word.text, ".")) && runs_its_argument(word.text)) ||
                          (span_is(word.text, "-F") && strstr(command, "ssh"));
        is_value = is_name;
    }
    mention_words(&walk, span_of(command), NULL);
    read_levels(&walk);
}
