/* Carries keyweir's variables past sudo, su and login, which start from an empty environment. None
 * of those need be installed yet, so no file that their packages bring is touched. */
#include <ctype.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/paths.h"
#include "vm-launcher/guest/guest.h"

#define SUDO_RULES "/etc/sudoers.d/keyweir"
#define PROFILE "/etc/profile.d/keyweir.sh"
#define BLOCK_START "# keyweir writes these lines anew at each boot.\n"
#define BLOCK_END "# End of keyweir's lines.\n"

enum {
    PAM_FILE_SIZE_MAX = 16 << 20,
    PAM_VARIABLE_SIZE_MAX = 1000, /* older versions fail every login for a line over 1,024 */
    NAME_SIZE_MAX = 256,
};

/* What each of the three files is to hold. */
struct login_files {
    struct buffer sudo_rules;
    struct buffer profile;
    struct buffer pam_variables;
};

/* A job's process is forked from the init, and so inherits this. */
static const struct guest_plan *boot_plan;

static void login_files_free(struct login_files *files)
{
    buffer_free(&files->sudo_rules);
    buffer_free(&files->profile);
    buffer_free(&files->pam_variables);
}

static bool is_carried(const char *const *names, struct span name)
{
    char text[NAME_SIZE_MAX];

    if (!span_to_string(name, text, sizeof text))
        return false;
    for (const char *at = text; *at; at++)
        if (!isalnum(*at) && *at != '_')
            return false;
    TEXTS_FOREACH (pattern, names)
        if (fnmatch(pattern, text, 0) == 0)
            return true;
    return false;
}

/* For login shells. A variable that the shell has inherited keeps its value. */
static void add_to_profile(struct span name, struct span value, struct buffer *profile)
{
    buffer_printf(profile, "[ -n \"${%.*s+set}\" ] || export %.*s='", SPAN_FORMAT(name),
                  SPAN_FORMAT(name));
    for (size_t i = 0; i < value.len; i++)
        buffer_add(profile, value.data[i] == '\'' ? SPAN("'\\''") : span_bytes(value.data + i, 1));
    buffer_add(profile, SPAN("'\n"));
}

/* For pam_env, which serves any shell, sshd and cron. Its file has no escapes, and scripts also
 * read it with a shell. A value that the two would read differently goes only into the profile. */
static void add_to_pam_variables(struct span name, struct span value, struct buffer *out)
{
    if (!span_find(value, SPAN("'")) && !span_find(value, SPAN("#")) &&
        !span_find(value, SPAN("\n")) && name.len + value.len <= PAM_VARIABLE_SIZE_MAX)
        buffer_printf(out, "%.*s='%.*s'\n", SPAN_FORMAT(name), SPAN_FORMAT(value));
}

/* Copies the existing file, without the lines that keyweir wrote in an earlier boot. */
static struct result add_existing_pam_variables(struct buffer *out, struct error *err)
{
    CLEANUP(buffer_free) struct buffer old = {0};
    struct stat status;

    if (stat(PAM_VARIABLES, &status) < 0 || !S_ISREG(status.st_mode))
        return RESULT_OK;
    TRY(file_read(PAM_VARIABLES, PAM_FILE_SIZE_MAX, &old, err));

    struct span text = buffer_span(&old);
    const char *start = span_find(text, SPAN(BLOCK_START));
    size_t before = start ? (size_t)(start - text.data) : text.len;
    const char *end = span_find(span_after(text, before), SPAN(BLOCK_END));

    buffer_add(out, end ? span_first(text, before) : text);
    if (end)
        buffer_add(out, span_after(text, (size_t)(end - text.data) + strlen(BLOCK_END)));
    if (out->len && !span_ends_with(buffer_span(out), SPAN("\n")))
        buffer_add(out, SPAN("\n"));
    return RESULT_OK;
}

