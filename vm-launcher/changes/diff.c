/* `keyweir diff`: prints a run's changes as git would, with remarks in lines that start with #. */
#include <errno.h>
#include <git2.h>
#include <stdio.h>

#include "base/json_text.h"
#include "base/text.h"
#include "policy/covers/usual_names.h"
#include "vm-launcher/changes/commands.h"
#include "vm-launcher/changes/refs.h"
#include "vm-launcher/changes/scan.h"
#include "vm-launcher/changes/skips.h"

enum {
    /* Larger files are only named, and so are all once this much has been compared. */
    COMPARED_SIZE_MAX = 8 << 20,
    COMPARED_TOTAL_MAX = 1 << 30,
};

struct side {
    mode_t mode; /* 0 if there is no file */
    struct buffer bytes;
};

struct printer {
    struct run *run;
    bool is_terminal;
    bool has_printed;
    size_t compared;
    struct buffer out; /* of one entry */
};

static void side_free(struct side *side)
{
    buffer_free(&side->bytes);
}

static void remark(struct printer *printer, const struct run_entry *entry, const char *text)
{
    buffer_printf(&printer->out, "# %s: %s\n", entry_name(printer->run, entry), text);
}

static int add_hunk(const git_diff_delta *delta, const git_diff_hunk *hunk, void *out)
{
    (void)delta;
    buffer_add(out, span_bytes(hunk->header, hunk->header_len));
    return 0;
}

static int add_line(const git_diff_delta *delta, const git_diff_hunk *hunk,
                    const git_diff_line *line, void *out)
{
    (void)delta;
    (void)hunk;
    /* The others are the remarks on a missing last newline. */
    if (line->origin == GIT_DIFF_LINE_CONTEXT || line->origin == GIT_DIFF_LINE_ADDITION ||
        line->origin == GIT_DIFF_LINE_DELETION)
        buffer_add(out, span_bytes(&line->origin, 1));
    buffer_add(out, span_bytes(line->content, line->content_len));
    return 0;
}

static void add_hunks(struct buffer *out, struct span old, struct span new)
{
    git_diff_options options;

    git_diff_options_init(&options, GIT_DIFF_OPTIONS_VERSION);
    options.flags = GIT_DIFF_FORCE_TEXT;
    out->failed |= git_diff_buffers(old.data, old.len, NULL, new.data, new.len, NULL, &options,
                                    NULL, NULL, add_hunk, add_line, out) < 0;
}

/* Whether a terminal could take part of it for a command. */
static bool has_controls(struct span text, bool is_terminal)
{
    for (size_t i = 0; i < text.len; i++) {
        uint8_t byte = (uint8_t)text.data[i];
        uint8_t next = i + 1 < text.len ? (uint8_t)text.data[i + 1] : 0;
        bool is_layout = byte == '\n' || byte == '\t' || (byte == '\r' && next == '\n') ||
                         (byte == '\f' && !is_terminal);

        if ((byte < ' ' && !is_layout) || byte == 0x7f ||
            (byte == 0xc2 && next >= 0x80 && next < 0xa0))
            return true;
    }
    return false;
}

/* As remarks, so that no tool applies the escapes in place of the bytes. */
static void add_escaped(struct buffer *out, struct span hunks)
{
    while (hunks.len) {
        buffer_add(out, SPAN("# "));
        text_for_terminal(out, span_split(&hunks, '\n'));
        buffer_add(out, SPAN("\n"));
    }
}

static unsigned git_mode(mode_t mode)
{
    return S_ISLNK(mode) ? S_IFLNK : S_IFREG | (mode & S_IXUSR ? 0755 : 0644);
}

static void add_modes(struct buffer *out, mode_t old, mode_t new)
{
    if (!old)
        buffer_printf(out, "new file mode %o\n", git_mode(new));
    else if (!new)
        buffer_printf(out, "deleted file mode %o\n", git_mode(old));
    else if (git_mode(old) != git_mode(new))
        buffer_printf(out, "old mode %o\nnew mode %o\n", git_mode(old), git_mode(new));
    else if (S_ISREG(old) && permissions_of(old) != permissions_of(new))
        buffer_printf(out, "old mode %o\nnew mode %o\n", S_IFREG | permissions_of(old),
                      S_IFREG | permissions_of(new));
}

