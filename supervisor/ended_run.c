#include "supervisor/ended_run.h"

#include <fcntl.h>
#include <jansson.h>

#include "audit/store.h"
#include "base/file.h"
#include "base/folders.h"
#include "policy/files/rule_saver.h"
#include "supervisor/mode.h"
#include "supervisor/save_target.h"

enum {
    VERSION = 1
};

struct run_note {
    struct save_target target;
    const char *agent;  /* or NULL */
    const char *config; /* or NULL */
    int runs_on_host;
};

static struct result find_note(const char *id, struct path *path, struct error *err)
{
    struct path folder;

    TRY(folder_ensure(FOLDER_STATE, ORIGINS_FOLDER, &folder, err));
    return path_format(path, err, "%s/%s", folder.text, id);
}

/* A tenant's run gets none, since its rules must pass the tenant's grants. */
bool ended_run_leave_note(const struct spec *spec)
{
    CLEANUP(arena_free) struct arena arena = {0};
    const struct launch *launch = spec->launch;
    const struct save_target target = save_target_of(spec, &arena);
    struct error ignored;
    struct path config;
    struct path path;

    if (result_failed(find_note(spec->id, &path, &ignored)))
        return false;
    unlink(path.text);
    if (!target.real_file || launch->request.tenant || launch->mode->has_fixed_policy ||
        arena.failed)
        return false;

    json_auto_t *note =
        json_pack("{s:i, s:s, s:s, s:s, s:b, s:s*, s:s*, s:b}", "v", VERSION, "file", target.file,
                  "real_file", target.real_file, "sandbox", target.sandbox, "is_new", target.is_new,
                  "agent", launch->request.agent, "config",
                  launch->config ? realpath(launch->config, config.text) : NULL, "runs_on_host",
                  launch->mode->shares_host_files);
    AUTO_CLOSE int fd = note ? open(path.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600) : -1;
    AUTO_FREE char *text = json_dumps(note, 0);

    return fd >= 0 && text && !result_failed(fd_write_all(fd, span_of(text)));
}

/* `note` borrows from `*stored`. */
static struct result read_note(const char *id, json_t **stored, struct run_note *note,
                               struct error *err)
{
    struct save_target *target = &note->target;
    struct path path;
    int version;
    int is_new;

    TRY(find_note(id, &path, err));
    if (access(path.text, F_OK) < 0)
        return error_usage(err,
                           "'%s' has ended, and keyweir knows no Sandboxfile of it; add the rule "
                           "under network.allow yourself, or start it with --allow",
                           id);
    *stored = json_load_file(path.text, 0, NULL);
    if (json_unpack(*stored, "{s:i, s:s, s:s, s:s, s:b, s?s, s?s, s:b}", "v", &version, "file",
                    &target->file, "real_file", &target->real_file, "sandbox", &target->sandbox,
                    "is_new", &is_new, "agent", &note->agent, "config", &note->config,
                    "runs_on_host", &note->runs_on_host) < 0 ||
        version != VERSION)
        return error_usage(err,
                           "%s is damaged, or from a later keyweir; add the rule under "
                           "network.allow yourself",
                           path.text);
    target->is_new = is_new;
    return RESULT_OK;
}

/* As a running sandbox would check them. If the file is missing or faulty, they are checked alone.
 */
static struct result check_rules(const struct run_note *note, const char *const *rules,
                                 const struct host_config *config, struct error *err)
{
    CLEANUP(sandbox_free) struct sandbox before = {0};
    CLEANUP(sandbox_free) struct sandbox after = {0};
    struct sandbox_request request = {.file = note->target.file,
                                      .name = note->target.sandbox,
                                      .agent = note->agent,
                                      .runs_on_host = note->runs_on_host};
    struct error ignored;

    if (result_failed(sandbox_load(&request, config, &before, &ignored)))
        request = (struct sandbox_request){.has_no_file = true};
    request.allow = (const char **)rules;
    TRY(sandbox_load(&request, config, &after, err));
    return rules_check_not_blocked(after.policy, rules, err);
}

struct result ended_run_save_rules(const char *id, const char *const *rules, const char *config,
                                   struct error *err)
{
    CLEANUP(host_config_free) struct host_config host = {0};
    CLEANUP(buffer_free) struct buffer outcome = {0};
    json_auto_t *stored = NULL;
    struct run_note note = {0};

    TRY(read_note(id, &stored, &note, err));
    TRY(host_config_load(config ? config : note.config, &host, err));
    TRY(check_rules(&note, rules, &host, err));
    if (!save_target_add_rules(&note.target, rules, &host, &outcome))
        return error_usage(err, "%s", buffer_text(&outcome));
    notice("%s", buffer_text(&outcome));
    return RESULT_OK;
}
