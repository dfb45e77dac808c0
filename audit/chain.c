/* The hash chain of a log, and the form of its seals. */
#include "audit/chain.h"

#include <errno.h>

#include "base/file.h"
#include "base/text.h"

enum {
    KEPT_CAPACITY = 256 << 10
};

static void add_ending(const struct chain *chain, struct buffer *out)
{
    buffer_add(out, SPAN(",\"prev\":\""));
    text_as_hex(out, sha256_span(&chain->end.last_hash));
    buffer_add(out, SPAN("\"}"));
}

void chain_end_line(struct chain *chain)
{
    struct buffer *out = &chain->pending;

    add_ending(chain, out);
    chain->end.last_hash = sha256_of(span_after(buffer_span(out), chain->line_start));
    buffer_add(out, SPAN("\n"));
    chain->line_start = out->len;
}

void chain_end_seal(struct chain *chain, const uint8_t key[SEAL_KEY_SIZE], seal_signer *sign,
                    void *context)
{
    CLEANUP(buffer_free) struct buffer after = {0};
    struct buffer *out = &chain->pending;
    uint8_t signature[SEAL_SIGNATURE_SIZE] = {0};

    buffer_add(out, SPAN(SEAL_KEY_FIELD));
    text_as_hex(out, span_bytes(key, SEAL_KEY_SIZE));
    buffer_add(out, SPAN(SEAL_SIGNATURE_FIELD));
    buffer_add(&after, SPAN("\""));
    add_ending(chain, &after);
    out->failed |= after.failed || !sign(span_after(buffer_span(out), chain->line_start),
                                         buffer_span(&after), signature, context);
    text_as_hex(out, span_bytes(signature, sizeof signature));
    buffer_add(out, SPAN("\""));
    chain_end_line(chain);
}

struct result chain_write(struct chain *chain, struct error *err)
{
    struct span lines = buffer_span(&chain->pending);

    errno = ENOMEM;
    /* A line that was cut short is kept, and is chained like any other. */
    if (chain->pending.failed ||
        (chain->end.lacks_newline && result_failed(fd_write_all(chain->fd, SPAN("\n")))) ||
        result_failed(fd_write_all(chain->fd, lines)))
        return error_errno(err, "cannot write the audit log %s", chain->name);
    if (chain->echo_fd >= 0 && result_failed(fd_write_all(chain->echo_fd, lines)))
        return error_errno(err, "cannot write the audit log to standard output");
    chain->end.file_size += chain->end.lacks_newline + lines.len;
    chain->end.lacks_newline = false;
    chain->pending.len = chain->line_start = 0;
    if (chain->pending.capacity > KEPT_CAPACITY)
        buffer_free(&chain->pending);
    return RESULT_OK;
}

void chain_close(struct chain *chain)
{
    fd_close(&chain->fd);
    fd_close(&chain->echo_fd);
    buffer_free(&chain->pending);
}