static void add_patch(struct printer *printer, const struct run_entry *entry,
                      const struct side *old, const struct side *new, bool is_unread)
{
    CLEANUP(arena_free) struct arena arena = {0};
    CLEANUP(buffer_free) struct buffer hunks = {0};
    struct buffer *out = &printer->out;
    const char *a = quoted(&arena, arena_printf(&arena, "a/%s", entry_path(entry)));
    const char *b = quoted(&arena, arena_printf(&arena, "b/%s", entry_path(entry)));
    const char *ending = strchr(a, ' ') ? "\t" : ""; /* it tells `patch` where the name ends */
    struct span before = buffer_span(&old->bytes);
    struct span after = buffer_span(&new->bytes);
    bool is_binary = is_unread || span_find(before, SPAN("\0")) || span_find(after, SPAN("\0"));

    buffer_printf(out, "diff --git %s %s\n", a, b);
    add_modes(out, old->mode, new->mode);
    if (!is_unread && span_equal(before, after)) {
        /* `patch` removes an empty file only if it is told the hash of no bytes. */
        if (!new->mode)
            buffer_printf(out, "index e69de29..0000000\n");
        return;
    }
    if (!is_binary)
        add_hunks(&hunks, before, after);
    if (is_binary || has_controls(buffer_span(&hunks), printer->is_terminal)) {
        /* Without an index line, git would take this for a file that is empty or unchanged. */
        buffer_printf(out, "index 0000000..0000000\nBinary files %s and %s differ\n",
                      old->mode ? a : "/dev/null", new->mode ? b : "/dev/null");
        add_escaped(out, buffer_span(&hunks));
    } else {
        if (S_ISLNK(old->mode) && new->mode)
            buffer_printf(out, "index 1111111..2222222 %o\n", git_mode(new->mode));
        buffer_printf(out, "--- %s%s\n+++ %s%s\n", old->mode ? a : "/dev/null",
                      old->mode ? ending : "", new->mode ? b : "/dev/null",
                      new->mode ? ending : "");
        buffer_add(out, buffer_span(&hunks));
    }
    out->failed |= hunks.failed || arena.failed;
}

/* Returns false if there is a file that was not read. */
static bool read_side(struct printer *printer, const struct run_entry *entry,
                      struct file_place place, mode_t mode, struct side *side)
{
    size_t left = COMPARED_TOTAL_MAX - printer->compared;

    if (!S_ISREG(mode) && !S_ISLNK(mode))
        return true;
    side->mode = mode;
    if (result_failed(
            place_read(place, left < COMPARED_SIZE_MAX ? left : COMPARED_SIZE_MAX, &side->bytes))) {
        remark(printer, entry,
               errno == EFBIG    ? "too large to compare"
               : errno == ESTALE ? "the host's file has just changed"
                                 : strerror(errno));
        return false;
    }
    printer->compared += side->bytes.len < left ? side->bytes.len : left;
    return true;
}

static void remark_withheld(struct printer *printer, const struct run_entry *entry)
{
    remark(printer, entry,
           entry->guest.mode ? "the host's file is not shown"
                             : "removed; the host's file is not shown");
}

static void add_content(struct printer *printer, const struct run_entry *entry)
{
    CLEANUP(side_free) struct side old = {0};
    CLEANUP(side_free) struct side new = {0};
    const struct side none = {0};
    struct run *run = printer->run;
    bool is_read = read_side(printer, entry, shadow_of(run, entry), entry->new_mode, &new);

    if (entry->baseline == BASELINE_REDACTED)
        is_read &=
            read_side(printer, entry, redacted_copy_of(run, entry), entry->origin->mode, &old);
    else if (entry->baseline == BASELINE_HOST)
        is_read &= read_side(printer, entry, host_file_of(entry), entry->host.mode, &old);
    /* A key with an unusual name may be found only when a guest opens it, and `rm` does not. */
    if (starts_like_key(span_first(buffer_span(&old.bytes), KEY_START_LEN))) {
        remark_withheld(printer, entry);
        old.mode = 0;
        old.bytes.len = 0;
    }
    if (old.mode && new.mode && (old.mode ^ new.mode) & S_IFMT) {
        add_patch(printer, entry, &old, &none, !is_read);
        add_patch(printer, entry, &none, &new, !is_read);
    } else if (old.mode || new.mode) {
        add_patch(printer, entry, &old, &new, !is_read);
    }
}