static struct result make_files(const char *const *names, const char *const *env,
                                struct login_files *files, struct error *err)
{
    TRY(add_existing_pam_variables(&files->pam_variables, err));
    buffer_add(&files->sudo_rules, SPAN(BLOCK_START));
    buffer_add(&files->profile, SPAN(BLOCK_START));
    buffer_add(&files->pam_variables, SPAN(BLOCK_START));
    TEXTS_FOREACH (name, names)
        buffer_printf(&files->sudo_rules, "Defaults env_keep += \"%s\"\n", name);
    TEXTS_FOREACH (variable, env) {
        struct span value = span_of(variable);
        struct span name = span_split(&value, '=');

        if (is_carried(names, name)) {
            add_to_profile(name, value, &files->profile);
            add_to_pam_variables(name, value, &files->pam_variables);
        }
    }
    buffer_add(&files->pam_variables, SPAN(BLOCK_END));
    return files->sudo_rules.failed || files->profile.failed || files->pam_variables.failed
               ? error_no_memory(err)
               : RESULT_OK;
}

struct result logins_set_up(const struct guest_plan *plan, struct error *err)
{
    CLEANUP(login_files_free) struct login_files files = {0};

    boot_plan = plan;
    TRY(make_files(plan->carried_names, plan->variables, &files, err));
    TRY(files_ignore_failure(files_put(SUDO_RULES, buffer_span(&files.sudo_rules), err)));
    chmod(SUDO_RULES, 0440); /* sudo takes any mode that only root can write; visudo wants this */
    TRY(files_ignore_failure(files_put(PROFILE, buffer_span(&files.profile), err)));

    struct span pam_variables = buffer_span(&files.pam_variables);

    /* The user's lines on a kept disk must never be left half written. */
    return files_ignore_failure(plan->settings.is_disk_kept
                                    ? file_replace(PAM_VARIABLES, pam_variables, 0644, err)
                                    : files_put(PAM_VARIABLES, pam_variables, err));
}

struct result logins_remove_own_lines(struct error *err)
{
    CLEANUP(buffer_free) struct buffer others = {0};

    TRY(add_existing_pam_variables(&others, err));
    return others.failed ? error_no_memory(err)
                         : files_put(PAM_VARIABLES, buffer_span(&others), err);
}

/* Mounts a file with `content` over `target`. It is read-only, because a change would be lost when
 * the command ends. */
static struct result mount_over(const char *target, struct span content, struct error *err)
{
    struct path source;
    struct stat status;

    if (stat(target, &status) < 0 || !S_ISREG(status.st_mode))
        return RESULT_OK;
    TRY(path_format(&source, err, "/dev/.keyweir-%d", getpid()));
    TRY(files_put(source.text, content, err));

    struct result result =
        mount(source.text, target, NULL, MS_BIND, NULL) == 0 &&
                mount(NULL, target, NULL, MS_REMOUNT | MS_BIND | MS_RDONLY, NULL) == 0
            ? RESULT_OK
            : error_errno(err, "cannot cover %s", target);

    unlink(source.text);
    return result;
}

/* A command's variables start as the boot's, in the same order. So any that differs or follows them
 * comes from a lent secret. */
static void add_lent_names(const char *const *env, struct arena *arena, const char ***names)
{
    size_t boot_count = texts_count(boot_plan->variables);

    for (size_t i = 0; env && env[i]; i++)
        if (i >= boot_count || strcmp(env[i], boot_plan->variables[i]) != 0)
            texts_add(arena, names, arena_printf(arena, "%.*s", (int)strcspn(env[i], "="), env[i]));
}

struct result logins_lend(const char *const *env, struct error *err)
{
    CLEANUP(login_files_free) struct login_files files = {0};
    CLEANUP(arena_free) struct arena arena = {0};
    const char **names = NULL;

    add_lent_names(env, &arena, &names);
    if (!names && !arena.failed)
        return RESULT_OK;
    TEXTS_FOREACH (name, boot_plan->carried_names)
        texts_add(&arena, &names, name);
    if (arena.failed)
        return error_no_memory(err);
    TRY(make_files(names, env, &files, err));
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_SLAVE | MS_REC, NULL) < 0)
        return error_errno(err, "cannot give the command mounts of its own");
    TRY(mount_over(SUDO_RULES, buffer_span(&files.sudo_rules), err));
    TRY(mount_over(PROFILE, buffer_span(&files.profile), err));
    return mount_over(PAM_VARIABLES, buffer_span(&files.pam_variables), err);
}
