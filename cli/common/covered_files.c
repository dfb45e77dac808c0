#include "cli/common/covered_files.h"

#include <sys/stat.h>

#include "base/text.h"
#include "policy/covers/treatment.h"
#include "supervisor/inspection.h"

void volume_survey_prepare(struct volume_survey *survey)
{
    if (!survey->is_prepared &&
        result_failed(namespace_create_user(&survey->user_namespace, &survey->failure)))
        survey->user_namespace = -1;
    survey->is_prepared = true;
}

static void add_rule(struct cover_rules *rules, const char *path, unsigned effects)
{
    AUTO_FREE char *real = path ? realpath(path, NULL) : NULL;

    if (real)
        cover_rules_add(rules, (struct cover_rule){.path = real, .effects = effects});
}

static int compare_paths(const void *one, const void *other)
{
    return strcmp(*(const char *const *)one, *(const char *const *)other);
}

static void add_lines(struct buffer *out, const char *treatment, const char **paths)
{
    if (paths)
        qsort(paths, texts_count(paths), sizeof *paths, compare_paths);
    TEXTS_FOREACH (path, paths) {
        buffer_printf(out, "    %-9s ", treatment);
        text_as_ascii(out, span_of(path));
        buffer_printf(out, "\n");
    }
}

struct watched_files {
    struct arena *arena;
    const struct cover_rules *rules;
    const char **paths;
};

static void note_if_watched(void *value, void *context)
{
    const struct cover_rule *rule = value;
    struct watched_files *watched = context;

    if (rule->effects & EFFECT_CALLED_BY_HOOK && access(rule->path, F_OK) == 0 &&
        !treatment_of(watched->rules, rule->path, S_IFREG, &own_files_probe).is_shadowed)
        texts_add(watched->arena, &watched->paths, rule->path);
}

static void add_scan(struct buffer *out, struct inspection *inspection,
                     const struct cover_rules *rules)
{
    struct watched_files watched = {.arena = &inspection->arena, .rules = rules};
    const struct volume_scan *scan = &inspection->scan;

    table_each(&rules->paths, note_if_watched, &watched);
    if (scan->redacted || scan->hidden || scan->shadowed)
        buffer_printf(out, "  has covered in its volumes%s\n",
                      scan->lacks_libgit2 ? LACKS_LIBGIT2 : "");
    add_lines(out, "redacted", scan->redacted);
    add_lines(out, "hidden", scan->hidden);
    add_lines(out, "shadowed", scan->shadowed);
    if (watched.paths)
        buffer_printf(out, "  is watched for changes to what git's hooks call\n");
    add_lines(out, "watched", watched.paths);
    out->failed |= inspection->arena.failed;
    if (scan->is_incomplete)
        buffer_printf(out, "  has volumes too large to list in full; the rest is covered alike\n");
}

void volume_survey_describe(struct volume_survey *survey, const struct sandbox *sandbox,
                            struct buffer *out)
{
    CLEANUP(cover_rules_free) struct cover_rules rules = {0};
    CLEANUP(inspection_free) struct inspection inspection = INSPECTION_UNSTARTED;
    const char **roots = NULL;

    for (size_t i = 0; i < sandbox->machine.volume_count; i++) {
        const char *source = sandbox->machine.volumes[i].source;

        if (access(source, F_OK) == 0) {
            texts_add(&rules.arena, &roots, source);
            continue;
        }
        buffer_printf(out, "  warning: there is no ");
        text_as_ascii(out, span_of(source));
        buffer_printf(out, " to share; make it before 'run'\n");
    }
    out->failed |= rules.arena.failed;
    if (!roots)
        return;
    add_rule(&rules, sandbox->file, EFFECT_SHADOW);
    TEXTS_FOREACH (path, sandbox->hide)
        add_rule(&rules, path, EFFECT_HIDE);
    for (size_t i = 0; i < sandbox->secret_count; i++)
        if (sandbox->secrets[i].from.source == SECRET_FROM_FILE)
            add_rule(&rules, sandbox->secrets[i].from.location, EFFECT_HIDE);
    volume_survey_prepare(survey);

    struct error err = survey->failure;
    const struct inspector_setup setup = {.roots = roots,
                                          .sandbox = sandbox,
                                          .scan_limit = VOLUME_SCAN_LIMIT,
                                          .user_namespace = survey->user_namespace};

    /* The file is valid all the same, and `check` often runs where no sandbox could. */
    if (survey->user_namespace < 0 ||
        result_failed(inspection_search(&setup, &rules, &inspection, &err)))
        buffer_printf(out, "  warning: cannot list what is covered in its volumes: %s\n", err.text);
    else
        add_scan(out, &inspection, &rules);
}

void volume_survey_free(struct volume_survey *survey)
{
    fd_close(&survey->user_namespace);
}
