/* For each Sandboxfile, the text that was last accepted is kept beside its approvals. A newer text
 * is compared with it only if a sandbox could have written the file in between. */
#include "policy/files/review.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/folders.h"
#include "base/nvlist.h"
#include "base/text.h"
#include "policy/files/approval.h"
#include "policy/files/differences.h"
#include "policy/files/search.h"
#include "policy/files/sections.h"
#include "policy/files/writers.h"

enum {
    FORMAT_VERSION = 1,
    RECORD_SIZE_MAX = 2 * DOCUMENT_SIZE_MAX,
    LISTING_IN_ERROR_MAX = 600,
};

struct accepted {
    struct span content;
    struct read_times read;
    /* A sandbox may have changed `env`, and the file has since been used only for microVMs. */
    bool has_unseen_env;
};

struct review {
    struct arena arena;
    const struct sandboxfile_version *version;
    image_locator *locate_image; /* or NULL */
    struct accepted accepted;
    bool is_in_doubt; /* a sandbox could have written the file since it was accepted */
    struct buffer listing;
    bool env_differs;
};

static void review_free(struct review *review)
{
    arena_free(&review->arena);
    buffer_free(&review->listing);
}

static struct result record_path(const char *file, struct path *path, struct error *err)
{
    TRY(approval_folder(file, path, err));
    return path_format(path, err, "%s.accepted", path->text);
}

/* A record that is missing or cannot be read accepts nothing. */
static struct accepted load_accepted(struct arena *arena, const char *file)
{
    CLEANUP(buffer_free) struct buffer bytes = {0};
    struct error ignored;
    struct path path;

    if (result_failed(record_path(file, &path, &ignored)) ||
        result_failed(file_read(path.text, RECORD_SIZE_MAX, &bytes, &ignored)))
        return (struct accepted){0};

    struct nv_reader in = nv_read(arena_copy(arena, buffer_span(&bytes)));
    struct accepted accepted = {.content = nv_bytes(&in, "content"),
                                .read = {.first = nv_number(&in, "first_read_at", UINT64_MAX),
                                         .latest = nv_number(&in, "read_at", UINT64_MAX)},
                                .has_unseen_env = nv_flag(&in, "has_unseen_env")};

    return nv_number(&in, "version", UINT64_MAX) == FORMAT_VERSION && !in.failed
               ? accepted
               : (struct accepted){0};
}

static struct result write_accepted(const char *file, struct accepted accepted, struct error *err)
{
    CLEANUP(buffer_free) struct buffer out = {0};
    struct path path;

    nv_add_number(&out, "version", FORMAT_VERSION);
    nv_add_bytes(&out, "content", accepted.content);
    nv_add_number(&out, "first_read_at", accepted.read.first);
    nv_add_number(&out, "read_at", accepted.read.latest);
    nv_add_number(&out, "has_unseen_env", accepted.has_unseen_env);
    if (out.failed)
        return error_no_memory(err);
    TRY(folder_ensure(FOLDER_STATE, APPROVALS_FOLDER, &path, err));
    TRY(record_path(file, &path, err));
    return file_replace(path.text, buffer_span(&out), 0600, err);
}

static struct result save_accepted(const struct review *review, bool has_unseen_env,
                                   struct error *err)
{
    const struct sandboxfile_version *version = review->version;
    const struct accepted *old = &review->accepted;
    bool is_same = old->read.latest && span_equal(old->content, version->content);

    if (is_same && !review->is_in_doubt && has_unseen_env == old->has_unseen_env)
        return RESULT_OK;
    return write_accepted(
        version->path,
        (struct accepted){.content = version->content,
                          .read = {.first = is_same ? old->read.first : version->read_at,
                                   .latest = version->read_at},
                          .has_unseen_env = has_unseen_env},
        err);
}

struct span review_accepted_text(const char *file, struct arena *arena)
{
    return load_accepted(arena, file).content;
}

