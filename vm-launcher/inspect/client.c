/* Each reply is checked, because what the program has read may have taken it over. */
#include "vm-launcher/inspect/client.h"

#include <limits.h>

#include "base/clock.h"
#include "base/texts.h"
#include "vm-launcher/inspect/protocol.h"

#define THE_VOLUMES "the shared folders"

enum {
    ANSWER_TIME_LIMIT_MS = 120 * 1000
};

struct inspector_call {
    int socket;
    const char *subject; /* for an error */
    uint64_t serial;
    struct buffer request;
    struct buffer reply_bytes;
    struct nv_reader reply;
};

static void call_free(struct inspector_call *call)
{
    buffer_free(&call->request);
    buffer_free(&call->reply_bytes);
}

static struct result check_reply(const struct inspector_call *call, struct error *err)
{
    if (call->reply.failed)
        return error_set(err, "cannot check %s: keyweir-inspect gave no usable answer",
                         call->subject);
    return RESULT_OK;
}

/* The serial keeps a late answer from being taken for that of the next question. */
static struct result send_question(struct inspector_call *call, enum inspector_question question,
                                   struct error *err)
{
    call->serial = (uint64_t)clock_ns(CLOCK_MONOTONIC);
    nv_add_number(&call->request, "question", question);
    nv_add_number(&call->request, "serial", call->serial);
    if (result_failed(inspector_message_send(call->socket, &call->request, ANSWER_TIME_LIMIT_MS)))
        return error_errno(err, "cannot have keyweir-inspect check %s", call->subject);
    return RESULT_OK;
}

static struct result receive_answer(struct inspector_call *call, struct error *err)
{
    if (result_failed(
            inspector_message_receive(call->socket, &call->reply_bytes, ANSWER_TIME_LIMIT_MS)))
        return error_errno(err, "cannot check %s: keyweir-inspect did not answer", call->subject);
    call->reply = nv_read(buffer_span(&call->reply_bytes));

    const char *failure = nv_optional_text(&call->reply, "error");

    if (nv_number(&call->reply, "serial", UINT64_MAX) != call->serial)
        nv_fail(&call->reply);
    TRY(check_reply(call, err));
    return failure ? error_set(err, "cannot check %s: %s", call->subject, failure) : RESULT_OK;
}

static struct result ask(struct inspector_call *call, enum inspector_question question,
                         struct error *err)
{
    TRY(send_question(call, question, err));
    return receive_answer(call, err);
}

static void take_paths(struct nv_reader *reply, const char *field, struct arena *arena,
                       const char ***list)
{
    const char *path;

    for (struct nv_iterator paths = nv_each(reply, field); nv_next_text(&paths, &path);) {
        if (path[0] != '/' || strlen(path) >= PATH_MAX) {
            nv_fail(reply);
            return;
        }
        texts_add(arena, list, arena_printf(arena, "%s", path));
    }
}

static struct result take_rules(struct inspector_call *call, struct cover_rules *rules,
                                struct error *err)
{
    cover_rules_decode(&call->reply, INSPECTOR_EFFECTS, rules);
    return rules->arena.failed ? error_no_memory(err) : check_reply(call, err);
}

struct result inspector_judge(int socket, const struct inspected_file *file,
                              enum file_verdict *verdict, struct buffer *redacted,
                              struct error *err)
{
    CLEANUP(call_free) struct inspector_call call = {.socket = socket, .subject = file->path};

    *verdict = FILE_HIDDEN;
    if (file->bytes.len > INSPECTED_SIZE_MAX) {
        *verdict = file->content == CONTENT_MAYBE_KEY ? FILE_AS_IS : FILE_HIDDEN;
        return RESULT_OK;
    }
    nv_add_text(&call.request, "path", file->path);
    nv_add_number(&call.request, "content", file->content);
    nv_add_number(&call.request, "is_secret_source", file->is_secret_source);
    nv_add_bytes(&call.request, "bytes", file->bytes);
    TRY(ask(&call, QUESTION_JUDGE, err));

    enum file_verdict answer = nv_number(&call.reply, "verdict", FILE_VERDICT_LAST);
    struct span text = nv_bytes(&call.reply, "text");

    if (text.len > REDACTED_COPY_SIZE_MAX)
        nv_fail(&call.reply);
    TRY(check_reply(&call, err));
    if (answer == FILE_REDACTED)
        buffer_add(redacted, text);
    if (answer == FILE_REDACTED && redacted->failed)
        return error_no_memory(err);
    *verdict = answer;
    return RESULT_OK;
}

