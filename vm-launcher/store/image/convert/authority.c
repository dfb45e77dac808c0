#include "vm-launcher/store/image/convert/authority.h"

#include <nettle/sha1.h>

#include "base/base64.h"
#include "base/cursor.h"
#include "base/paths.h"

#define PEM_START "-----BEGIN "
#define PEM_END "-----END "
#define JAVA_STORE_START "\xfe\xed\xfe\xed\0\0\0\2"

enum {
    STORE_SIZE_MAX = 64 << 20,
    JAVA_PRIVATE_KEY = 1,
};

struct result authority_marks_make(struct span pem, struct authority_marks *marks,
                                   struct error *err)
{
    CLEANUP(buffer_free) struct buffer bytes = {0};
    struct span last_whole_line = SPAN("");

    while (pem.len) {
        struct span line = span_split(&pem, '\n');

        if (line.len == MARK_TEXT_SIZE && !span_ends_with(line, SPAN("=")))
            last_whole_line = line;
    }
    if (!base64_decode(&bytes, last_whole_line) || bytes.len != MARK_BYTES_SIZE)
        return error_set(err, "the certificate of the setup's CA is missing");
    memcpy(marks->bytes, bytes.data, MARK_BYTES_SIZE);
    memcpy(marks->text, last_whole_line.data, MARK_TEXT_SIZE);
    return RESULT_OK;
}

static bool has_mark(const struct authority_marks *marks, struct span content)
{
    return span_find(content, span_bytes(marks->bytes, sizeof marks->bytes)) ||
           span_find(content, span_bytes(marks->text, sizeof marks->text));
}

void authority_search_in(struct authority_search *search, struct span piece)
{
    struct span start = span_first(piece, MARK_TEXT_SIZE);

    memcpy(search->seam + MARK_TEXT_SIZE, start.data, start.len);
    search->is_found |=
        has_mark(search->marks, span_bytes(search->seam, MARK_TEXT_SIZE + start.len)) ||
        has_mark(search->marks, piece);
    if (piece.len >= MARK_TEXT_SIZE)
        memcpy(search->seam, piece.data + piece.len - MARK_TEXT_SIZE, MARK_TEXT_SIZE);
}

static void remove_from_pem(const struct authority_marks *marks, struct span text,
                            struct buffer *out)
{
    size_t block_start = 0;
    bool is_in_block = false;

    while (text.len) {
        const char *newline = span_find(text, SPAN("\n"));
        struct span line = newline ? span_first(text, (size_t)(newline - text.data) + 1) : text;

        text = span_after(text, line.len);
        if (span_starts_with(line, SPAN(PEM_START))) {
            block_start = out->len;
            is_in_block = true;
        }
        buffer_add(out, line);
        if (is_in_block && span_starts_with(line, SPAN(PEM_END))) {
            is_in_block = false;
            if (has_mark(marks, span_after(buffer_span(out), block_start)))
                out->len = block_start;
        }
    }
}

/* It covers Java's default password in UTF-16, a fixed phrase, and then the store. */
static void java_checksum(struct span store, uint8_t checksum[SHA1_DIGEST_SIZE])
{
    static const uint8_t password[] = "\0c\0h\0a\0n\0g\0e\0i\0tMighty Aphrodite";
    struct sha1_ctx context;

    sha1_init(&context);
    sha1_update(&context, sizeof password - 1, password);
    sha1_update(&context, store.len, (const uint8_t *)store.data);
    sha1_digest(&context, SHA1_DIGEST_SIZE, checksum);
}

static struct span take_java_entry(struct cursor *in)
{
    struct span start = in->rest;
    bool is_key = cursor_u32(in) == JAVA_PRIVATE_KEY;

    cursor_prefixed(in, 2); /* the alias */
    cursor_u64(in);         /* the date */
    if (is_key)
        cursor_prefixed(in, 4);
    for (uint32_t left = is_key ? cursor_u32(in) : 1; left && !in->failed; left--) {
        cursor_prefixed(in, 2); /* the certificate's type */
        cursor_prefixed(in, 4);
    }
    return span_first(start, start.len - in->rest.len);
}

/* For the JKS format. Returns false for a store with another password, which cannot be signed. */
static bool remove_from_java_store(const struct authority_marks *marks, struct span store,
                                   struct buffer *out)
{
    CLEANUP(buffer_free) struct buffer entries = {0};
    struct cursor in = cursor_over(span_after(store, sizeof JAVA_STORE_START - 1));
    uint8_t checksum[SHA1_DIGEST_SIZE];
    uint32_t kept = 0;

    for (uint32_t left = cursor_u32(&in); left && !in.failed; left--) {
        struct span entry = take_java_entry(&in);

        if (!has_mark(marks, entry)) {
            buffer_add(&entries, entry);
            kept++;
        }
    }
    java_checksum(span_first(store, store.len - in.rest.len), checksum);
    if (!span_equal(in.rest, span_bytes(checksum, sizeof checksum)))
        return false;
    buffer_add(out, SPAN(JAVA_STORE_START));
    buffer_add_number(out, kept, 4);
    buffer_add(out, buffer_span(&entries));
    java_checksum(buffer_span(out), checksum);
    buffer_add(out, span_bytes(checksum, sizeof checksum));
    out->failed |= entries.failed;
    return true;
}

static bool remove_from(const struct authority_marks *marks, struct span content,
                        struct buffer *out)
{
    if (span_starts_with(content, SPAN(JAVA_STORE_START)))
        return remove_from_java_store(marks, content, out);
    /* An archive with PEM in it would be damaged by a cut. */
    if (span_find(content, SPAN("\0")))
        return false;
    remove_from_pem(marks, content, out);
    return !has_mark(marks, buffer_span(out));
}

/* A distribution's tool writes these from its anchors, in many formats. */
static bool is_generated_store(const char *path)
{
    static const char *const folders[] = {"/etc/ssl/certs", "/etc/pki/ca-trust/extracted",
                                          "/etc/ca-certificates/extracted",
                                          "/var/lib/ca-certificates", NULL};

    TEXTS_FOREACH (folder, folders)
        if (path_within(path, folder))
            return true;
    return false;
}

struct result authority_remove(const struct authority_marks *marks, struct tree *tree,
                               const char *path, struct inode **inode, struct error *err)
{
    CLEANUP(buffer_free) struct buffer cleaned = {0};
    struct inode *file = *inode;
    /* Zeroed, since the output may end in a hole of the file's. */
    AUTO_FREE char *content = file->size <= STORE_SIZE_MAX ? calloc(1, file->size) : NULL;

    if (content && pread(tree->output, content, file->size, (off_t)file->block * BLOCK_SIZE) < 0)
        return error_errno(err, "cannot read the image");

    bool is_clean = content && remove_from(marks, span_bytes(content, file->size), &cleaned);

    if (cleaned.failed)
        return error_no_memory(err);
    TRY(tree_cut_output(tree, file->block, err));
    if (is_generated_store(path) && (!is_clean || cleaned.len == 0)) {
        *inode = NULL;
        return RESULT_OK;
    }
    if (!is_clean)
        return error_set(err, "it holds the setup's CA, which no later run trusts, in a form from "
                              "which keyweir cannot remove it; make this file when the sandbox "
                              "starts instead");
    TRY(tree_reserve(tree, file, cleaned.len, err));
    return tree_write(tree, file, 0, buffer_span(&cleaned), err);
}
