#include "supervisor/outer_settings.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/folders.h"
#include "supervisor/repository.h"
#include "vm-launcher/inspect/client.h"

enum {
    OUTER_FILES_MAX = 256, /* for the user, and for each repository */
    OUTER_FILE_SIZE_MAX = 16 << 20,
};

struct teaching {
    int socket;
    const char *const *roots;
    struct cover_rules *rules;
    struct arena arena;
};

static bool is_in_roots(const struct teaching *teaching, const char *path)
{
    TEXTS_FOREACH (root, teaching->roots)
        if (path_within(path, root))
            return true;
    return false;
}

/* The path without links. Its last name may be missing. NULL if more is. */
static const char *real_path(struct arena *arena, const char *path)
{
    AUTO_FREE char *real = realpath(path, NULL);
    const char *name = strrchr(path, '/');

    if (real)
        return arena_printf(arena, "%s", real);
    real = realpath(arena_printf(arena, "%.*s/", (int)(name - path), path), NULL);
    return real ? arena_printf(arena, "%s%s", real[1] ? real : "", name) : NULL;
}

static void add_hooks(struct teaching *teaching, const char *folder)
{
    struct arena *arena = &teaching->arena;
    const char *real = real_path(arena, folder);

    /* The program itself studies a folder that it can reach by this path. */
    if (!real || is_in_roots(teaching, folder))
        return;
    if (is_in_roots(teaching, real))
        cover_rules_add(teaching->rules,
                        (struct cover_rule){.path = real, .effects = EFFECT_RUN_BY_GIT});
    TEXTS_FOREACH (name, folder_list(arena, real)) {
        const char *hook = real_path(arena, arena_printf(arena, "%s/%s", real, name));
        struct stat status;

        if (hook && is_in_roots(teaching, hook) && stat(hook, &status) == 0 &&
            S_ISREG(status.st_mode))
            cover_rules_add(teaching->rules,
                            (struct cover_rule){.path = hook, .effects = EFFECT_RUN_BY_GIT});
    }
}

/* Adds the files that it includes to `files`. */
static struct result teach_file(struct teaching *teaching, const char *path, const char *work_tree,
                                const char ***files, struct error *err)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    const char *real = real_path(&teaching->arena, path);
    const char **hook_folders = NULL;
    struct stat status;
    bool exists = real && stat(real, &status) == 0;

    if (exists && !S_ISREG(status.st_mode))
        return RESULT_OK;
    if (is_in_roots(teaching, real ? real : path))
        cover_rules_add(teaching->rules,
                        (struct cover_rule){.path = real ? real : path,
                                            .effects = EFFECT_RUN_BY_GIT | EFFECT_INSPECT,
                                            .content = CONTENT_GIT_CONFIG});

    AUTO_CLOSE int fd = exists ? open(real, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC) : -1;

    if (fd < 0)
        return RESULT_OK;
    TRY(fd_read_all(fd, path, OUTER_FILE_SIZE_MAX, &text, err));
    TRY(inspector_learn_settings(
        teaching->socket,
        &(struct outer_settings){.path = path, .work_tree = work_tree, .text = buffer_span(&text)},
        &teaching->arena, files, &hook_folders, err));
    TEXTS_FOREACH (folder, hook_folders)
        add_hooks(teaching, folder);
    return RESULT_OK;
}

static struct result teach_files(struct teaching *teaching, const char **files,
                                 const char *work_tree, struct error *err)
{
    const char **taught = NULL;

    for (size_t i = 0; files && files[i]; i++) {
        const char *real = real_path(&teaching->arena, files[i]);

        if (real && texts_contain(taught, span_of(real)))
            continue;
        if (i >= OUTER_FILES_MAX)
            return error_set(err, "git's settings in %s include more than %d files; remove some",
                             files[0], OUTER_FILES_MAX);
        texts_add(&teaching->arena, &taught, real ? real : files[i]);
        TRY(teach_file(teaching, files[i], work_tree, &files, err));
    }
    return RESULT_OK;
}

/* git-config(1), under FILES. The user may run git without these variables too. */
static const char **users_files(struct arena *arena)
{
    static const char *const variables[] = {"GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", NULL};
    const char *config_home = getenv("XDG_CONFIG_HOME");
    const char **files = NULL;
    struct error ignored;
    struct path home;

    if (!result_failed(folder_home(&home, &ignored)) && home.text[0] == '/') {
        texts_add(arena, &files, arena_printf(arena, "%s/.gitconfig", home.text));
        texts_add(arena, &files, arena_printf(arena, "%s/.config/git/config", home.text));
    }
    if (config_home && config_home[0] == '/')
        texts_add(arena, &files, arena_printf(arena, "%s/git/config", config_home));
    TEXTS_FOREACH (variable, variables)
        if (span_starts_with(span_of(getenv(variable)), SPAN("/")))
            texts_add(arena, &files, getenv(variable));
    texts_add(arena, &files, "/etc/gitconfig");
    return files;
}

/* Its settings may include a file outside the roots, even if they lie in a root themselves. */
static struct result teach_repository(struct teaching *teaching,
                                      const struct repository *repository, struct error *err)
{
    struct arena *arena = &teaching->arena;
    const char **files = NULL;

    texts_add(arena, &files, arena_printf(arena, "%s/config", repository->common_folder));
    texts_add(arena, &files, arena_printf(arena, "%s/config.worktree", repository->git_folder));
    add_hooks(teaching, arena_printf(arena, "%s/hooks", repository->common_folder));
    return teach_files(teaching, files, repository->work_tree, err);
}

static struct result teach_all(struct teaching *teaching, struct error *err)
{
    const char **work_trees = NULL;
    struct repository repository;

    TRY(teach_files(teaching, users_files(&teaching->arena), NULL, err));
    TEXTS_FOREACH (root, teaching->roots)
        if (repository_find(&teaching->arena, root, &repository) &&
            !texts_contain(work_trees, span_of(repository.work_tree))) {
            texts_add(&teaching->arena, &work_trees, repository.work_tree);
            TRY(teach_repository(teaching, &repository, err));
        }
    return teaching->arena.failed ? error_no_memory(err) : RESULT_OK;
}

struct result outer_settings_teach(int socket, const char *const *roots, struct cover_rules *rules,
                                   struct error *err)
{
    struct teaching teaching = {.socket = socket, .roots = roots, .rules = rules};
    struct result result = teach_all(&teaching, err);

    arena_free(&teaching.arena);
    return result;
}
