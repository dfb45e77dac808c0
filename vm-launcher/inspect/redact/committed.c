/* Spares the assignments that are committed, which the sandbox can read from git in any case. */
#include "base/charset.h"
#include "vm-launcher/inspect/redact/redact_private.h"

enum {
    /* A sandbox can commit guesses at a value, so only a few count for each name. */
    LINES_PER_NAME_MAX = 4
};

struct committed_lines {
    size_t count;
    struct span lines[LINES_PER_NAME_MAX];
};

struct sparing {
    const struct inspected_file *file;
    struct redaction redaction;
    enum dotenv_dialect dialect;
    struct arena arena;
    struct table by_name;
};

static void sparing_free(struct sparing *sparing)
{
    table_forget(&sparing->by_name);
    arena_free(&sparing->arena);
}

/* As dotenv_next(). `line` becomes the entry's whole line, or lines, without the last end. */
static bool next_line(struct span *rest, enum dotenv_dialect dialect, struct dotenv_entry *entry,
                      struct span *line)
{
    struct span text = *rest;

    if (!dotenv_next(rest, dialect, entry))
        return false;

    size_t start = (size_t)(entry->name.data - text.data);

    while (start && !is_one_of(text.data[start - 1], "\r\n"))
        start--;
    *line = span_bytes(text.data + start, text.len - rest->len - start);
    line->len -= is_one_of(line->data[line->len - 1], "\r\n");
    return true;
}

static void learn_lines(struct sparing *sparing, struct span committed)
{
    struct dotenv_entry entry;

    for (struct span line; next_line(&committed, sparing->dialect, &entry, &line);) {
        struct committed_lines *known = table_get(&sparing->by_name, entry.name);

        if (!known && (known = arena_alloc(&sparing->arena, sizeof *known)))
            sparing->arena.failed |= result_failed(table_put(&sparing->by_name, entry.name, known));
        if (known && known->count < LINES_PER_NAME_MAX)
            known->lines[known->count++] = line;
    }
}

static bool holds_secret(const struct redaction *redaction, const struct dotenv_entry *entry,
                         struct span line)
{
    for (const struct declared_secret *secret = redaction->secrets; secret; secret = secret->next) {
        CLEANUP(buffer_free) struct buffer replaced = {0};

        fingerprint_replace(&replaced, line, &secret->fingerprint, SPAN(""));
        if (replaced.failed || replaced.len != line.len)
            return true;
    }
    /* `check` reads no secrets, so there any line may hold one. */
    return !redaction->secrets ||
           (!entry->is_commented_out && secret_of_variable(redaction, entry->name));
}

static bool is_spared(const struct sparing *sparing, const struct dotenv_entry *entry,
                      struct span line)
{
    const struct committed_lines *known = table_get(&sparing->by_name, entry->name);

    /* What follows the start of a block may be new. */
    if (!known || (entry->value.len && opens_block(entry, sparing->dialect)))
        return false;
    for (size_t i = 0; i < known->count; i++)
        if (span_equal(known->lines[i], line))
            return !sparing->file->is_secret_source ||
                   !holds_secret(&sparing->redaction, entry, line);
    return false;
}

/* Whether a PEM block is open after `text`. */
static bool ends_in_armour(struct span text, bool is_open)
{
    for (const char *at; (at = span_find(text, is_open ? SPAN("-----END") : SPAN("-----BEGIN")));) {
        text = span_after(text, (size_t)(at - text.data) + 1);
        is_open = !is_open;
    }
    return is_open;
}

/* False if the file cannot be shown. */
static bool add_redacted(const struct sparing *sparing, struct span text)
{
    CLEANUP(buffer_free) struct buffer redacted = {0};
    struct inspected_file part = *sparing->file;

    part.bytes = text;

    enum file_verdict verdict = redact_file(&part, sparing->redaction.secrets, &redacted);

    buffer_add(sparing->redaction.out, verdict == FILE_AS_IS ? text : buffer_span(&redacted));
    return verdict != FILE_HIDDEN;
}

enum file_verdict redact_uncommitted(const struct inspected_file *file, struct span committed,
                                     const struct declared_secret *secrets, struct buffer *out)
{
    CLEANUP(sparing_free)
    struct sparing sparing = {.file = file,
                              .redaction = {.secrets = secrets, .out = out},
                              .dialect = file->content == CONTENT_DOTENV ? DOTENV_VARIABLES
                                                                         : DOTENV_SETTINGS};
    struct span rest = file->bytes;
    const char *added = rest.data;
    const char *searched = rest.data;
    bool is_in_armour = false;
    struct dotenv_entry entry;

    learn_lines(&sparing, committed);
    for (struct span line; next_line(&rest, sparing.dialect, &entry, &line);) {
        /* A private key is found only if it is left in one piece. */
        bool starts_in_armour =
            ends_in_armour(span_bytes(searched, (size_t)(line.data - searched)), is_in_armour);

        is_in_armour = ends_in_armour(line, starts_in_armour);
        searched = line.data + line.len;
        if (starts_in_armour || is_in_armour || !is_spared(&sparing, &entry, line))
            continue;
        if (!add_redacted(&sparing, span_bytes(added, (size_t)(line.data - added))))
            return FILE_HIDDEN;
        buffer_add(out, line);
        added = searched;
    }
    out->failed |= sparing.arena.failed;
    if (!add_redacted(&sparing, span_after(file->bytes, (size_t)(added - file->bytes.data))) ||
        out->failed || out->len > REDACTED_COPY_SIZE_MAX)
        return FILE_HIDDEN;
    return span_equal(buffer_span(out), file->bytes) ? FILE_AS_IS : FILE_REDACTED;
}
