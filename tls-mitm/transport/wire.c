/* Moves bytes between a non-blocking socket and a wire's queues, through OpenSSL if the wire has
 * TLS. */
#include "tls-mitm/transport/wire.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    READ_PER_TURN = 256 << 10, /* so that one fast connection does not starve the rest */
    VECTORS_MAX = 16,
    /* OpenSSL answers some records by itself. Reading stops at this much unsent output, so that a
     * peer cannot fill memory by sending such records and never reading. */
    TLS_OUT_MAX = 4 * BACKLOG_MAX,
};

static void on_event(evutil_socket_t fd, short what, void *context)
{
    struct wire *wire = context;

    (void)fd;
    if (what & EV_READ)
        wire->read_credit = READ_PER_TURN;
    if (what & EV_WRITE)
        wire->blocked = false;
    wire->ready(wire->context);
}

struct result wire_open(struct wire *wire, struct event_base *loop, int fd,
                        void (*ready)(void *context), void *context)
{
    *wire = (struct wire){
        .fd = fd,
        .event = event_new(loop, fd, 0, on_event, wire),
        .ready = ready,
        .context = context,
    };
    return result_from(wire->event);
}

static void note_fault(struct wire *wire, const char *fault)
{
    wire->input_is_cut = true;
    if (!wire->fault)
        wire->fault = fault;
}

/* A short read means that the socket is empty, which saves a call that would only return EAGAIN. */
static size_t read_socket(struct wire *wire, char *bytes, size_t size)
{
    if (wire->read_credit == 0 || wire->socket_ended)
        return 0;

    ssize_t len = recv(wire->fd, bytes, size, 0);

    if (len < 0 && errno != EAGAIN)
        note_fault(wire, strerror(errno));
    wire->socket_ended = len == 0 || (len < 0 && errno != EAGAIN);
    wire->read_credit =
        len == (ssize_t)size && wire->read_credit > size ? wire->read_credit - size : 0;
    return len > 0 ? (size_t)len : 0;
}

/* OpenSSL never sees the end of the input, because it would refuse to write after a half-close. */
static int bio_read(BIO *bio, char *bytes, size_t size, size_t *len)
{
    struct wire *wire = BIO_get_data(bio);

    *len =
        wire->tls_in.len ? queue_take(&wire->tls_in, bytes, size) : read_socket(wire, bytes, size);
    BIO_clear_retry_flags(bio);
    if (*len == 0)
        BIO_set_retry_read(bio);
    return *len != 0;
}

static int bio_write(BIO *bio, const char *bytes, size_t size, size_t *len)
{
    struct wire *wire = BIO_get_data(bio);

    if (!wire->finished)
        queue_add(&wire->tls_out, span_bytes(bytes, size));
    *len = size;
    return 1;
}

static long bio_control(BIO *bio, int command, long number, void *pointer)
{
    (void)bio, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

static BIO *bio_for(struct wire *wire)
{
    static BIO_METHOD *method;

    if (!method && (method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "wire"))) {
        BIO_meth_set_read_ex(method, bio_read);
        BIO_meth_set_write_ex(method, bio_write);
        BIO_meth_set_ctrl(method, bio_control);
    }

    BIO *bio = method ? BIO_new(method) : NULL;

    if (bio)
        BIO_set_data(bio, wire);
    return bio;
}

static void fail_tls(struct wire *wire)
{
    long verification = SSL_get_verify_result(wire->tls);
    const char *reason = ERR_reason_error_string(ERR_peek_error());

    wire->fault = verification != X509_V_OK ? X509_verify_cert_error_string(verification)
                  : reason                  ? reason
                                            : "TLS failed";
    wire->ended = wire->tls_failed = wire->input_is_cut = true;
    ERR_clear_error();
}

static void after_tls_stops(struct wire *wire, int status)
{
    int error = SSL_get_error(wire->tls, status);

    if (error != SSL_ERROR_WANT_READ && error != SSL_ERROR_ZERO_RETURN)
        fail_tls(wire);
    else if (error == SSL_ERROR_ZERO_RETURN || wire->socket_ended)
        wire->ended = true;
    if (wire->ended && wire_is_shaking_hands(wire))
        note_fault(wire, "the connection was closed during the handshake");
}

struct result wire_start_tls(struct wire *wire, SSL *tls)
{
    BIO *bio = tls ? bio_for(wire) : NULL;

    wire->tls = tls;
    if (!bio)
        return RESULT_FAILED;
    SSL_set_bio(tls, bio, bio);
    SSL_set_read_ahead(tls, 1);
    SSL_set_mode(tls, SSL_MODE_RELEASE_BUFFERS);
    queue_move(&wire->in, &wire->tls_in);
    wire->bytes_in = 0;
    wire->ended = false;
    ERR_clear_error();

    int status = SSL_do_handshake(tls);

    if (status <= 0)
        after_tls_stops(wire, status);
    return RESULT_OK;
}

bool wire_is_shaking_hands(const struct wire *wire)
{
    return wire->tls && !wire->handshake_done;
}

static bool has_room(const struct wire *wire)
{
    return !wire->ended && wire->in.len < BACKLOG_MAX && wire->tls_out.len < TLS_OUT_MAX;
}

static size_t read_tls(struct wire *wire, char *bytes, size_t size)
{
    size_t len = 0;
    int status = wire->handshake_done ? 1 : SSL_do_handshake(wire->tls);

    wire->handshake_done = status == 1;
    if (wire->handshake_done)
        status = SSL_read_ex(wire->tls, bytes, size, &len);
    if (status <= 0)
        after_tls_stops(wire, status);
    return len;
}