struct result review_amend(const char *file, struct span accepted, struct span amended,
                           struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    struct accepted record = load_accepted(&arena, file);

    if (!record.read.latest || !span_equal(record.content, accepted))
        return RESULT_OK;
    record.content = amended;
    return write_accepted(file, record, err);
}

/* Otherwise a sandbox could drop a `hide` by giving the file another of its usual names. */
static struct span accepted_under_usual_name(struct arena *arena, const char *file)
{
    const char *name = strrchr(file, '/') + 1;
    struct accepted latest = {0};

    TEXTS_FOREACH (usual,
                   texts_contain(sandboxfile_names, span_of(name)) ? sandboxfile_names : NULL) {
        struct accepted other =
            load_accepted(arena, arena_printf(arena, "%.*s%s", (int)(name - file), file, usual));

        if (other.read.latest > latest.read.latest)
            latest = other;
    }
    return latest.content;
}

static struct result open_review(struct review *review, struct error *err)
{
    const char *file = review->version->path;

    review->accepted = load_accepted(&review->arena, file);
    if (!review->accepted.read.latest)
        review->accepted.content = accepted_under_usual_name(&review->arena, file);
    if (review->arena.failed)
        return error_no_memory(err);
    return writers_could_write(file, review->accepted.read, &review->is_in_doubt, err);
}

static void list_lines(struct review *review, const char *name, const char *const *lines)
{
    TEXTS_FOREACH (line, lines) {
        buffer_printf(&review->listing, "  ");
        text_as_ascii(&review->listing, span_of(name));
        buffer_printf(&review->listing, ": ");
        text_as_ascii(&review->listing, span_of(line));
        buffer_printf(&review->listing, "\n");
    }
}

/* `old` is NULL if the accepted text has no sandbox of that name. */
static void compare_sandbox(struct review *review, const struct node *old, const struct node *now,
                            const struct host_config *config, bool runs_on_host)
{
    CLEANUP(sandbox_free) struct sandbox before = {.node = old};
    CLEANUP(sandbox_free) struct sandbox after = {.node = now};
    const char *name = now->key->text;
    const char *file = review->version->path;
    struct arena *arena = &review->arena;
    bool has_changed = review->is_in_doubt && !(old && nodes_equal(old, now));
    bool must_show_env = runs_on_host && review->accepted.has_unseen_env;
    struct error ignored;

    if (!has_changed && !must_show_env)
        return;
    if (result_failed(sandbox_read_as_written(file, config, &after, &ignored)) ||
        (old && has_changed &&
         result_failed(sandbox_read_as_written(file, config, &before, &ignored)))) {
        list_lines(review, name,
                   (const char *[]){"run with settings that cannot be compared", NULL});
        return;
    }
    /* It has none of the restrictions of the sandbox that it may replace. */
    if (has_changed && !old && review->accepted.content.len)
        list_lines(review, name, (const char *[]){"run as a new sandbox", NULL});
    if (has_changed && review->locate_image &&
        !span_equal(span_of(before.machine.image.name), span_of(after.machine.image.name)))
        review->locate_image(&after.machine.image, arena);
    if (has_changed)
        list_lines(review, name, differences_find(old ? &before : NULL, &after, arena));

    const char **env = differences_in_env(old && !must_show_env ? &before : NULL, &after, arena);

    review->env_differs |= env != NULL;
    if (runs_on_host)
        list_lines(review, name, env);
}

static const struct node *sandboxes_in(struct review *review, struct span content)
{
    const struct node *root;
    struct error ignored;

    if (!content.len || result_failed(document_parse(review->version->path, content, &review->arena,
                                                     &root, &ignored)))
        return NULL;
    return node_get(root, "sandboxes");
}

/* Adds the Sandboxfiles of `folder` that have been accepted, whether or not they are still there.
 */
static void add_accepted_in(struct arena *arena, const char *folder, const char ***files)
{
    TEXTS_FOREACH (name, sandboxfile_names)
        if (load_accepted(arena, path_in_folder(arena, folder, name)).read.latest)
            texts_add(arena, files, path_in_folder(arena, folder, name));
}

