/* The file may hold what a sandbox wrote into it, so its new text is never approved as a whole.
 * Instead, each text that was approved before gets the same rules, and stays approved. */
#include "policy/files/rule_saver.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/descriptor_path.h"
#include "base/file.h"
#include "policy/compiled.h"
#include "policy/coverage.h"
#include "policy/files/approval.h"
#include "policy/files/review.h"
#include "policy/files/rule_editor.h"
#include "policy/files/search.h"
#include "policy/files/sections.h"

enum {
    LOCK_TRIES = 100,
    LOCK_PAUSE_US = 10 * 1000,
};

struct result rules_check_not_blocked(const struct policy *policy, const char *const *texts,
                                      struct error *err)
{
    for (const struct rule *rule = policy->allow.first; rule; rule = rule->next)
        if (!rule->node->file && !rule->is_from_preset &&
            texts_contain(texts, span_of(rule->node->text)) && rules_cover(&policy->block, rule))
            return error_usage(err,
                               "'%s' would allow nothing, since a rule under 'block' covers it, in "
                               "the Sandboxfile or in the host's ceiling",
                               rule->text);
    return RESULT_OK;
}

static bool leads_to(const char *path, const char *real_file)
{
    struct path real;

    return realpath(path, real.text) && strcmp(real.text, real_file) == 0;
}

/* A sandbox may have put a link or a pipe in the file's place, and may hold its lock. */
static struct result open_file(const struct rules_to_save *save, int *fd, struct error *err)
{
    struct stat status;

    if (!save->real_file || !leads_to(save->file, save->real_file))
        return error_usage(err, "it is gone, or now leads to another file");
    if ((*fd = open(save->real_file, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)) < 0)
        return error_errno(err, "it cannot be opened for writing");
    if (fstat(*fd, &status) < 0 || !S_ISREG(status.st_mode) ||
        !leads_to(descriptor_path_of(*fd).text, save->real_file))
        return error_usage(err, "it is no longer a regular file");
    for (int tries = 0; flock(*fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK; tries++) {
        if (tries == LOCK_TRIES)
            return error_set(err, "another program has locked it");
        usleep(LOCK_PAUSE_US);
    }
    return RESULT_OK;
}

static bool overwrite(int fd, struct span text)
{
    return lseek(fd, 0, SEEK_SET) == 0 && !result_failed(fd_write_all(fd, text)) &&
           ftruncate(fd, (off_t)text.len) == 0 && fsync(fd) == 0;
}

/* In place, because a new file would lose its owner, its links, and the mount that keeps it from a
 * wrapped command. */
static struct result write_file(int fd, struct span before, struct span after, struct error *err)
{
    if (span_equal(before, after) || overwrite(fd, after))
        return RESULT_OK;
    error_errno(err, "it cannot be written");
    return overwrite(fd, before) ? RESULT_FAILED
                                 : error_set(err, "%s, and may now be damaged", err->text);
}

static struct result read_as_written(const struct rules_to_save *save, struct span text,
                                     struct sandbox *sandbox)
{
    const struct node *root;
    struct error ignored;

    TRY(document_parse(save->file, text, &sandbox->arena, &root, &ignored));
    sandbox->node = node_get(node_get(root, "sandboxes"), save->sandbox);
    return sandbox->node ? sandbox_read_as_written(save->file, save->config, sandbox, &ignored)
                         : RESULT_FAILED;
}

static struct result extend_approval(const struct rules_to_save *save, struct span old_text,
                                     struct span new_text, struct error *err)
{
    CLEANUP(sandbox_free) struct sandbox before = {0};
    CLEANUP(sandbox_free) struct sandbox after = {0};

    if (result_failed(read_as_written(save, old_text, &before)) ||
        result_failed(read_as_written(save, new_text, &after)))
        return RESULT_OK;
    return approval_extend(&before, &after, save->config, err);
}

/* If the accepted text cannot take the rules, it stays, and the next start asks about them. */
static struct result amend_accepted(const struct rules_to_save *save, struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    CLEANUP(edited_text_free) struct edited_text edited = {0};
    struct span accepted = review_accepted_text(save->file, &arena);
    struct error ignored;

    if (result_failed(
            sandboxfile_add_rules(accepted, save->sandbox, save->rules, &edited, &ignored)))
        return RESULT_OK;
    TRY(extend_approval(save, accepted, buffer_span(&edited.text), err));
    return review_amend(save->file, accepted, buffer_span(&edited.text), err);
}

struct result rules_save(const struct rules_to_save *save, bool *has_copied_list, struct error *err)
{
    CLEANUP(buffer_free) struct buffer before = {0};
    CLEANUP(edited_text_free) struct edited_text after = {0};
    AUTO_CLOSE int fd = -1;

    TRY(open_file(save, &fd, err));
    TRY(fd_read_all(fd, "it", DOCUMENT_SIZE_MAX, &before, err));
    TRY(sandboxfile_add_rules(buffer_span(&before), save->sandbox, save->rules, &after, err));
    *has_copied_list = after.has_copied_list;
    TRY(amend_accepted(save, err));
    TRY(extend_approval(save, buffer_span(&before), buffer_span(&after.text), err));
    return write_file(fd, buffer_span(&before), buffer_span(&after.text), err);
}

static struct result approve_whole(const struct rules_to_save *save,
                                   const struct sandboxfile_version *version, struct error *err)
{
    CLEANUP(sandbox_free) struct sandbox sandbox = {0};
    CLEANUP(buffer_free) struct buffer unshown = {0};

    if (result_failed(read_as_written(save, version->content, &sandbox)))
        return error_set(err, "its new text cannot be read");
    TRY(review_accept(version, save->config, &unshown, err));
    return approve_sandbox(&sandbox, &unshown, err);
}

struct span agent_file_text(const char *agent, struct arena *arena)
{
    return span_of(arena_printf(arena, "sandboxes:\n  %s:\n    agent: %s\n", agent, agent));
}

struct result rules_start_agent_file(const struct rules_to_save *save, struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    const char *folder = folder_above(&arena, save->file);
    const struct sandboxfile_version version = {.path = save->file,
                                                .content = agent_file_text(save->sandbox, &arena),
                                                .read_at = (uint64_t)clock_ns(CLOCK_REALTIME)};

    if (arena.failed)
        return error_no_memory(err);
    if (!leads_to(folder, folder))
        return error_usage(err, "its folder has moved");
    TEXTS_FOREACH (name, sandboxfile_names) {
        const char *other = path_in_folder(&arena, folder, name);

        if (strcmp(other, save->file) != 0 && access(other, F_OK) == 0)
            return error_usage(err, "%s has appeared beside it", name);
    }

    AUTO_CLOSE int fd = open(save->file, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);

    if (fd < 0)
        return errno == EEXIST ? RESULT_OK : error_errno(err, "it cannot be made");
    if (overwrite(fd, version.content))
        return approve_whole(save, &version, err);
    error_errno(err, "it cannot be written");
    unlink(save->file);
    return RESULT_FAILED;
}
