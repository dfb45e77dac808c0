/* `keyweir fetch`. git runs only in the host's repository, under the host's settings. It reads a
 * copy of the guest's objects, which has no links and no alternates, and packs those that the
 * guest's branches need. That pack is then checked and stored, as one from a remote would be. */
#include <errno.h>
#include <fnmatch.h>
#include <grp.h>
#include <stdio.h>
#include <sys/mman.h>

#include "base/child.h"
#include "base/file.h"
#include "base/text.h"
#include "policy/covers/treatment.h"
#include "policy/files/approval.h"
#include "vm-launcher/changes/commands.h"
#include "vm-launcher/changes/keeping.h"
#include "vm-launcher/changes/refs.h"
#include "vm-launcher/changes/scan.h"
#include "vm-launcher/shadows/removal.h"

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

enum {
    GIT_MESSAGE_MAX = 600
};

struct commit_fetch {
    struct run *run;
    const struct repository_tips *repository;
    struct file_state git_folder;
    const char *objects; /* the copy */
};

/* Under sudo, git runs as the repository's owner. */
static bool changes_user(const struct commit_fetch *fetch)
{
    return geteuid() == 0 && fetch->git_folder.owner != 0;
}

static bool is_object_file(const char *path)
{
    return fnmatch("/[0-9a-f][0-9a-f]/[0-9a-f]*", path, FNM_PATHNAME) == 0 ||
           fnmatch("/pack/*.pack", path, FNM_PATHNAME) == 0 ||
           fnmatch("/pack/*.idx", path, FNM_PATHNAME) == 0;
}

static struct result copy_object(struct commit_fetch *fetch, const struct run_entry *entry,
                                 const char *name, struct error *err)
{
    struct run *run = fetch->run;
    const char *path = arena_printf(&run->arena, "%s%s", fetch->objects, name);
    AUTO_CLOSE int from = place_open_regular(shadow_of(run, entry), O_RDONLY);

    if (from < 0 && errno == ENOENT) /* a running guest has packed it meanwhile */
        return RESULT_OK;
    if (from < 0)
        return error_errno(err, "cannot read the guest's %s", entry_name(run, entry));
    TRY(folder_make(path_resolve(&run->arena, parent_of(path), "."), 0755, err));

    AUTO_CLOSE int to = place_open(on_host(path), O_WRONLY | O_CREAT | O_TRUNC);

    if (to < 0 || result_failed(fd_copy_sparse(from, to)) || fchmod(to, 0644) < 0)
        return error_errno(err, "cannot write in %s", fetch->objects);
    return RESULT_OK;
}

static struct result copy_objects(struct commit_fetch *fetch, struct error *err)
{
    struct run *run = fetch->run;
    const char *folder = arena_printf(&run->arena, "%s/objects", fetch->repository->git_folder);
    uint64_t total = 0;

    ENTRIES_FOREACH (entry, run) {
        const char *name = path_within(entry->host_path, folder);

        if (!name || !S_ISREG(entry->guest.mode) || !is_object_file(name))
            continue;
        total += entry->guest.size;
        if (run->plan.disk_size && total > run->plan.disk_size)
            return error_set(err, "the guest's objects are larger than its 'disk'");
        TRY(copy_object(fetch, entry, name, err));
    }
    if (changes_user(fetch) && chown(fetch->objects, fetch->git_folder.owner, (gid_t)-1) < 0)
        return error_errno(err, "cannot hand over %s", fetch->objects);
    return RESULT_OK;
}

/* Without the variables that would lead git to another repository, or to root's settings. */
static const char **git_environment(struct commit_fetch *fetch, bool sees_guest)
{
    struct arena *arena = &fetch->run->arena;
    const char **list = NULL;

    TEXTS_FOREACH (variable, environ)
        if (changes_user(fetch) ? span_starts_with(span_of(variable), SPAN("PATH="))
                                : !span_starts_with(span_of(variable), SPAN("GIT_")))
            texts_add(arena, &list, variable);
    texts_add(arena, &list, arena_printf(arena, "GIT_DIR=%s", fetch->repository->git_folder));
    texts_add(arena, &list, "GIT_NO_REPLACE_OBJECTS=1");
    /* A partial clone must not ask its remote for objects that the guest has named. */
    texts_add(arena, &list, "GIT_ALLOW_PROTOCOL=none");
    if (sees_guest) {
        const char *path = quoted(arena, fetch->objects);

        /* In quotes, a colon does not end the path. */
        texts_add(arena, &list,
                  arena_printf(arena, "GIT_ALTERNATE_OBJECT_DIRECTORIES=%s%s%s",
                               *path == '"' ? "" : "\"", path, *path == '"' ? "" : "\""));
    }
    return list;
}

