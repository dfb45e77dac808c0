#include "policy/covers/treatment.h"

#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "policy/covers/path_pattern.h"
#include "policy/covers/side_files.h"
#include "policy/covers/usual_names.h"

/* What the rules and the usual names say, before `expose` is applied. */
struct path_facts {
    unsigned effects;
    enum content_kind content;
    bool is_in_credentials_folder;
    bool is_landmark;
    bool is_staged;
    struct span folder_name;
    struct span name;
};

static void add_rule(struct path_facts *found, const struct cover_rule *rule)
{
    found->effects |= rule->effects;
    found->content = rule->content > found->content ? rule->content : found->content;
}

/* The effects that a side file takes from its owner. Only a side file's name costs a look-up. */
static unsigned effects_of_owners(const struct cover_rules *rules, const char *path)
{
    unsigned effects = 0;
    struct path owner;

    for (size_t cursor = 0; side_file_next_owner(path, &cursor, &owner);) {
        const struct cover_rule *own = cover_rules_find(rules, span_of(owner.text));

        effects |= own ? own->effects : 0;
        for (const struct cover_rule *rule = rules->patterns; rule; rule = rule->next)
            if (rule->effects & EFFECT_HIDE && path_pattern_match(rule->path, owner.text).matches)
                effects |= EFFECT_HIDE;
    }
    return effects & (EFFECT_HIDE | EFFECT_SECRET_SOURCE);
}

static struct path_facts look_up(const struct cover_rules *rules, const char *path, mode_t type)
{
    struct path_facts found = {0};

    for (struct span rest = span_after(span_of(path), 1); rest.len;) {
        found.folder_name = found.name;
        found.name = span_split(&rest, '/');

        const struct cover_rule *rule = cover_rules_find(
            rules, span_bytes(path, (size_t)(found.name.data - path) + found.name.len));

        if (rule)
            add_rule(&found, rule);
        found.is_staged |= span_equal_nocase(span_first(found.name, strlen(APPLY_DRAFT_PREFIX)),
                                             SPAN(APPLY_DRAFT_PREFIX));
        found.effects |= found.is_staged ? EFFECT_HIDE : 0;
        found.is_landmark = rule && rule->effects & ~(unsigned)EFFECT_CALLED_BY_HOOK;
        found.is_in_credentials_folder |=
            (rest.len || !S_ISREG(type)) && is_credentials_folder(found.name);
    }
    for (const struct cover_rule *rule = rules->patterns; rule; rule = rule->next) {
        struct path_match match = path_pattern_match(rule->path, path);

        if (match.matches)
            add_rule(&found, rule);
        found.is_landmark |= match.leads_on;
    }
    if (!S_ISDIR(type))
        found.effects |= effects_of_owners(rules, path);
    return found;
}

static enum content_kind default_content(const struct path_facts *found, struct git_role git,
                                         mode_t type)
{
    if (git.is_config)
        return CONTENT_GIT_CONFIG;
    if (found->is_in_credentials_folder && !is_public_credential(found->name))
        return CONTENT_CREDENTIALS;
    /* Within git's folder, names are those of branches and objects. */
    if (found->content || S_ISDIR(type) || git.is_internal)
        return found->content;
    return usual_content(found->folder_name, found->name);
}

static void add_defaults(struct treatment *treatment, const struct path_facts *found,
                         struct git_role git, mode_t type)
{
    treatment->content = default_content(found, git, type);
    treatment->stays_on_host = git.is_anchor;
    treatment->is_local_dotenv = !S_ISDIR(type) && is_local_dotenv(found->name);
    treatment->is_run_by_git = git.is_run || found->effects & EFFECT_RUN_BY_GIT ||
                               treatment->content == CONTENT_GIT_CONFIG;
    treatment->is_shadowed |= treatment->is_run_by_git || found->is_in_credentials_folder;
    treatment->is_landmark |=
        git.is_internal || is_telling_folder(found->name) || (treatment->content && !S_ISDIR(type));
}

struct treatment treatment_of(const struct cover_rules *rules, const char *path, mode_t type,
                              const struct host_probe *probe)
{
    struct path_facts found = look_up(rules, path, type);
    struct git_role git = git_role_of(path, type, probe);
    struct treatment treatment = {
        .is_hidden = found.effects & EFFECT_HIDE,
        .is_shadowed = found.effects & (EFFECT_HIDE | EFFECT_SHADOW | EFFECT_SECRET_SOURCE),
        .is_staged = found.is_staged,
        .is_in_git_folder = git.is_internal,
        .is_draft = is_editors_draft(found.name),
        .is_exposed = found.effects & EFFECT_EXPOSE,
        .is_secret_source = found.effects & EFFECT_SECRET_SOURCE,
        .is_landmark = found.is_landmark};

    if (!treatment.is_exposed)
        add_defaults(&treatment, &found, git, type);
    if (treatment.is_secret_source)
        treatment.content = CONTENT_DOTENV;
    return treatment;
}

bool folders_are_treated_alike(const struct cover_rules *rules, const char *one, const char *other,
                               const struct host_probe *probe)
{
    struct treatment a = treatment_of(rules, one, S_IFDIR, probe);
    struct treatment b = treatment_of(rules, other, S_IFDIR, probe);

    for (const struct cover_rule *rule = rules->patterns; rule; rule = rule->next)
        if (path_pattern_match(rule->path, one).progress !=
            path_pattern_match(rule->path, other).progress)
            return false;
    return !a.is_landmark && !b.is_landmark && a.is_hidden == b.is_hidden &&
           a.is_shadowed == b.is_shadowed && a.is_exposed == b.is_exposed && a.content == b.content;
}

static bool own_files_have(struct span folder, const char *name, void *context)
{
    char path[PATH_MAX + NAME_MAX];
    struct stat status;

    (void)context;
    return (size_t)snprintf(path, sizeof path, "%.*s/%s", SPAN_FORMAT(folder), name) <
               sizeof path &&
           lstat(path, &status) == 0;
}

const struct host_probe own_files_probe = {.has = own_files_have};