static bool may_have_input(const struct wire *wire)
{
    return wire->read_credit || wire->socket_ended ||
           (wire->tls &&
            (wire->tls_in.len || SSL_has_pending(wire->tls) || SSL_renegotiate_pending(wire->tls)));
}

bool wire_receive(struct wire *wire)
{
    uint64_t before = wire->bytes_in + wire->ended + wire->handshake_done;

    while (has_room(wire) && may_have_input(wire)) {
        size_t size;
        char *room = queue_room(&wire->in, &size);

        if (!room) {
            note_fault(wire, "out of memory");
            wire->ended = true;
            break;
        }

        size_t len = wire->tls ? read_tls(wire, room, size) : read_socket(wire, room, size);

        queue_commit(&wire->in, len);
        wire->bytes_in += len;
        wire->ended |= !wire->tls && wire->socket_ended;
        if (len == 0)
            break;
    }
    return wire->bytes_in + wire->ended + wire->handshake_done != before;
}

void wire_probe(struct wire *wire)
{
    wire->read_credit = READ_PER_TURN;
    wire_receive(wire);
}

/* Only sending stops. What the peer sent before it left can still be read. */
static void give_up_sending(struct wire *wire, int cause)
{
    /* Linux says EPIPE only if the peer's FIN came before its reset. */
    wire->input_is_cut |= cause != EPIPE;
    if (!wire->fault)
        wire->fault = strerror(cause);
    wire->finished = true;
    queue_clear(&wire->tls_out);
}

static bool write_socket(struct wire *wire, struct queue *queue)
{
    struct iovec vectors[VECTORS_MAX];

    if (queue->len == 0 || wire->blocked || wire->finished)
        return false;

    size_t count = queue_gather(queue, vectors, VECTORS_MAX);
    ssize_t len = count == 1 ? send(wire->fd, vectors->iov_base, vectors->iov_len, 0)
                             : writev(wire->fd, vectors, (int)count);

    if (len < 0 && errno == EAGAIN)
        wire->blocked = true;
    else if (len < 0)
        give_up_sending(wire, errno);
    else
        queue_drop(queue, (size_t)len);
    if (len > 0 && !wire->tls)
        wire->bytes_out += (size_t)len;
    return !wire->blocked;
}

static bool encrypt_output(struct wire *wire)
{
    bool encrypted = false;

    /* Only a read may advance a renegotiation, because the origin can send data in the middle of
     * one. */
    if (!wire->handshake_done || wire->tls_failed || SSL_renegotiate_pending(wire->tls))
        return false;
    while (wire->out.len && wire->tls_out.len < BACKLOG_MAX) {
        struct span bytes = queue_front(&wire->out);

        if (SSL_write(wire->tls, bytes.data, (int)bytes.len) <= 0) {
            fail_tls(wire);
            return true;
        }
        queue_drop(&wire->out, bytes.len);
        wire->bytes_out += bytes.len;
        encrypted = true;
    }
    if (wire->finishing && wire->out.len == 0 && !wire->sent_close_notify) {
        SSL_shutdown(wire->tls);
        ERR_clear_error();
        wire->sent_close_notify = true;
    }
    return encrypted;
}

bool wire_send(struct wire *wire)
{
    bool was_finished = wire->finished;
    bool moved = false;

    if (wire->out.failed || wire->tls_out.failed) {
        give_up_sending(wire, ENOMEM);
        wire->ended = true;
    }
    for (bool moving = !wire->finished; moving; moved |= moving) {
        moving = wire->tls && encrypt_output(wire);
        moving |= write_socket(wire, wire->tls ? &wire->tls_out : &wire->out);
    }
    if (wire->tls_failed && wire->tls_out.len == 0)
        wire->finished = true;
    if (wire->finishing && !wire->finished && wire_is_flushed(wire)) {
        shutdown(wire->fd, SHUT_WR);
        wire->finished = true;
    }
    if (wire->finished && wire->out.len) {
        queue_clear(&wire->out);
        moved = true;
    }
    return moved || wire->finished != was_finished;
}

static void await(struct wire *wire, short what)
{
    if (!wire->event || what == wire->awaited)
        return;
    event_del(wire->event);
    event_assign(wire->event, event_get_base(wire->event), wire->fd, what | EV_PERSIST, on_event,
                 wire);
    wire->awaited = what && event_add(wire->event, NULL) == 0 ? what : 0;
}

void wire_watch(struct wire *wire)
{
    await(wire, (has_room(wire) ? EV_READ : 0) | (wire->blocked && !wire->finished ? EV_WRITE : 0));
}

void wire_hand_over(struct wire *wire, void *context)
{
    await(wire, 0);
    wire->context = context;
}

bool wire_ended_in_order(const struct wire *wire)
{
    return wire->ended && !wire->input_is_cut;
}

bool wire_is_flushed(const struct wire *wire)
{
    return wire->out.len == 0 && wire->tls_out.len == 0;
}

void wire_close(struct wire *wire, enum wire_end how)
{
    if (!wire->ready)
        return;
    if (wire->event)
        event_free(wire->event);
    if (how == WIRE_RESET)
        setsockopt(wire->fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
                   sizeof(struct linger));
    close(wire->fd);
    SSL_free(wire->tls);
    queue_clear(&wire->in);
    queue_clear(&wire->out);
    queue_clear(&wire->tls_in);
    queue_clear(&wire->tls_out);
    *wire = (struct wire){0};
}
