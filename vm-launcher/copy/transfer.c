/* Moves a copy between the guest's stream and a path or a descriptor, and hashes its content. */
#include "vm-launcher/copy/transfer.h"

#include <errno.h>
#include <event2/event.h>
#include <fcntl.h>
#include <nettle/sha2.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <time.h>

#include "base/text.h"
#include "parsers/process.h"
#include "vm-launcher/copy/common.h"
#include "vm-launcher/copy/host_path.h"

enum {
    PIECES_PER_TURN = 16
};

struct copy_transfer {
    struct copy_transfer_setup setup;
    struct copy copy;
    struct sha256_ctx hash;
    struct parser_process decoder;

    /* For a descriptor's content. */
    struct copy_step step;
    struct buffer piece; /* of the stream to the guest */
    struct span unwritten;
    uint64_t zeros_left; /* of a hole */
    bool has_begun;
    bool is_at_end;

    struct event_base *loop;
    struct event *ready;
    copy_transfer_callback *done;
    void *context;
};

DEFINE_OWNED(struct copy_transfer, copy_transfer_free)

static void add_to_hash(struct span content, void *hash)
{
    sha256_update(hash, content.len, (const uint8_t *)content.data);
}

static struct copy_transfer *transfer_new(const struct copy_transfer_setup *setup)
{
    struct copy_transfer *transfer = calloc(1, sizeof *transfer);

    if (!transfer) {
        close(setup->stream);
        return NULL;
    }
    transfer->setup = *setup;
    transfer->copy = (struct copy){.bytes_max = setup->capacity,
                                   .on_content = add_to_hash,
                                   .context = &transfer->hash,
                                   .syncs = true};
    sha256_init(&transfer->hash);
    fcntl(setup->stream, F_SETFL, 0);
    return transfer;
}

/* Ends the guest's side, and gives the totals. */
static void finish(struct copy_transfer *transfer, struct copy_totals *totals)
{
    CLEANUP(buffer_free) struct buffer hex = {0};
    struct sha256 digest;

    parser_stop(&transfer->decoder);
    fd_close(&transfer->setup.stream);
    sha256_digest(&transfer->hash, sizeof digest.bytes, digest.bytes);
    text_as_hex(&hex, sha256_span(&digest));
    *totals = (struct copy_totals){.bytes = transfer->copy.bytes, .files = transfer->copy.files};
    span_to_string(buffer_span(&hex), totals->sha256, sizeof totals->sha256);
}

void copy_transfer_free(struct copy_transfer *transfer)
{
    if (!transfer)
        return;
    if (transfer->ready)
        event_free(transfer->ready);
    parser_stop(&transfer->decoder);
    fd_close(&transfer->setup.stream);
    buffer_free(&transfer->piece);
    free(transfer);
}

/* From here on only keyweir-parse has the guest's stream. */
static struct result start_decoder(struct copy_transfer *transfer, struct error *err)
{
    AUTO_CLOSE int stream = fd_move(&transfer->setup.stream);

    return parser_start(&transfer->decoder, PARSER_COPY, stream, err);
}

/* Returns false if `flags` has MSG_DONTWAIT, and no step has come. */
static bool receive_step(const struct copy_transfer *transfer, struct copy_step *step, int flags)
{
    ssize_t len = TEMP_FAILURE_RETRY(
        recv(transfer->decoder.socket, step, COPY_STEP_HEAD_SIZE + sizeof step->bytes, flags));

    if (len < 0 && errno == EAGAIN)
        return false;
    step->len = len > (ssize_t)COPY_STEP_HEAD_SIZE ? (size_t)len - COPY_STEP_HEAD_SIZE : 0;
    if (len < (ssize_t)COPY_STEP_HEAD_SIZE)
        step->kind = len > 0 ? COPY_STEP_MALFORMED : COPY_STEP_CUT_SHORT;
    return true;
}

static void wait_for_step(void *transfer, struct copy_step *step)
{
    receive_step(transfer, step, 0);
}

static struct result move_path(struct copy_transfer *transfer, struct error *err)
{
    const struct copy_transfer_setup *setup = &transfer->setup;
    const struct copy_steps steps = {.next = wait_for_step, .context = transfer};
    CLEANUP(buffer_free) struct buffer words = {0};
    AUTO_CLOSE int folder = -1;
    struct path pinned;
    bool is_open_file;

