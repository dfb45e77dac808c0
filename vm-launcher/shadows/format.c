#include "vm-launcher/shadows/format.h"

#include <stdio.h>

#include "base/cursor.h"

#define ORIGIN_FIELD "origin"
#define MOVE_FIELD "move"

void origin_encode(struct buffer *out, const struct shadow_origin *origin)
{
    size_t start = nv_begin(out, ORIGIN_FIELD);

    nv_add_text(out, "path", origin->path);
    nv_add_number(out, "view", origin->view);
    nv_add_number(out, "mode", origin->mode);
    nv_add_number(out, "size", origin->size);
    nv_add_number(out, "inode", origin->inode);
    nv_add_number(out, "changed_ns", origin->changed_ns);
    if (origin->has_hash)
        nv_add_bytes(out, "sha256", sha256_span(&origin->hash));
    if (origin->view == VIEW_REDACTED)
        nv_add_bytes(out, "redacted_copy", sha256_span(&origin->redacted_copy));
    nv_end(out, start);
}

void folder_move_encode(struct buffer *out, struct folder_move move)
{
    size_t start = nv_begin(out, MOVE_FIELD);

    nv_add_text(out, "from", move.from);
    nv_add_text(out, "to", move.to);
    nv_end(out, start);
}

static bool peek_record(struct span journal, const char *field, struct nv_reader *in,
                        struct span *rest)
{
    struct span name = span_bytes(field, strlen(field) + 1);
    struct cursor cursor = cursor_over(span_after(journal, name.len));

    *in = nv_read(cursor_prefixed(&cursor, NV_LENGTH_SIZE));
    *rest = cursor.rest;
    return span_starts_with(journal, name) && !cursor.failed;
}

bool origin_take(struct span *journal, struct shadow_origin *origin)
{
    struct nv_reader in;
    struct span rest;

    if (!peek_record(*journal, ORIGIN_FIELD, &in, &rest))
        return false;
    *origin = (struct shadow_origin){.path = nv_text(&in, "path"),
                                     .view = nv_number(&in, "view", VIEW_LAST),
                                     .mode = (mode_t)nv_number(&in, "mode", UINT16_MAX),
                                     .size = nv_number(&in, "size", UINT64_MAX),
                                     .inode = nv_number(&in, "inode", UINT64_MAX),
                                     .changed_ns = nv_number(&in, "changed_ns", UINT64_MAX),
                                     .has_hash = nv_has(&in, "sha256")};
    if (origin->has_hash)
        nv_copy(&in, "sha256", &origin->hash, sizeof origin->hash);
    if (origin->view == VIEW_REDACTED)
        nv_copy(&in, "redacted_copy", &origin->redacted_copy, sizeof origin->redacted_copy);
    if (!in.failed)
        *journal = rest;
    return !in.failed;
}

bool folder_move_take(struct span *journal, struct folder_move *move)
{
    struct nv_reader in;
    struct span rest;

    if (!peek_record(*journal, MOVE_FIELD, &in, &rest))
        return false;
    move->from = nv_text(&in, "from");
    move->to = nv_text(&in, "to");
    if (!in.failed)
        *journal = rest;
    return !in.failed;
}

struct redacted_name redacted_name_of(const struct sha256 *copy)
{
    struct redacted_name name;

    for (size_t i = 0; i < SHA256_SIZE; i++)
        snprintf(name.text + 2 * i, sizeof name.text - 2 * i, "%02x", copy->bytes[i]);
    return name;
}
