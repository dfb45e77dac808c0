/* Expands the table of usual places into the paths that they have on this host. */
#include "supervisor/modes/wrap/covers/defaults.h"

#include <ctype.h>
#include <glob.h>
#include <pwd.h>
#include <sys/stat.h>

#include "policy/files/key_shapes.h"
#include "supervisor/modes/wrap/covers/usual_places.h"
#include "supervisor/repository.h"

struct default_cover_list {
    struct arena *arena;
    const char *home;
    const struct usual_places *row;
    struct default_cover *first;
    struct default_cover **end;
};

static struct default_cover *add(struct default_cover_list *listing, const char *path,
                                 const char *variable)
{
    struct default_cover *cover = arena_alloc(listing->arena, sizeof *cover);

    if (cover) {
        *cover = (struct default_cover){.path = path,
                                        .treatment = listing->row->treatment,
                                        .reservation = listing->row->reservation,
                                        .variable = variable};
        *listing->end = cover;
        listing->end = &cover->next;
    }
    return cover;
}

static void add_below_home(struct default_cover_list *listing, const char *place)
{
    static const char *const xdg_folders[][2] = {{"~/.config/", "XDG_CONFIG_HOME"},
                                                 {"~/.local/share/", "XDG_DATA_HOME"},
                                                 {"~/.cache/", "XDG_CACHE_HOME"}};

    if (listing->home)
        add(listing, arena_printf(listing->arena, "%s%s", listing->home, place + 1), NULL);
    for (size_t i = 0; i < COUNT_OF(xdg_folders); i++) {
        const char *moved = getenv(xdg_folders[i][1]);

        if (moved && moved[0] == '/' &&
            span_starts_with(span_of(place), span_of(xdg_folders[i][0])))
            add(listing,
                arena_printf(listing->arena, "%s/%s", moved, place + strlen(xdg_folders[i][0])),
                NULL);
    }
}

/* HOME may differ from the account's own home folder, and the command can read both. */
static void add_below_account(struct default_cover_list *listing, const char *place,
                              const char *folder)
{
    struct default_cover *cover =
        add(listing, arena_printf(listing->arena, "%s%s", folder, place + 1), NULL);

    if (cover) {
        cover->reservation = RESERVE_NOTHING;
        cover->is_unannounced = true;
    }
}

static void add_from_variable(struct default_cover_list *listing, const char *place)
{
    static const char *const socket_schemes[] = {"unix://", "unix:path=", "unix:", NULL};
    const char *below = strchrnul(place, '/');
    const char *name = arena_printf(listing->arena, "%.*s", (int)(below - place - 1), place + 1);
    struct span value = span_of(getenv(name));
    bool has_parameters = strcmp(name, "TMUX") == 0;

    TEXTS_FOREACH (scheme, socket_schemes)
        if (span_starts_with(value, span_of(scheme))) {
            value = span_after(value, strlen(scheme));
            has_parameters = true;
        }
    if (has_parameters)
        value = span_split(&value, ',');
    /* ENV names a shell's start-up file, but is also used as in ENV=production. */
    if (strcmp(name, "ENV") == 0 && !span_find(value, SPAN("/")))
        return;
    while (value.len) {
        struct span path = span_split(&value, strcmp(name, "KUBECONFIG") == 0 ? ':' : '\0');
        bool is_below_home = listing->home && span_starts_with(path, SPAN("~/"));

        if (path.len)
            add(listing,
                arena_printf(listing->arena, "%s%.*s%s", is_below_home ? listing->home : "",
                             SPAN_FORMAT(span_after(path, is_below_home)), below),
                name);
    }
}

static void add_own_matches(struct default_cover_list *listing, const char *pattern)
{
    glob_t found = {0};
    struct stat status;

    listing->arena->failed |= glob(pattern, 0, NULL, &found) == GLOB_NOSPACE;
    for (size_t i = 0; i < found.gl_pathc; i++)
        if (lstat(found.gl_pathv[i], &status) == 0 && status.st_uid == geteuid() &&
            !S_ISLNK(status.st_mode))
            add(listing, arena_printf(listing->arena, "%s", found.gl_pathv[i]), NULL);
    globfree(&found);
}

