/* Reads and writes the logins in the state folder. */
#include "vault/logins/store.h"

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/folders.h"
#include "base/random.h"

#define LOGIN_FILE "login.json"
#define DRAFT_FILE "login.new"
#define MARKERS_FILE "markers"
#define REMINDER_FILE "reminder"
#define TURN_FILE "turn"

enum {
    FORMAT_VERSION = 1,
    /* Above the largest valid login, even if every character needs an escape. */
    LOGIN_FILE_MAX = 192 << 10,
    REMINDER_FILE_MAX = 256,
};

static struct result path_in(const char *name, const char *file, struct path *path,
                             struct error *err)
{
    TRY(folder_path(FOLDER_STATE, LOGINS_FOLDER, path, err));
    return path_format(path, err, "%s/%s/%s", path->text, name, file);
}

/* Closing `folder` unlocks it. */
static struct result lock_folder(const char *name, int *folder, struct error *err)
{
    struct path path;

    TRY(path_in(name, "", &path, err));
    TRY(folder_make(path.text, 0700, err));
    *folder = open(path.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (*folder < 0 || TEMP_FAILURE_RETRY(flock(*folder, LOCK_EX)) < 0)
        return error_errno(err, "cannot lock %s", path.text);
    return RESULT_OK;
}

bool login_is_stored(const char *name)
{
    struct error ignored;
    struct path path;

    return !result_failed(path_in(name, LOGIN_FILE, &path, &ignored)) &&
           access(path.text, F_OK) == 0;
}

static bool remove_if_there(int folder, const char *file)
{
    return unlinkat(folder, file, 0) == 0 || errno == ENOENT;
}

struct result login_forget(const char *name, struct error *err)
{
    AUTO_CLOSE int folder = -1;

    TRY(lock_folder(name, &folder, err));
    if (!remove_if_there(folder, LOGIN_FILE) || !remove_if_there(folder, DRAFT_FILE) ||
        !remove_if_there(folder, REMINDER_FILE) ||
        (utimensat(folder, TURN_FILE, NULL, 0) < 0 && errno != ENOENT) || fsync(folder) < 0)
        return error_errno(err, "cannot forget the login '%s'", name);
    return RESULT_OK;
}

static const char *text_at(const json_t *object, const char *key, struct arena *arena)
{
    const char *text = json_string_value(json_object_get(object, key));

    return text ? arena_string(arena, span_of(text)) : NULL;
}

static struct login_tokens tokens_from_json(const json_t *root, struct arena *arena)
{
    struct login_tokens tokens = {
        .obtained = (uint64_t)json_integer_value(json_object_get(root, "obtained")),
        .expires = (uint64_t)json_integer_value(json_object_get(root, "expires"))};

    for (enum token_kind kind = 0; kind < TOKEN_KIND_COUNT; kind++) {
        const json_t *token = json_object_get(root, token_field(kind));

        tokens.values[kind] = text_at(token, "value", arena);
        tokens.placeholders[kind] = text_at(token, "placeholder", arena);
    }
    for (enum login_detail detail = 0; detail < DETAIL_COUNT; detail++)
        tokens.details[detail] = text_at(root, login_detail_name(detail), arena);
    return tokens;
}

/* NULL without memory. */
static json_t *tokens_as_json(const struct login_tokens *tokens)
{
    json_auto_t *root =
        json_pack("{si sI sI}", "version", FORMAT_VERSION, "obtained", (json_int_t)tokens->obtained,
                  "expires", (json_int_t)tokens->expires);

    for (enum login_detail detail = 0; detail < DETAIL_COUNT; detail++)
        if (tokens->details[detail] &&
            json_object_set_new(root, login_detail_name(detail),
                                json_string(tokens->details[detail])) < 0)
            return NULL;
    for (enum token_kind kind = 0; kind < TOKEN_KIND_COUNT; kind++)
        if (tokens->values[kind] &&
            json_object_set_new(root, token_field(kind),
                                json_pack("{ss ss}", "value", tokens->values[kind], "placeholder",
                                          tokens->placeholders[kind])) < 0)
            return NULL;
    return json_incref(root);
}

struct result login_load(const char *name, struct arena *arena, struct login_tokens *tokens,
                         struct error *err)
{
    CLEANUP(buffer_free) struct buffer bytes = {0};
    struct path path;

    *tokens = (struct login_tokens){0};
    TRY(path_in(name, LOGIN_FILE, &path, err));
    if (result_failed(file_read(path.text, LOGIN_FILE_MAX, &bytes, err)))
        return result_from(errno == ENOENT);

    /* jansson's own message would quote the file. */
    json_auto_t *root = json_loads(buffer_text(&bytes), 0, NULL);
    json_int_t version = json_integer_value(json_object_get(root, "version"));
    struct login_tokens read = tokens_from_json(root, arena);

