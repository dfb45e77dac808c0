/* Makes the settings with which git works in a guest's volumes as it does on the host. */
#include <sys/stat.h>

#include "base/child_output.h"
#include "base/file.h"
#include "policy/covers/path_pattern.h"
#include "supervisor/modes/run/guest.h"
#include "vm-launcher/guest_plan.h"

enum {
    GIT_TIME_LIMIT_MS = 2000, /* an included file may be a pipe */
    GIT_OUTPUT_MAX = 16 << 10,
};

static bool guest_can_write(const struct machine_spec *machine, const char *path)
{
    struct path real;

    if (!realpath(path, real.text))
        return false;
    for (size_t i = 0; i < machine->volume_count; i++)
        if (volume_changes_host(&machine->volumes[i]) &&
            path_within(real.text, machine->volumes[i].source))
            return true;
    return false;
}

/* PATH often has a project's .venv/bin or node_modules/.bin, where an earlier guest could have put
 * a program of that name. */
static const char *find_git(const struct machine_spec *machine, struct arena *arena)
{
    for (struct span rest = span_of(getenv("PATH")); rest.len;) {
        struct span entry = span_split(&rest, ':');
        const char *folder = arena_printf(arena, "%.*s", SPAN_FORMAT(entry));
        const char *git = arena_printf(arena, "%s/git", folder);
        struct stat status;

        if (folder[0] == '/' && stat(git, &status) == 0 && S_ISREG(status.st_mode) &&
            access(git, X_OK) == 0 && !guest_can_write(machine, folder) &&
            !guest_can_write(machine, git))
            return git;
    }
    return NULL;
}

/* Those that say where git's settings are. The others may hold keys. */
static const char **git_variables(struct arena *arena)
{
    static const char *const prefixes[] = {"HOME=", "XDG_CONFIG_HOME=", "GIT_CONFIG_", NULL};
    const char **variables = NULL;

    TEXTS_FOREACH (variable, environ)
        TEXTS_FOREACH (prefix, prefixes)
            if (span_starts_with(span_of(variable), span_of(prefix)))
                texts_add(arena, &variables, variable);
    return variables;
}

static void add_quoted(struct buffer *out, struct span text)
{
    buffer_add(out, SPAN("\""));
    for (size_t i = 0; i < text.len; i++)
        if (text.data[i] == '\n')
            buffer_add(out, SPAN("\\n"));
        else
            buffer_printf(out, strchr("\"\\", text.data[i]) ? "\\%c" : "%c", text.data[i]);
    buffer_add(out, SPAN("\""));
}

static void add_setting(struct buffer *out, const char *key, struct span value)
{
    buffer_printf(out, "\t%s = ", key);
    add_quoted(out, value);
    buffer_add(out, SPAN("\n"));
}

/* `git config` only reads files: it runs no hook, helper or monitor that they name. After any
 * failure the answer is empty, and git in the guest asks for a name as it would here. */
static struct span ask_git(const char *git, const char *folder, struct arena *arena)
{
    const char *argv[] = {git,      "--no-pager", "-C",           folder,
                          "config", "-z",         "--get-regexp", "^user\\.(name|email)$",
                          NULL};
    const struct spawn spawn = {
        .argv = (char **)argv, .env = (char **)git_variables(arena), .new_session = true};
    struct child_output answer = child_capture(spawn, GIT_TIME_LIMIT_MS, GIT_OUTPUT_MAX, arena);

    return answer.status == EXIT_SUCCESS ? answer.output : SPAN("");
}

/* A [user] section with the name and address that git has in `folder`; empty if it has none. */
static const char *identity_in(const char *git, const char *folder, struct arena *arena)
{
    CLEANUP(buffer_free) struct buffer section = {0};
    struct span name = {0};
    struct span email = {0};

    for (struct span rest = ask_git(git, folder, arena); rest.len;) {
        struct span value = span_split(&rest, '\0');

        *(span_is(span_split(&value, '\n'), "user.name") ? &name : &email) = value;
    }
    if (name.len || email.len)
        buffer_printf(&section, "[user]\n");
    if (name.len)
        add_setting(&section, "name", name);
    if (email.len)
        add_setting(&section, "email", email);
    arena->failed |= section.failed;
    return arena_printf(arena, "%s", buffer_text(&section));
}