/* A new file has none of the restrictions of the one that was found from its folder until now. */
static void list_displaced_file(struct review *review)
{
    struct arena *arena = &review->arena;
    const char *file = review->version->path;
    const char *name = strrchr(file, '/') + 1;
    const char **above = NULL;

    if (!review->is_in_doubt || review->accepted.content.len ||
        !texts_contain(sandboxfile_names, span_of(name)))
        return;
    for (const char *folder = folder_above(arena, file);
         !above && (folder = folder_above(arena, folder));) {
        add_accepted_in(arena, folder, &above);
        TEXTS_FOREACH (usual, sandboxfile_names)
            if (access(path_in_folder(arena, folder, usual), F_OK) == 0)
                texts_add(arena, &above, path_in_folder(arena, folder, usual));
    }
    if (above)
        list_lines(review, name,
                   (const char *[]){arena_printf(arena, "take the place of %s", above[0]), NULL});
}

/* The files that the search would have found first, had they not been removed. A sandbox or its
 * commit may have removed one, to get the wider file above it. */
static const char **removed_on_the_way(struct review *review)
{
    struct arena *arena = &review->arena;
    const char *end = folder_above(arena, review->version->path);
    const char **removed = NULL;

    for (const char *folder = review->version->search_start; folder && strcmp(folder, end) != 0;
         folder = folder_above(arena, folder))
        add_accepted_in(arena, folder, &removed);
    return removed;
}

static void describe_removed(const struct review *review, const char *removed, struct buffer *out)
{
    text_as_ascii(out, span_of(removed));
    buffer_printf(out, " is gone, so ");
    text_as_ascii(out, span_of(review->version->path));
    buffer_printf(out, " takes its place\n");
}

static struct result forget(const char *const *files, struct error *err)
{
    struct path record;

    TEXTS_FOREACH (file, files) {
        TRY(record_path(file, &record, err));
        if (unlink(record.text) < 0 && errno != ENOENT)
            return error_errno(err, "cannot remove %s", record.text);
    }
    return RESULT_OK;
}

static struct result ask_about_removed(struct review *review, struct error *err)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    const char **removed = removed_on_the_way(review);

    if (review->arena.failed)
        return error_no_memory(err);
    if (!removed)
        return RESULT_OK;
    describe_removed(review, removed[0], &text);
    fprintf(stderr, "keyweir: %s", buffer_text(&text));
    TRY(approval_ask("Allow that?", "run 'keyweir trust' in this folder", err));
    return forget(removed, err);
}

/* All sandboxes of the file are compared, since the whole text is accepted. */
static struct result compare(struct review *review, const struct host_config *config,
                             bool runs_on_host, struct error *err)
{
    if (!review->is_in_doubt && !review->accepted.has_unseen_env)
        return RESULT_OK;

    const struct node *old = sandboxes_in(review, review->accepted.content);
    const struct node *now = sandboxes_in(review, review->version->content);

    if (!now) /* the caller has read it already */
        return error_no_memory(err);
    list_displaced_file(review);
    NODES_FOREACH (sandbox, now)
        compare_sandbox(review, node_get(old, sandbox->key->text), sandbox, config, runs_on_host);
    return review->arena.failed || review->listing.failed ? error_no_memory(err) : RESULT_OK;
}

/* A pipe from the user's shell has no place that a sandbox could write, and the system's folder is
 * as safe as the host configuration in it. */
static bool needs_no_review(const char *file)
{
    bool is_descriptor = path_within(file, "/proc") || strcmp(file, "/dev/stdin") == 0;

    return path_within(file, SYSTEM_FOLDER) ||
           (is_descriptor && !realpath(file, (struct path){0}.text));
}

static struct result refuse_reload(const struct review *review, struct error *err)
{
    struct span listing = buffer_span(&review->listing);

