/* Runs the planner's steps in order, and joins their covers into the plan. */
#include "supervisor/modes/wrap/covers/covers.h"

#include <errno.h>

#include "base/folders.h"
#include "supervisor/agent/home.h"
#include "supervisor/covers.h"
#include "supervisor/modes/wrap/covers/planner.h"
#include "supervisor/modes/wrap/init/plan.h"

/* For the paths of supervisor/covers.h. Their covers come last, and `expose` does not lift them. */
static struct result cover_always(struct cover_planner *planner, enum cover_kind kind,
                                  const char *const *paths, struct error *err)
{
    TEXTS_FOREACH (path, paths) {
        struct trace trace = trace_path(&planner->arena, path);

        if (!trace.exists)
            continue;
        TEXTS_FOREACH (exposed, planner->exposed)
            if (path_within(exposed, trace.end))
                return error_usage(err,
                                   "'expose' has %s, but it lifts only default covers, and %s is "
                                   "keyweir's own, a secret's file or under 'hide'; remove it",
                                   exposed, path);
        planner_pin_path(planner, &trace);
        if (kind == COVER_HIDE)
            TRY(planner_hide_or_block(planner, trace.end, err));
        else
            cover_encode(&planner->hiding_covers, WRAP_COVER,
                         &(struct cover){.kind = kind, .path = trace.end});
    }
    return RESULT_OK;
}

/* A link that a pattern matches may lead to the system's certificates, or to the project itself. */
static bool is_link_to_own_file(const struct cover_planner *planner, const struct trace *trace)
{
    return !planner_command_needs(planner, trace->end) &&
           (path_within(trace->end, planner->project) ||
            (planner->home && path_within(trace->end, planner->home)));
}

/* For the rest of `hide`. A path that a pattern matches stays hidden though `expose` has it. */
static struct result cover_listed_paths(struct cover_planner *planner, struct error *err)
{
    const char **matches = NULL;

    TEXTS_FOREACH (path, supervisor_spec(planner->supervisor)->sandbox->hide)
        if (access(path, F_OK) < 0 && errno == ENOENT)
            supervisor_notice(planner->supervisor,
                              arena_printf(&planner->arena,
                                           "'hide' has %s, which does not exist; a file that is "
                                           "put there later will not be hidden",
                                           path));
        else
            planner_first_visit(planner, &planner->covered, trace_path(&planner->arena, path).end);
    TRY(find_hidden_by_patterns(planner, &matches, err));
    find_side_files(planner, supervisor_spec(planner->supervisor)->sandbox->hide, &matches);
    find_side_files(planner,
                    secret_store_places(supervisor_secrets(planner->supervisor), SECRET_FROM_FILE),
                    &matches);
    TEXTS_FOREACH (path, matches) {
        struct trace trace = trace_path(&planner->arena, path);

        if (!trace.exists || (trace.links && !is_link_to_own_file(planner, &trace)))
            continue;
        if (planner_command_needs(planner, trace.end))
            return error_usage(err,
                               "a pattern in 'hide' matches %s, which the command works in; narrow "
                               "the pattern",
                               trace.end);
        planner_first_visit(planner, &planner->covered, trace.end);
        planner_pin_path(planner, &trace);
        TRY(planner_hide_or_block(planner, trace.end, err));
    }
    return RESULT_OK;
}

static struct result find_home_and_work_folder(struct cover_planner *planner, struct error *err)
{
    struct error ignored;
    struct path home;

    planner->work_folder = trace_path(&planner->arena, ".").end;
    if (result_failed(folder_home(&home, &ignored)))
        return RESULT_OK;

    struct trace trace = trace_path(&planner->arena, home.text);

    if (!trace.exists)
        return RESULT_OK;
    planner->home = trace.end;
    return reservations_open(planner->reservations, planner->home, err);
}

/* The parser of start-up files gets only the variables that the command gets too, and those that
 * name a file or a folder. The others may hold keys. */
static const char **variables_without_keys(struct arena *arena, const char *const *command_env)
{
    const char **variables = NULL;

    TEXTS_FOREACH (variable, environ) {
        const char *equals = strchr(variable, '=');

        if (equals &&
            (texts_contain(command_env, span_of(variable)) || access(equals + 1, F_OK) == 0))
            texts_add(arena, &variables, variable);
    }
    return variables;
}

struct result wrap_covers_plan(struct supervisor *supervisor, struct reservations *reservations,
                               struct project_search *search, const char *const *env,
                               struct buffer *plan, const char ***withheld, struct error *err)
{
    CLEANUP(planner_free)
    struct cover_planner planner = {.supervisor = supervisor,
                                    .reservations = reservations,
                                    .withheld = withheld,
                                    .search = search,
                                    .project = search->project};
    struct covered_paths own;

    TRY(covers_list(supervisor, &own, err));
    TRY(find_home_and_work_folder(&planner, err));
    claim_secret_sources(&planner);
    planner.redactor =
        (struct redactor){.arena = &planner.arena,
                          .home = planner.home,
                          .command_env = env,
                          .host_env = variables_without_keys(&planner.arena, env),
                          .exposed_names = supervisor_spec(supervisor)->sandbox->expose_variables};
    TRY(redactor_open(&planner.redactor, err));
    if (planner.home)
        texts_add(supervisor_arena(supervisor), &own.protected, reservations->folder.text);

    /* An agent gets its real login only if keyweir gives it none. */
    const struct sandbox *sandbox = supervisor_spec(supervisor)->sandbox;
    const struct default_cover *defaults =
        default_covers(&planner.arena, planner.home,
                       sandbox_has_own_home(sandbox) ? NULL : supervisor_command(supervisor));

    TEXTS_FOREACH (path,
                   sandbox->agent ? agent_settings_on_host(sandbox->agent, &planner.arena) : NULL)
        if (access(path, F_OK) == 0)
            texts_add(supervisor_arena(supervisor), &own.hidden, path);
    TRY(note_exposed_paths(&planner, defaults, err));
    planner_add_cover(&planner, plan, WRAP_RUN_COVER, COVER_SHADOW, "/run");
    TRY(cover_credentials(&planner, defaults, err));
    TRY(cover_repositories(&planner, err));
    TRY(cover_listed_paths(&planner, err));
    TRY(cover_project(&planner, err));
    TRY(cover_always(&planner, COVER_READ_ONLY, own.protected, err));
    TRY(cover_always(&planner, COVER_HIDE, own.hidden, err));
    buffer_add(plan, buffer_span(&planner.pins));
    buffer_add(plan, buffer_span(&planner.read_only_covers));
    buffer_add(plan, buffer_span(&planner.hiding_covers));
    return planner.arena.failed || supervisor_arena(supervisor)->failed || planner.pins.failed ||
                   planner.read_only_covers.failed || planner.hiding_covers.failed
               ? error_no_memory(err)
               : RESULT_OK;
}