/* Covers the files named by variables such as GOOGLE_APPLICATION_CREDENTIALS. */
static void add_files_named_as_credentials(struct default_cover_list *listing)
{
    static const struct usual_places row = {.treatment = TREAT_HIDE};
    struct stat status;

    listing->row = &row;
    TEXTS_FOREACH (variable, environ) {
        struct span path = span_of(variable);
        struct span name = span_split(&path, '=');
        bool has_ending =
            span_ends_with(name, SPAN("_FILE")) || span_ends_with(name, SPAN("_PATH"));

        if (path.len &&
            names_credential(span_first(name, name.len - (has_ending ? strlen("_FILE") : 0))) &&
            stat(path.data, &status) == 0 && S_ISREG(status.st_mode))
            add(listing, path.data, arena_printf(listing->arena, "%.*s", SPAN_FORMAT(name)));
    }
}

/* A remote's URL may have a token in it. */
static void add_repository_settings(struct default_cover_list *listing)
{
    static const struct usual_places row = {.treatment = TREAT_SETTINGS};
    AUTO_FREE char *here = getcwd(NULL, 0);
    struct repository repository;

    listing->row = &row;
    if (here && repository_find(listing->arena, here, &repository))
        add(listing, arena_printf(listing->arena, "%s/config", repository.common_folder), NULL);
}

/* The program that a command really starts: `claude` in `env A=1 npx -y @anthropic-ai/claude-code`.
 */
static struct span main_program(const char *const *command)
{
    static const char *const launchers[] = {"env",  "exec", "nice", "timeout", "sh",  "bash",
                                            "zsh",  "node", "npm",  "npx",     "bun", "bunx",
                                            "pnpm", "yarn", "dlx",  "x",       NULL};

    TEXTS_FOREACH (argument, command)
        for (struct span rest = span_of(argument); rest.len;) {
            struct span word = span_split(&rest, ' ');
            const char *slash = memrchr(word.data, '/', word.len);
            struct span program = span_after(word, slash ? (size_t)(slash + 1 - word.data) : 0);

            if (word.len && word.data[0] != '-' && !isdigit((uint8_t)word.data[0]) &&
                !span_find(word, SPAN("=")) && !texts_contain(launchers, program))
                return span_split(&program, '@');
        }
    return SPAN("");
}

static bool is_agent(struct span program, const char *agent)
{
    static const char *const endings[] = {"", "-code", "-cli", "-ai", "-agent", ".js", NULL};

    return span_starts_with(program, span_of(agent)) &&
           texts_contain(endings, span_after(program, strlen(agent)));
}

const struct default_cover *default_covers(struct arena *arena, const char *home,
                                           const char *const *command)
{
    struct default_cover_list listing = {.arena = arena, .home = home, .end = &listing.first};
    const struct passwd *account = getpwuid(getuid());
    bool has_other_home = account && !span_is(span_of(home), account->pw_dir);
    struct span program = main_program(command);

    for (size_t i = 0; i < usual_places_count; i++) {
        listing.row = &usual_places[i];
        if (listing.row->agent && is_agent(program, listing.row->agent))
            continue;
        for (struct span rest = span_of(listing.row->places); rest.len;) {
            struct span word = span_split(&rest, ' ');
            const char *place = arena_printf(arena, "%.*s", SPAN_FORMAT(word));

            if (place[0] == '$')
                add_from_variable(&listing, place);
            else if (place[0] == '/')
                add_own_matches(&listing, place);
            else if (place[0] == '~')
                add_below_home(&listing, place);
            if (place[0] == '~' && has_other_home)
                add_below_account(&listing, place, account->pw_dir);
        }
    }
    add_files_named_as_credentials(&listing);
    add_repository_settings(&listing);
    return listing.first;
}
