#include "vm-launcher/shadows/format.h"

#include <stdio.h>

#include "base/cursor.h"

#define ORIGIN_FIELD "origin"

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
    nv_end(out, start);
}

bool origin_take(struct span *journal, struct shadow_origin *origin)
{
    struct span name = span_bytes(ORIGIN_FIELD, sizeof ORIGIN_FIELD);
    struct cursor cursor = cursor_over(span_after(*journal, name.len));
    struct nv_reader in = nv_read(cursor_prefixed(&cursor, NV_LENGTH_SIZE));

    if (!span_starts_with(*journal, name) || cursor.failed)
        return false;
    *journal = cursor.rest;
    *origin = (struct shadow_origin){.path = nv_text(&in, "path"),
                                     .view = nv_number(&in, "view", VIEW_LAST),
                                     .mode = (mode_t)nv_number(&in, "mode", UINT16_MAX),
                                     .size = nv_number(&in, "size", UINT64_MAX),
                                     .inode = nv_number(&in, "inode", UINT64_MAX),
                                     .changed_ns = nv_number(&in, "changed_ns", UINT64_MAX),
                                     .has_hash = nv_has(&in, "sha256")};
    if (origin->has_hash)
        nv_copy(&in, "sha256", &origin->hash, sizeof origin->hash);
    return !in.failed;
}

struct redacted_name redacted_name_of(const char *path)
{
    struct sha256 digest = sha256_of(span_of(path));
    struct redacted_name name;

    for (size_t i = 0; i < SHA256_SIZE; i++)
        snprintf(name.text + 2 * i, sizeof name.text - 2 * i, "%02x", digest.bytes[i]);
    return name;
}
