#include "supervisor/inspection.h"

#include "base/text.h"
#include "supervisor/covers.h"
#include "supervisor/outer_settings.h"

enum {
    NAMES_SHOWN_MAX = 4
};

/* Follows the links among the folders, but not one that the path itself is. */
static const char *in_real_folder(struct arena *arena, const char *path)
{
    const char *name = strrchr(path, '/') + 1;
    bool is_folder = !*name || strcmp(name, ".") == 0 || strcmp(name, "..") == 0;
    AUTO_FREE char *folder =
        realpath(is_folder ? path : arena_printf(arena, "%.*s", (int)(name - path), path), NULL);

    if (!folder)
        return path;
    return is_folder ? arena_printf(arena, "%s", folder)
                     : arena_printf(arena, "%s/%s", folder[1] ? folder : "", name);
}

static struct result add_secret_source(struct cover_rules *rules, const char *path,
                                       struct error *err)
{
    AUTO_FREE char *real = realpath(path, NULL);
    /* A link there must go on leading to the same file. */
    const char *places[] = {in_real_folder(&rules->arena, path), real, NULL};

    TEXTS_FOREACH (place, places) {
        const struct cover_rule *rule = cover_rules_find(rules, span_of(place));

        if (rule && rule->effects & EFFECT_EXPOSE)
            return error_usage(err,
                               "'expose' has %s, but it lifts only default covers, and a secret is "
                               "read from that file; remove it",
                               place);
        cover_rules_add(rules, (struct cover_rule){.path = place, .effects = EFFECT_SECRET_SOURCE});
    }
    return RESULT_OK;
}

struct result inspection_add_exceptions(const struct sandbox *sandbox, struct cover_rules *rules,
                                        struct error *err)
{
    /* Of a link, only the link is exposed: a sandbox may have pointed it at a credential. */
    TEXTS_FOREACH (path, sandbox->expose)
        cover_rules_add(rules, (struct cover_rule){.path = in_real_folder(&rules->arena, path),
                                                   .effects = EFFECT_EXPOSE});
    TEXTS_FOREACH (pattern, sandbox->expose_patterns)
        cover_rules_add(rules, (struct cover_rule){
                                   .path = pattern, .is_pattern = true, .effects = EFFECT_EXPOSE});
    for (size_t i = 0; i < sandbox->secret_count; i++)
        if (sandbox->secrets[i].from.source == SECRET_FROM_DOTENV)
            TRY(add_secret_source(rules, sandbox->secrets[i].from.location, err));
    return rules->arena.failed ? error_no_memory(err) : RESULT_OK;
}

struct result inspection_search(const struct inspector_setup *setup, struct cover_rules *rules,
                                struct inspection *inspection, struct error *err)
{
    TRY(inspector_start(setup, &inspection->process, &inspection->socket, err));
    TRY(inspection_add_exceptions(setup->sandbox, rules, err));
    TEXTS_FOREACH (pattern, setup->sandbox->hide_patterns)
        cover_rules_add(rules, (struct cover_rule){
                                   .path = pattern, .is_pattern = true, .effects = EFFECT_HIDE});
    TRY(outer_settings_teach(inspection->socket, setup->roots, rules, err));
    return inspector_scan(inspection->socket, &inspection->arena, rules, &inspection->scan, err);
}

void add_path_for_user(struct buffer *out, const char *path)
{
    AUTO_FREE char *here = getcwd(NULL, 0);
    const char *below = here && here[1] ? path_within(path, here) : NULL;

    text_as_ascii(out, span_of(below && *below ? below + 1 : path));
}

static void add_names(struct buffer *line, const char *verb, const char *const *paths)
{
    size_t count = texts_count(paths);

    for (size_t i = 0; i < count && i < NAMES_SHOWN_MAX; i++) {
        buffer_printf(line, "%s%s", i ? "," : line->len ? "; " : "", i ? " " : verb);
        add_path_for_user(line, paths[i]);
    }
    if (count > NAMES_SHOWN_MAX)
        buffer_printf(line, " and %zu more", count - NAMES_SHOWN_MAX);
}

static void announce(struct supervisor *supervisor, const struct volume_scan *scan,
                     struct arena *arena)
{
    CLEANUP(buffer_free) struct buffer line = {0};
    const struct agent_spec *agent = supervisor_spec(supervisor)->sandbox->agent;

    add_names(&line, "redacted ", scan->redacted);
    add_names(&line, "hid ", scan->hidden);
    if (line.len)
        supervisor_notice(
            supervisor,
            arena_printf(arena,
                         "in the volumes, %s%s; 'keyweir check%s' lists what is covered, and "
                         "'expose' lifts a default cover%s",
                         buffer_text(&line), scan->is_incomplete ? ", and perhaps others" : "",
                         agent && !agent->node ? arena_printf(arena, " --agent %s", agent->name)
                                               : "",
                         scan->lacks_libgit2 ? LACKS_LIBGIT2 : ""));
}

static void warn_of_tracked(struct supervisor *supervisor, const struct volume_scan *scan)
{
    size_t count = 0;

    TEXTS_FOREACH (hidden, scan->blocked ? scan->hidden : NULL)
        TEXTS_FOREACH (file, count < NAMES_SHOWN_MAX ? scan->blocked : NULL)
            if (path_within(file, hidden)) {
                covers_warn_of_tracked(supervisor, hidden);
                count++;
                break;
            }
}

static void warn_of_tracked_redacted(struct supervisor *supervisor, const struct volume_scan *scan)
{
    for (size_t i = 0; i < NAMES_SHOWN_MAX && scan->tracked && scan->tracked[i]; i++) {
        CLEANUP(buffer_free) struct buffer name = {0};

        add_path_for_user(&name, scan->tracked[i]);
        covers_warn_of_tracked_redacted(supervisor, buffer_text(&name));
    }
}

struct result inspection_run(struct supervisor *supervisor, const char *const *roots,
                             struct cover_rules *rules, struct inspection *inspection,
                             struct error *err)
{
    const struct inspector_setup setup = {
        .roots = roots,
        .sandbox = supervisor_spec(supervisor)->sandbox,
        .leases = supervisor_leases(supervisor),
        .scan_limit = VOLUME_SCAN_LIMIT,
        .user_namespace = supervisor_link(supervisor)->namespace[NAMESPACE_USER]};

    TRY(inspection_search(&setup, rules, inspection, err));
    announce(supervisor, &inspection->scan, &inspection->arena);
    warn_of_tracked(supervisor, &inspection->scan);
    warn_of_tracked_redacted(supervisor, &inspection->scan);
    return inspection->arena.failed ? error_no_memory(err) : RESULT_OK;
}

void inspection_free(struct inspection *inspection)
{
    fd_close(&inspection->socket);
    child_kill(&inspection->process);
    arena_free(&inspection->arena);
    *inspection = INSPECTION_UNSTARTED;
}
