#include "supervisor/agent/terminal.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/home_file.h"
#include "base/text.h"

enum {
    TERM_LEN_MAX = 64,
    DESCRIPTION_SIZE_MAX = 64 << 10,
};

void terminal_add_variables(struct arena *arena, const char ***env)
{
    /* Not every LC_ variable: ssh passes all of them on, so people put anything in them. */
    static const char *const names[] = {
        "LANG",        "LANGUAGE",    "LC_ALL",       "LC_CTYPE",
        "LC_COLLATE",  "LC_MESSAGES", "LC_NUMERIC",   "LC_TIME",
        "TZ",          "TERM",        "COLORTERM",    "COLORFGBG",
        "NO_COLOR",    "FORCE_COLOR", "TERM_PROGRAM", "TERM_PROGRAM_VERSION",
        "VTE_VERSION", NULL};

    TEXTS_FOREACH (name, names)
        if (getenv(name))
            texts_add(arena, env, arena_printf(arena, "%s=%s", name, getenv(name)));
}

/* The two numbers that term(5) gives a compiled entry. */
static bool is_description(struct span bytes)
{
    return span_starts_with(bytes, SPAN("\x1a\x01")) || span_starts_with(bytes, SPAN("\x1e\x02"));
}

void terminal_add_description(struct arena *arena, struct buffer *list)
{
    const char *term = getenv("TERM");

    if (!term || !is_plain_name(term, TERM_LEN_MAX))
        return;

    const char *folders = arena_printf(
        arena, "%.*s:%.*s/.terminfo:%.*s:/etc/terminfo:/lib/terminfo:/usr/share/terminfo",
        SPAN_FORMAT(span_of(getenv("TERMINFO"))), SPAN_FORMAT(span_of(getenv("HOME"))),
        SPAN_FORMAT(span_of(getenv("TERMINFO_DIRS"))));

    for (struct span rest = span_of(folders); rest.len;) {
        CLEANUP(buffer_free) struct buffer bytes = {0};
        struct span folder = span_split(&rest, ':');
        const char *path = arena_printf(arena, "%.*s/%c/%s", SPAN_FORMAT(folder), term[0], term);
        struct error ignored;
        struct stat status;

        if (!folder.len || stat(path, &status) < 0 || !S_ISREG(status.st_mode) ||
            result_failed(file_read(path, DESCRIPTION_SIZE_MAX, &bytes, &ignored)) ||
            !is_description(buffer_span(&bytes)))
            continue;
        home_file_encode(
            list, &(struct home_file){.path = arena_printf(arena, ".terminfo/%c/%s", term[0], term),
                                      .content = buffer_span(&bytes),
                                      .action = HOME_FILE_CREATE});
        return;
    }
}