    TRY(host_path_pin(setup->host_path, setup->guest_writable_folders, &folder, &pinned,
                      &is_open_file, err));
    transfer->copy.follows_no_link = !is_open_file;
    if (!setup->is_inward)
        TRY(start_decoder(transfer, err));
    if (!result_failed(
            setup->is_inward
                ? copy_pack(pinned.text, fd_move(&transfer->setup.stream), &transfer->copy, err)
                : copy_unpack(steps, pinned.text, setup->name, &transfer->copy, err)))
        return RESULT_OK;
    replace_all(&words, span_of(err->text), span_of(pinned.text), span_of(setup->host_path));
    return error_set(err, "%s", buffer_text(&words));
}

/* Puts the next part of the stream to the guest in `unwritten`. */
static struct result pack_next(struct copy_transfer *transfer, struct error *err)
{
    struct buffer *piece = &transfer->piece;
    char *bytes = transfer->step.bytes;

    piece->len = 0;
    if (transfer->has_begun) {
        ssize_t len = TEMP_FAILURE_RETRY(read(transfer->setup.content, bytes, COPY_PIECE_MAX));

        if (len < 0)
            return error_errno(err, "cannot read standard input");
        copy_count(&transfer->copy, span_bytes(bytes, (size_t)len));
        buffer_add(piece, span_bytes(&(uint32_t){(uint32_t)len}, sizeof(uint32_t)));
        buffer_add(piece, span_bytes(bytes, (size_t)len));
        transfer->is_at_end = len == 0;
    } else {
        const struct copy_entry entry = {.mode = S_IFREG | 0644, .modified = time(NULL)};

        buffer_add(piece, span_bytes(&entry, sizeof entry));
        transfer->has_begun = true;
        transfer->copy.files++;
    }
    transfer->unwritten = buffer_span(piece);
    return piece->failed ? error_no_memory(err) : RESULT_OK;
}

static struct result give_content(struct copy_transfer *transfer, size_t len, struct error *err)
{
    transfer->unwritten = span_bytes(transfer->step.bytes, len);
    copy_count(&transfer->copy, transfer->unwritten);
    return copy_take_room(&transfer->copy, len, err);
}

static struct result give_zeros(struct copy_transfer *transfer, struct error *err)
{
    size_t len = transfer->zeros_left < COPY_PIECE_MAX ? transfer->zeros_left : COPY_PIECE_MAX;

    memset(transfer->step.bytes, 0, len);
    transfer->zeros_left -= len;
    return give_content(transfer, len, err);
}

/* Acts on the step that has just come from the guest, which may put content in `unwritten`. */
static struct result unpack_step(struct copy_transfer *transfer, struct error *err)
{
    const struct copy_step *step = &transfer->step;

    if (!transfer->has_begun) {
        if (step->kind != COPY_STEP_ENTRY)
            return copy_error_unexpected(step, err);
        if (!S_ISREG(step->mode))
            return error_with_code(err, ERROR_IS_A_FOLDER,
                                   "that is a folder; only a file can be copied as a stream");
        transfer->has_begun = true;
        transfer->copy.files++;
    } else if (step->kind == COPY_STEP_DATA) {
        return give_content(transfer, step->len, err);
    } else if (step->kind == COPY_STEP_HOLE) {
        transfer->zeros_left = step->hole_size;
    } else if (step->kind == COPY_STEP_FILE_END) {
        transfer->is_at_end = true;
    } else {
        return copy_error_unexpected(step, err);
    }
    return RESULT_OK;
}

/* Moves some of a descriptor's content. `awaited` becomes what must be ready before the next call,
 * or has the descriptor -1 once all is moved. */
static struct result move_content(struct copy_transfer *transfer, struct pollfd *awaited,
                                  struct error *err)
{
    const struct copy_transfer_setup *setup = &transfer->setup;
    const int target = setup->is_inward ? setup->stream : setup->content;