struct result inspector_clean_agent_file(int socket, const struct agent_file *file,
                                         enum file_verdict *verdict, bool *had_keys,
                                         struct buffer *cleaned, struct error *err)
{
    CLEANUP(call_free) struct inspector_call call = {.socket = socket, .subject = file->path};

    nv_add_text(&call.request, "path", file->path);
    nv_add_bytes(&call.request, "bytes", file->bytes);
    nv_add_texts(&call.request, "without", file->without);
    nv_add_texts(&call.request, "with", file->with);
    TRY(ask(&call, QUESTION_CLEAN_AGENT_FILE, err));
    *verdict = nv_number(&call.reply, "verdict", FILE_VERDICT_LAST);
    *had_keys = nv_flag(&call.reply, "had_keys");
    buffer_add(cleaned, nv_bytes(&call.reply, "text"));
    return cleaned->failed ? error_no_memory(err) : check_reply(&call, err);
}

struct result inspector_is_tracked(int socket, const char *path, bool *is_tracked,
                                   struct error *err)
{
    CLEANUP(call_free) struct inspector_call call = {.socket = socket, .subject = path};

    *is_tracked = false;
    nv_add_text(&call.request, "path", path);
    TRY(ask(&call, QUESTION_IS_TRACKED, err));
    *is_tracked = nv_flag(&call.reply, "is_tracked");
    return check_reply(&call, err);
}

struct result inspector_study_repository(int socket, const char *folder, struct cover_rules *rules,
                                         struct error *err)
{
    CLEANUP(call_free) struct inspector_call call = {.socket = socket, .subject = folder};

    nv_add_text(&call.request, "path", folder);
    TRY(ask(&call, QUESTION_STUDY_REPOSITORY, err));
    return take_rules(&call, rules, err);
}

struct result inspector_begin_scan(int socket, const struct cover_rules *rules, uint64_t *serial,
                                   struct error *err)
{
    CLEANUP(call_free) struct inspector_call call = {.socket = socket, .subject = THE_VOLUMES};

    cover_rules_encode(&call.request, rules);
    TRY(send_question(&call, QUESTION_SCAN, err));
    *serial = call.serial;
    return RESULT_OK;
}

struct result inspector_finish_scan(int socket, uint64_t serial, struct arena *arena,
                                    struct cover_rules *rules, struct volume_scan *scan,
                                    struct error *err)
{
    CLEANUP(call_free)
    struct inspector_call call = {.socket = socket, .subject = THE_VOLUMES, .serial = serial};

    *scan = (struct volume_scan){0};
    TRY(receive_answer(&call, err));
    take_paths(&call.reply, "redacted", arena, &scan->redacted);
    take_paths(&call.reply, "tracked", arena, &scan->tracked);
    take_paths(&call.reply, "hidden", arena, &scan->hidden);
    take_paths(&call.reply, "blocked", arena, &scan->blocked);
    take_paths(&call.reply, "linked", arena, &scan->linked);
    take_paths(&call.reply, "shadowed", arena, &scan->shadowed);
    take_paths(&call.reply, "outward_link", arena, &scan->outward_links);
    scan->is_incomplete = nv_flag(&call.reply, "is_incomplete");
    scan->lacks_libgit2 = nv_flag(&call.reply, "lacks_libgit2");
    return arena->failed ? error_no_memory(err) : take_rules(&call, rules, err);
}

struct result inspector_scan(int socket, struct arena *arena, struct cover_rules *rules,
                             struct volume_scan *scan, struct error *err)
{
    uint64_t serial;

    TRY(inspector_begin_scan(socket, rules, &serial, err));
    return inspector_finish_scan(socket, serial, arena, rules, scan, err);
}

struct result inspector_learn_settings(int socket, const struct outer_settings *settings,
                                       struct arena *arena, const char ***includes,
                                       const char ***hook_folders, struct error *err)
{
    CLEANUP(call_free) struct inspector_call call = {.socket = socket, .subject = settings->path};

    nv_add_text(&call.request, "path", settings->path);
    nv_add_text(&call.request, "work_tree", settings->work_tree);
    nv_add_bytes(&call.request, "bytes", settings->text);
    TRY(ask(&call, QUESTION_LEARN_SETTINGS, err));
    take_paths(&call.reply, "include", arena, includes);
    take_paths(&call.reply, "hook_folder", arena, hook_folders);
    return arena->failed ? error_no_memory(err) : check_reply(&call, err);
}