/* The folder that the guest works in, or else its first; NULL if all its volumes are files. */
static const struct volume *main_volume(const struct machine_spec *machine, const char *workdir)
{
    const struct volume *first = NULL;
    struct stat status;

    for (size_t i = 0; i < machine->volume_count; i++) {
        const struct volume *volume = &machine->volumes[i];

        if (stat(volume->source, &status) < 0 || !S_ISDIR(status.st_mode))
            continue;
        if (path_within(workdir, volume->target))
            return volume;
        first = first ? first : volume;
    }
    return first;
}

static void add_include(struct buffer *out, const char *target, size_t number)
{
    CLEANUP(buffer_free) struct buffer condition = {0};

    buffer_printf(&condition, "gitdir:");
    path_pattern_quote(&condition, span_of(target));
    buffer_printf(&condition, "/");
    buffer_printf(out, "[includeIf ");
    add_quoted(out, buffer_span(&condition));
    buffer_printf(out, "]\n\tpath = " GUEST_GIT_SETTINGS ".%zu\n", number);
    out->failed |= condition.failed;
}

/* A repository in which the user has another name gets a file of its own, in `others`. */
static void add_identities(const struct machine_spec *machine, const char *workdir,
                           struct arena *arena, struct buffer *out, const char ***others)
{
    const struct volume *chosen = main_volume(machine, workdir);
    const char *git = chosen ? find_git(machine, arena) : NULL;

    if (!git)
        return;

    const char *usual = identity_in(git, chosen->source, arena);

    buffer_printf(out, "%s", usual);
    for (size_t i = 0; i < machine->volume_count; i++) {
        const struct volume *volume = &machine->volumes[i];

        /* git matches a worktree by the folder of its repository, which is the implied volume. */
        if (volume == chosen || strchr(volume->target, '\n') ||
            (volume->is_implied ? volume->node == chosen->node
                                : access(arena_printf(arena, "%s/.git", volume->source), F_OK) < 0))
            continue;

        const char *own = identity_in(git, volume->source, arena);

        if (*own && strcmp(own, usual) != 0) {
            texts_add(arena, others, own);
            add_include(out, volume->target, texts_count(*others));
        }
    }
}

const char **git_settings_make(const struct guest *guest)
{
    CLEANUP(buffer_free) struct buffer out = {0};
    const struct spec *spec = supervisor_spec(guest->supervisor);
    const struct machine_spec *machine = &spec->sandbox->machine;
    struct arena *arena = supervisor_arena(guest->supervisor);
    const char **others = NULL;
    const char **files = NULL;

    if (machine->volume_count == 0)
        return NULL;
    /* Files have another owner and inode here than on the host, and git would read them all again
     * once the host's git had written the index. The paths of the host's worktrees are missing
     * here, which is no reason to forget them. */
    buffer_printf(&out, "[core]\n\tcheckStat = minimal\n[gc]\n\tworktreePruneExpire = never\n");
    /* The files belong to the sandbox's user, but root runs git in them too. */
    buffer_printf(&out, "[safe]\n");
    for (size_t i = 0; i < machine->volume_count; i++) {
        const char *target = machine->volumes[i].target;

        add_setting(&out, "directory", span_of(target));
        add_setting(&out, "directory", span_of(arena_printf(arena, "%s/*", target)));
    }
    if (!spec->launch->request.tenant)
        add_identities(machine, guest->workdir, arena, &out, &others);
    arena->failed |= out.failed;
    texts_add(arena, &files, arena_printf(arena, "%s", buffer_text(&out)));
    TEXTS_FOREACH (other, others)
        texts_add(arena, &files, other);
    return files;
}