    *awaited = (struct pollfd){.fd = target, .events = POLLOUT};
    for (size_t i = 0; i < PIECES_PER_TURN; i++) {
        if (transfer->unwritten.len) {
            ssize_t len = TEMP_FAILURE_RETRY(
                write(target, transfer->unwritten.data, transfer->unwritten.len));

            if (len < 0 && errno == EAGAIN)
                break;
            if (len < 0)
                return setup->is_inward ? copy_error_broken_off(err)
                                        : error_errno(err, "cannot write standard output");
            transfer->unwritten = span_after(transfer->unwritten, (size_t)len);
        } else if (transfer->is_at_end) {
            awaited->fd = -1;
            break;
        } else if (setup->is_inward) {
            TRY(pack_next(transfer, err));
        } else if (transfer->zeros_left) {
            TRY(give_zeros(transfer, err));
        } else if (receive_step(transfer, &transfer->step, MSG_DONTWAIT)) {
            TRY(unpack_step(transfer, err));
        } else {
            *awaited = (struct pollfd){.fd = transfer->decoder.socket, .events = POLLIN};
            break;
        }
    }
    return RESULT_OK;
}

static struct result move_all_content(struct copy_transfer *transfer, struct error *err)
{
    const struct copy_transfer_setup *setup = &transfer->setup;
    struct pollfd awaited;

    if (!setup->is_inward)
        TRY(start_decoder(transfer, err));
    do
        TRY(move_content(transfer, &awaited, err));
    while (awaited.fd >= 0 && TEMP_FAILURE_RETRY(poll(&awaited, 1, -1)) > 0);
    if (awaited.fd >= 0)
        return error_errno(err, "cannot wait for the copy");
    return setup->is_inward || copy_flush(setup->content, COPY_FLUSH_TO_DISK)
               ? RESULT_OK
               : error_errno(err, "cannot write standard output");
}

struct result copy_transfer_run(const struct copy_transfer_setup *setup, struct copy_totals *totals,
                                struct error *err)
{
    OWNED(copy_transfer_free) struct copy_transfer *transfer = transfer_new(setup);

    *totals = (struct copy_totals){0};
    if (!transfer)
        return error_no_memory(err);

    struct result moved = (setup->host_path ? move_path : move_all_content)(transfer, err);

    finish(transfer, totals);
    return moved;
}

static void on_ready(evutil_socket_t fd, short what, void *context);

static struct result wait_in_loop(struct copy_transfer *transfer, struct pollfd awaited,
                                  struct error *err)
{
    if (transfer->ready)
        event_free(transfer->ready);
    transfer->ready = event_new(transfer->loop, awaited.fd,
                                awaited.events == POLLIN ? EV_READ : EV_WRITE, on_ready, transfer);
    return transfer->ready && event_add(transfer->ready, NULL) == 0
               ? RESULT_OK
               : error_errno(err, "cannot wait for the copy");
}

static void on_ready(evutil_socket_t fd, short what, void *context)
{
    struct copy_transfer *transfer = context;
    struct copy_totals totals;
    struct pollfd awaited;
    struct error err;
    bool has_failed = result_failed(move_content(transfer, &awaited, &err)) ||
                      (awaited.fd >= 0 && result_failed(wait_in_loop(transfer, awaited, &err)));

    (void)fd, (void)what;
    if (!has_failed && awaited.fd >= 0)
        return;
    finish(transfer, &totals);
    transfer->done(&totals, has_failed ? &err : NULL, transfer->context);
}

struct result copy_transfer_start(const struct copy_transfer_setup *setup, struct event_base *loop,
                                  copy_transfer_callback *done, void *context,
                                  struct copy_transfer **transfer, struct error *err)
{
    OWNED(copy_transfer_free) struct copy_transfer *made = transfer_new(setup);

    if (!made)
        return error_no_memory(err);
    made->loop = loop;
    made->done = done;
    made->context = context;
    if (setup->is_inward) {
        fcntl(setup->stream, F_SETFL, O_NONBLOCK);
        TRY(wait_in_loop(made, (struct pollfd){.fd = setup->stream, .events = POLLOUT}, err));
    } else {
        TRY(start_decoder(made, err));
        TRY(wait_in_loop(made, (struct pollfd){.fd = made->decoder.socket, .events = POLLIN}, err));
    }
    *transfer = MOVE(made);
    return RESULT_OK;
}