static int run_as_owner(const struct commit_fetch *fetch, const struct spawn *spawn)
{
    struct child child = {0};
    struct error err;

    if (chdir("/") < 0 ||
        (changes_user(fetch) && (setgroups(0, NULL) < 0 || setgid(fetch->git_folder.group) < 0 ||
                                 setuid(fetch->git_folder.owner) < 0)))
        error_errno(&err, "cannot become the repository's owner");
    else if (!result_failed(child_start(&child, spawn, &err)))
        return child_wait(&child);
    dprintf(spawn->fds[STDERR_FILENO], "%s", err.text);
    return EXIT_KEYWEIR_FAILED;
}

/* `in` and `out` are files, or -1. */
static struct result git(struct commit_fetch *fetch, const char *const *words, bool sees_guest,
                         int in, int out, struct error *err)
{
    CLEANUP(buffer_free) struct buffer said = {0};
    AUTO_CLOSE int messages = memfd_create("git", MFD_CLOEXEC);
    struct arena *arena = &fetch->run->arena;
    const char **argv = NULL;
    char start[GIT_MESSAGE_MAX];

    TEXTS_FOREACH (word, WORDS("git", "-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor="))
        texts_add(arena, &argv, word);
    TEXTS_FOREACH (word, words)
        texts_add(arena, &argv, word);

    const struct spawn spawn = {.argv = (char *const *)argv,
                                .env = (char *const *)git_environment(fetch, sees_guest),
                                .fds = (const int[]){in, out, messages},
                                .fd_count = 3};
    struct child child = {.pid = messages < 0 || arena->failed ? -1 : fork()};

    if (child.pid < 0)
        return error_errno(err, "cannot start git");
    if (child.pid == 0) {
        lseek(in, 0, SEEK_SET);
        _exit(run_as_owner(fetch, &spawn));
    }
    if (child_wait(&child) == 0)
        return RESULT_OK;

    ssize_t len = pread(messages, start, sizeof start, 0);

    while (len > 0 && start[len - 1] == '\n')
        len--;
    text_as_ascii(&said, span_bytes(start, len > 0 ? (size_t)len : 0));
    return error_set(err, "git %s failed: %s", words[0], buffer_text(&said));
}

/* A file without a name, on a disk, since a pack may be large. */
static int scratch_file(struct run *run)
{
    AUTO_FREE char *path = strdup(run_file(run, "pack-XXXXXX"));
    int fd = path ? mkostemp(path, O_CLOEXEC) : -1;

    if (fd >= 0)
        unlink(path);
    return fd;
}

static struct result transfer(struct commit_fetch *fetch, struct error *err)
{
    CLEANUP(buffer_free) struct buffer commits = {0};
    CLEANUP(buffer_free) struct buffer updates = {0};
    AUTO_CLOSE int commits_file = -1;
    AUTO_CLOSE int updates_file = -1;
    AUTO_CLOSE int needed = scratch_file(fetch->run);
    AUTO_CLOSE int pack = scratch_file(fetch->run);

    if (needed < 0 || pack < 0)
        return error_errno(err, "cannot write in %s", fetch->run->folder);
    for (const struct tip *tip = fetch->repository->tips; tip; tip = tip->next) {
        buffer_printf(&commits, "%s^{commit}\n", tip->commit);
        buffer_printf(&updates, "update refs/remotes/%s %s\n",
                      refs_remote_name(fetch->run, tip->name), tip->commit);
    }
    if (commits.failed || updates.failed)
        return error_no_memory(err);
    TRY(file_in_memory("commits", buffer_span(&commits), &commits_file, err));
    TRY(file_in_memory("updates", buffer_span(&updates), &updates_file, err));
    TRY(copy_objects(fetch, err));
    TRY(git(fetch, WORDS("rev-list", "--objects", "--stdin", "--not", "--all"), true, commits_file,
            needed, err));
    if (lseek(needed, 0, SEEK_END) > 0) {
        TRY(git(fetch, WORDS("pack-objects", "--quiet", "--stdout"), true, needed, pack, err));
        TRY(git(fetch, WORDS("index-pack", "--strict", "--stdin"), false, pack, -1, err));
    }
    /* An object may have been stored under a false name, so see that the host now has them all. */
    TRY(git(fetch, WORDS("rev-list", "--objects", "--quiet", "--stdin", "--not", "--all"), false,
            commits_file, -1, err));
    return git(fetch, WORDS("update-ref", "--create-reflog", "-m", "keyweir fetch", "--stdin"),
               false, updates_file, -1, err);
}