    listing.len--; /* the last newline */
    return error_usage(
        err,
        "a sandbox could have written the Sandboxfile, so nothing was reloaded; read "
        "it, then run 'keyweir trust'. It now allows more:\n%.*s%s",
        SPAN_FORMAT(span_first(listing, LISTING_IN_ERROR_MAX)),
        listing.len > LISTING_IN_ERROR_MAX ? "..." : "");
}

static struct result ask(const struct review *review, struct error *err)
{
    CLEANUP(buffer_free) struct buffer file = {0};

    text_as_ascii(&file, span_of(review->version->path));
    fprintf(stderr, "keyweir: a sandbox could have written %s, which now allows more:\n%.*s",
            buffer_text(&file), SPAN_FORMAT(buffer_span(&review->listing)));
    return approval_ask("Allow that?", "run 'keyweir trust'", err);
}

struct result review_require(const struct sandboxfile_version *version,
                             const struct sandbox_request *request,
                             const struct host_config *config, struct error *err)
{
    CLEANUP(review_free)
    struct review review = {.version = version, .locate_image = request->locate_image};
    /* A reload cannot change `env`. */
    bool shows_env = request->runs_on_host && !request->is_reload;

    if (needs_no_review(version->path))
        return RESULT_OK;
    TRY(ask_about_removed(&review, err));
    TRY(open_review(&review, err));
    TRY(compare(&review, config, shows_env, err));
    if (review.listing.len)
        TRY(request->is_reload ? refuse_reload(&review, err) : ask(&review, err));

    struct result saved = save_accepted(
        &review, !shows_env && (review.env_differs || review.accepted.has_unseen_env), err);

    /* A sidecar may have no state folder. Then no sandbox has been noted in one either. */
    return review.accepted.read.latest || review.is_in_doubt ? saved : RESULT_OK;
}

struct result review_accept(const struct sandboxfile_version *version,
                            const struct host_config *config, struct buffer *out, struct error *err)
{
    CLEANUP(review_free) struct review review = {.version = version};

    if (needs_no_review(version->path))
        return RESULT_OK;

    const char **removed = removed_on_the_way(&review);

    TEXTS_FOREACH (file, removed)
        describe_removed(&review, file, out);
    TRY(forget(removed, err));
    TRY(open_review(&review, err));
    TRY(compare(&review, config, true, err));
    if (review.listing.len)
        buffer_printf(out, "a sandbox could have written the file, which now allows more:\n%s",
                      buffer_text(&review.listing));
    return save_accepted(&review, false, err);
}

static bool may_be_sandboxfile(const char *path)
{
    struct error ignored;
    struct path record;

    return strcasestr(strrchr(path, '/'), "Sandboxfile") ||
           span_ends_with(span_of(path), SPAN(".yaml")) ||
           span_ends_with(span_of(path), SPAN(".yml")) ||
           (!result_failed(record_path(path, &record, &ignored)) && access(record.text, F_OK) == 0);
}

struct result approval_note_sandbox_write(const char *path, struct error *err)
{
    CLEANUP(buffer_free) struct buffer content = {0};
    struct sandboxfile_version replaced = {.path = path,
                                           .read_at = (uint64_t)clock_ns(CLOCK_REALTIME)};
    CLEANUP(review_free) struct review review = {.version = &replaced};
    struct error ignored;
    struct stat status;
    bool is_sandboxfile = may_be_sandboxfile(path) && lstat(path, &status) == 0 &&
                          S_ISREG(status.st_mode) &&
                          !result_failed(file_read(path, DOCUMENT_SIZE_MAX, &content, &ignored)) &&
                          span_find(buffer_span(&content), SPAN("sandboxes"));

    /* The user's own text is what the sandbox's will be compared with. */
    if (is_sandboxfile) {
        replaced.content = buffer_span(&content);
        TRY(open_review(&review, err));
        if (!review.is_in_doubt)
            TRY(save_accepted(&review, review.accepted.has_unseen_env, err));
    }
    return writers_note_applied(path, is_sandboxfile, err);
}