    if (arena->failed)
        return error_no_memory(err);
    if (version > FORMAT_VERSION)
        return error_usage(err,
                           "%s is from a newer keyweir; use that one, or run 'keyweir login rm %s' "
                           "and log in again",
                           path.text, name);
    if (version != FORMAT_VERSION || !login_tokens_are_valid(&read))
        return error_usage(err, "%s is damaged; run 'keyweir login rm %s', and log in again",
                           path.text, name);
    *tokens = read;
    return RESULT_OK;
}

static int open_draft(int folder)
{
    return openat(folder, DRAFT_FILE, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
}

struct result login_reserve(const char *name, struct error *err)
{
    AUTO_CLOSE int folder = -1;

    TRY(lock_folder(name, &folder, err));

    AUTO_CLOSE int draft = open_draft(folder);

    if (draft < 0 || (errno = posix_fallocate(draft, 0, LOGIN_FILE_MAX)) != 0)
        return error_errno(err, "cannot make room for the login '%s' in the state folder", name);
    return RESULT_OK;
}

struct result login_save(const char *name, const struct login_tokens *tokens,
                         enum login_change change, struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    json_auto_t *root = tokens_as_json(tokens);
    AUTO_FREE char *text = json_dumps(root, JSON_INDENT(2));
    AUTO_CLOSE int folder = -1;
    struct login_tokens stored;

    if (!text)
        return error_no_memory(err);
    TRY(lock_folder(name, &folder, err));
    if (change == LOGIN_IS_REFRESHED) {
        TRY(login_load(name, &arena, &stored, err));
        if (!login_tokens_share_login(&stored, tokens))
            return RESULT_OK;
    }

    /* The draft is cut only after the write, which can thus use the reserved room. */
    AUTO_CLOSE int draft = open_draft(folder);

    if (draft < 0 || result_failed(fd_write_all(draft, span_of(text))) ||
        ftruncate(draft, (off_t)strlen(text)) < 0 || fsync(draft) < 0 ||
        renameat(folder, DRAFT_FILE, folder, LOGIN_FILE) < 0 || fsync(folder) < 0)
        return error_errno(err, "cannot store the login '%s' in the state folder", name);
    if (change == LOGIN_IS_NEW)
        remove_if_there(folder, REMINDER_FILE);
    return RESULT_OK;
}

struct result login_leave_reminder(const char *name, const char *sandbox_id, struct error *err)
{
    struct path path;

    TRY(path_in(name, REMINDER_FILE, &path, err));
    return file_replace(path.text, span_of(sandbox_id), 0600, err);
}

const char *login_take_reminder(const char *name, struct arena *arena)
{
    CLEANUP(buffer_free) struct buffer id = {0};
    struct error ignored;
    struct path path;

    if (result_failed(path_in(name, REMINDER_FILE, &path, &ignored)) ||
        result_failed(file_read(path.text, REMINDER_FILE_MAX, &id, &ignored)) ||
        unlink(path.text) < 0)
        return NULL;
    return arena_string(arena, buffer_span(&id));
}

/* Returns false if there is no file with a line for each token. */
static bool read_markers(const char *path, struct token_markers *markers)
{
    CLEANUP(buffer_free) struct buffer bytes = {0};
    struct error ignored;

    if (result_failed(file_read(path, sizeof *markers, &bytes, &ignored)))
        return false;

    struct span lines = buffer_span(&bytes);

    for (enum token_kind kind = 0; kind < TOKEN_KIND_COUNT; kind++)
        if (!span_to_string(span_split(&lines, '\n'), markers->texts[kind], TOKEN_MARKER_LEN + 1) ||
            strspn(markers->texts[kind], MARKER_ALPHABET) != TOKEN_MARKER_LEN)
            return false;
    return true;
}

/* A stored login's placeholders have the last word, so that it survives the loss of this file. */
static struct result make_markers(const char *name, const char *path, struct token_markers *markers,
                                  struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    CLEANUP(buffer_free) struct buffer lines = {0};
    struct login_tokens stored;

    TRY(login_load(name, &arena, &stored, err));
    for (enum token_kind kind = 0; kind < TOKEN_KIND_COUNT; kind++) {
        struct span placeholder = span_of(stored.placeholders[kind]);

        if (placeholder.len)
            span_to_string(span_after(placeholder, placeholder.len - TOKEN_MARKER_LEN),
                           markers->texts[kind], TOKEN_MARKER_LEN + 1);
        else
            random_text(stpcpy(markers->texts[kind], MARKER_TAG),
                        TOKEN_MARKER_LEN - strlen(MARKER_TAG), MARKER_ALPHABET);
        buffer_printf(&lines, "%s\n", markers->texts[kind]);
    }
    return lines.failed ? error_no_memory(err) : file_replace(path, buffer_span(&lines), 0600, err);
}

struct result login_open(const char *name, struct token_markers *markers, int *turn,
                         struct error *err)
{
    AUTO_CLOSE int folder = -1;
    struct path path;

    TRY(lock_folder(name, &folder, err));
    TRY(path_in(name, MARKERS_FILE, &path, err));
    if (!read_markers(path.text, markers))
        TRY(make_markers(name, path.text, markers, err));
    *turn = openat(folder, TURN_FILE, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    return *turn < 0 ? error_errno(err, "cannot open the lock of the login '%s'", name) : RESULT_OK;
}

uint64_t login_logout_stamp(int turn)
{
    struct stat status = {0};

    fstat(turn, &status);
    return (uint64_t)status.st_mtim.tv_sec * 1000000000 + (uint64_t)status.st_mtim.tv_nsec;
}
