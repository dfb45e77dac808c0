/* The record lies beside the approvals of Sandboxfiles, under the hash of the path of the project's
 * git folder. */
#include "supervisor/agent/answers.h"

#include "base/file.h"
#include "base/folders.h"
#include "base/nvlist.h"
#include "policy/files/approval.h"

enum {
    FORMAT_VERSION = 1,
    RECORD_SIZE_MAX = 16 << 20,
};

static struct result record_path(const char *repository, struct path *path, struct error *err)
{
    TRY(approval_folder(repository, path, err));
    return path_format(path, err, "%s.hosts", path->text);
}

struct host_answers host_answers_load(const char *repository, struct arena *arena)
{
    CLEANUP(buffer_free) struct buffer bytes = {0};
    struct error ignored;
    struct path path;

    if (result_failed(record_path(repository, &path, &ignored)) ||
        result_failed(file_read(path.text, RECORD_SIZE_MAX, &bytes, &ignored)))
        return (struct host_answers){0};

    struct nv_reader in = nv_read(arena_copy(arena, buffer_span(&bytes)));
    struct host_answers answers = {.approved = nv_texts(&in, "approved", arena),
                                   .declined = nv_texts(&in, "declined", arena)};

    return nv_number(&in, "version", UINT64_MAX) == FORMAT_VERSION && !in.failed
               ? answers
               : (struct host_answers){0};
}

struct result host_answers_save(const char *repository, const struct host_answers *answers,
                                struct error *err)
{
    CLEANUP(buffer_free) struct buffer out = {0};
    struct path path;

    nv_add_number(&out, "version", FORMAT_VERSION);
    nv_add_texts(&out, "approved", answers->approved);
    nv_add_texts(&out, "declined", answers->declined);
    if (out.failed)
        return error_no_memory(err);
    TRY(folder_ensure(FOLDER_STATE, APPROVALS_FOLDER, &path, err));
    TRY(record_path(repository, &path, err));
    return file_replace(path.text, buffer_span(&out), 0600, err);
}
