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
#define PAM_VARIABLES "/etc/environment"
#define BLOCK_START "# keyweir writes these lines anew at each boot.\n"
#define BLOCK_END "# End of keyweir's lines.\n"

enum {
    PAM_FILE_SIZE_MAX = 16 << 20,
    PAM_VARIABLE_SIZE_MAX = 1000, /* older versions fail every login for a line over 1,024 */
    NAME_SIZE_MAX = 256,
};

/* A job's process is a copy of the init, and so has these too. */
static const char *const *carried_names;
static struct buffer boot_profile;

static bool is_carried(struct span name)
{
    char text[NAME_SIZE_MAX];

    if (!span_to_string(name, text, sizeof text))
        return false;
    for (const char *at = text; *at; at++)
        if (!isalnum(*at) && *at != '_')
            return false;
    TEXTS_FOREACH (pattern, carried_names)
        if (fnmatch(pattern, text, 0) == 0)
            return true;
    return false;
}

static void make_sudo_rules(struct buffer *rules)
{
    buffer_add(rules, SPAN(BLOCK_START));
    TEXTS_FOREACH (name, carried_names)
        buffer_printf(rules, "Defaults env_keep += \"%s\"\n", name);
}

/* For login shells. One that has kept its caller's variables goes on with those. */
static void make_profile(const char *const *env, struct buffer *profile)
{
    buffer_add(profile, SPAN(BLOCK_START));
    TEXTS_FOREACH (variable, env) {
        struct span value = span_of(variable);
        struct span name = span_split(&value, '=');

        if (!is_carried(name))
            continue;
        buffer_printf(profile, "[ -n \"${%.*s+set}\" ] || export %.*s='", SPAN_FORMAT(name),
                      SPAN_FORMAT(name));
        for (size_t i = 0; i < value.len; i++)
            buffer_add(profile,
                       value.data[i] == '\'' ? SPAN("'\\''") : span_bytes(value.data + i, 1));
        buffer_add(profile, SPAN("'\n"));
    }
}

/* The file as it is, without the lines of an earlier boot. */
static struct result add_foreign_pam_variables(struct buffer *out, struct error *err)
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

/* For pam_env, which serves any shell, sshd and cron. It has no escapes, and scripts read its file
 * with a shell, so a value that the two would read differently is left to the profile. */
static struct result make_pam_variables(const char *const *env, struct buffer *out,
                                        struct error *err)
{
    TRY(add_foreign_pam_variables(out, err));
    buffer_add(out, SPAN(BLOCK_START));
    TEXTS_FOREACH (variable, env) {
        struct span value = span_of(variable);
        struct span name = span_split(&value, '=');

        if (is_carried(name) && !strpbrk(variable, "'#\n") &&
            strlen(variable) <= PAM_VARIABLE_SIZE_MAX)
            buffer_printf(out, "%.*s='%.*s'\n", SPAN_FORMAT(name), SPAN_FORMAT(value));
    }
    buffer_add(out, SPAN(BLOCK_END));
    return out->failed ? error_no_memory(err) : RESULT_OK;
}

/* The user's lines on a kept disk must never be left half written. */
static struct result put_pam_variables(const struct plan *plan, struct span content,
                                       struct error *err)
{
    return plan->settings.is_disk_kept ? file_replace(PAM_VARIABLES, content, 0644, err)
                                       : files_put(PAM_VARIABLES, content, err);
}

struct result logins_set_up(const struct plan *plan, struct error *err)
{
    CLEANUP(buffer_free) struct buffer rules = {0};
    CLEANUP(buffer_free) struct buffer pam = {0};

    carried_names = plan->carried_names;
    make_sudo_rules(&rules);
    make_profile(plan->variables, &boot_profile);
    TRY(make_pam_variables(plan->variables, &pam, err));
    if (rules.failed || boot_profile.failed)
        return error_no_memory(err);
    TRY(files_if_possible(files_put(SUDO_RULES, buffer_span(&rules), err)));
    chmod(SUDO_RULES, 0440); /* sudo takes any mode but a writable one; visudo wants this */
    TRY(files_if_possible(files_put(PROFILE, buffer_span(&boot_profile), err)));
    return files_if_possible(put_pam_variables(plan, buffer_span(&pam), err));
}

static struct result cover(const char *target, struct span content, struct error *err)
{
    struct path source;

    if (access(target, F_OK) < 0)
        return RESULT_OK;
    TRY(path_format(&source, err, "/dev/.keyweir-%d", getpid()));
    TRY(files_put(source.text, content, err));

    struct result result = mount(source.text, target, NULL, MS_BIND, NULL) == 0
                               ? RESULT_OK
                               : error_errno(err, "cannot cover %s", target);

    unlink(source.text);
    return result;
}

struct result logins_lend(const char *const *env, struct error *err)
{
    CLEANUP(buffer_free) struct buffer profile = {0};
    CLEANUP(buffer_free) struct buffer pam = {0};

    make_profile(env, &profile);
    if (profile.failed)
        return error_no_memory(err);
    if (span_equal(buffer_span(&profile), buffer_span(&boot_profile)))
        return RESULT_OK;
    TRY(make_pam_variables(env, &pam, err));
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_SLAVE | MS_REC, NULL) < 0)
        return error_errno(err, "cannot give the command mounts of its own");
    TRY(cover(PROFILE, buffer_span(&profile), err));
    return cover(PAM_VARIABLES, buffer_span(&pam), err);
}