static void print_fetched(struct run *run, const struct repository_tips *repository)
{
    CLEANUP(buffer_free) struct buffer word = {0};
    struct arena *arena = &run->arena;
    const struct tip *example = NULL;

    printf("fetched into %s:\n", quoted(arena, repository->git_folder));
    for (const struct tip *tip = repository->tips; tip; tip = tip->next) {
        printf("  %.12s %s\n", tip->commit, quoted(arena, refs_remote_name(run, tip->name)));
        example = !example || !strcmp(example->name, "stash") ? tip : example;
    }
    if (!example)
        return;

    const char *name = refs_remote_name(run, example->name);

    /* Some characters that git allows in a name mean something to a shell or a terminal. */
    text_for_shell(&word, span_of(quoted(arena, name) == name ? name : example->commit));

    const char *ref = buffer_text(&word);

    printf("review with: git log -p ..%s\n", ref);
    if (run->applied.bytes.len)
        printf("git does not merge over the files that 'apply' has copied\n"
               "keep them, and take the commits with: "
               "git merge-base --is-ancestor HEAD %s && git reset %s\n"
               "if your branch has moved on, commit them, and then: git merge %s\n",
               ref, ref, ref);
    else
        printf("merge with:  git merge %s\n", ref);
    fflush(stdout);
}

static struct result fetch_repository(struct run *run, const struct repository_tips *repository,
                                      struct error *err)
{
    struct commit_fetch fetch = {.run = run, .repository = repository};
    struct error ignored;

    if (repository->problem)
        return error_set(err, "%s", repository->problem);
    if (result_failed(place_state(on_host(repository->git_folder), &fetch.git_folder)) ||
        !S_ISDIR(fetch.git_folder.mode) ||
        !is_git_folder(span_of(repository->git_folder), &own_files_probe))
        return error_set(err, "the host has no repository there; make one with 'git init' or "
                              "'git submodule update --init', and fetch again");

    /* Another user cannot reach into root's state folder. */
    AUTO_FREE char *objects = strdup(changes_user(&fetch) ? "/tmp/keyweir-objects-XXXXXX"
                                                          : run_file(run, "objects-XXXXXX"));

    if (!objects || !mkdtemp(objects))
        return error_errno(err, "cannot make a folder for the guest's objects");
    fetch.objects = objects;

    struct result transferred = transfer(&fetch, err);

    if (result_failed(tree_remove(objects, &ignored)))
        notice("%s", ignored.text);
    TRY(transferred);
    print_fetched(run, repository);
    return RESULT_OK;
}

struct result changes_fetch(const char *folder, struct error *err)
{
    CLEANUP(run_close) struct run run = RUN_UNOPENED;
    bool has_failed = false;

    TRY(run_scan(&run, folder, true, err));
    if (geteuid() == 0)
        umask(022);

    const struct repository_tips *repositories = refs_find(&run);

    if (!repositories)
        puts("the guest has made no commit or branch in a private volume");
    /* A merge may bring the guest's Sandboxfile. */
    else if (run.plan.sandboxfile)
        TRY(approval_note_sandbox_write(run.plan.sandboxfile, err));
    for (const struct repository_tips *each = repositories; each; each = each->next) {
        struct error cause;

        if (!result_failed(fetch_repository(&run, each, &cause)))
            continue;
        if (has_failed)
            notice("%s", err->text);
        error_set(err, "cannot fetch into %s: %s", quoted(&run.arena, each->git_folder),
                  cause.text);
        has_failed = true;
    }
    if (repositories && !has_failed) {
        notice("a merge takes all that the guest committed, even files that 'apply' would skip");
        keeping_review(&run);
    }
    return result_from(!has_failed);
}