static bool has_entries_below(const struct run_entry *entry)
{
    return entry->next && entry->next->parent == entry;
}

static void add_entry(struct printer *printer, const struct run_entry *entry)
{
    struct arena *arena = &printer->run->arena;

    if (entry->skip)
        remark(printer, entry,
               arena_printf(arena, "never applied, since %s", skip_reason(entry->skip)));
    if (entry->skip == SKIP_NOT_SEEN || entry->skip == SKIP_SET_ID)
        return;
    if (entry->is_in_conflict)
        remark(printer, entry, "conflict: it has changed on the host since");
    if (entry->baseline == BASELINE_WITHHELD)
        remark_withheld(printer, entry);
    if (entry_keeps_folder(entry))
        remark(printer, entry,
               arena_printf(arena, "mode %o becomes %o", permissions_of(entry->host.mode),
                            permissions_of(entry->new_mode)));
    else if (entry_is_folder(entry) && !has_entries_below(entry))
        remark(printer, entry, entry->guest.mode ? "new folder" : "removed folder");
    add_content(printer, entry);
}

static const char *type_word(mode_t mode)
{
    return S_ISREG(mode) ? "file" : S_ISDIR(mode) ? "folder" : S_ISLNK(mode) ? "link" : "special";
}

static struct result print_json(struct printer *printer, const struct run_entry *entry)
{
    struct run *run = printer->run;
    mode_t mode = entry->new_mode ? entry->new_mode : entry->host.mode;
    const char *change = !entry->guest.mode ? "deleted" : entry->host.mode ? "modified" : "added";
    json_auto_t *row =
        json_pack("{s:o, s:o, s:o, s:s, s:s, s:s, s:I, s:b, s:s?, s:b, s:o}", "path",
                  json_text(entry_path(entry)), "host_path", json_text(entry->host_path),
                  "guest_path", json_text(entry_guest_path(run, entry)), "change", change, "type",
                  type_word(mode), "mode", arena_printf(&run->arena, "%03o", permissions_of(mode)),
                  "size", (json_int_t)(S_ISDIR(mode) ? 0 : entry->guest.size), "conflict",
                  entry->is_in_conflict, "skipped", skip_word(entry->skip), "run_by_tools",
                  entry_is_run_by_tools(run, entry), "diff", json_text(buffer_text(&printer->out)));

    if (row)
        json_dumpf(row, stdout, JSON_ENSURE_ASCII);
    return result_from(row != NULL);
}

static struct result print_entries(struct printer *printer, bool as_json, struct error *err)
{
    struct run *run = printer->run;
    const struct shared_volume *volume = NULL;

    ENTRIES_FOREACH (entry, run) {
        if (!entry_is_shown(entry))
            continue;
        if (as_json && volume)
            putchar(',');
        else if (!as_json && entry->volume != volume && run->plan.volume_count > 1)
            printf("# in %s\n", quoted(&run->arena, entry->volume->source));
        volume = entry->volume;
        printer->has_printed = true;
        printer->out.len = 0;
        add_entry(printer, entry);
        if (printer->out.failed || (as_json && result_failed(print_json(printer, entry))))
            return error_no_memory(err);
        if (!as_json)
            fputs(buffer_text(&printer->out), stdout);
    }
    return RESULT_OK;
}

struct result changes_diff(const char *folder, bool as_json, struct error *err)
{
    CLEANUP(run_close) struct run run = RUN_UNOPENED;
    struct printer printer = {.run = &run, .is_terminal = isatty(STDOUT_FILENO)};

    TRY(run_scan(&run, folder, false, err));
    fputs(as_json ? "[" : "", stdout);

    struct result printed = print_entries(&printer, as_json, err);

    buffer_free(&printer.out);
    TRY(printed);
    fputs(as_json ? "]\n" : "", stdout);
    fflush(stdout);
    /* An empty diff would suggest that the guest has done nothing. */
    if (!printer.has_printed && refs_are_unfetched(&run))
        notice(UNFETCHED_HINT, run.id);
    return RESULT_OK;
}
