/* Reads a source only while nothing waits to be written, so a slow reader slows the sandbox. */
#include "console/pump.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sys/stat.h>

#include "console/output_cap.h"
#include "policy/binding.h"
#include "vault/mask.h"

enum {
    /* Masking holds back the last bytes if a value could start in them. They are released after a
     * pause this long: a terminal must echo what is typed, and a pipe's reader may be waiting for a
     * prompt. */
    ECHO_DELAY_US = 50 * 1000,
    PIPE_DELAY_S = 2,
    /* Enough reads to empty a pipe. If there is more, some process is still writing to it. */
    LAST_READS_MAX = 256,
};

struct pump {
    struct pump_setup setup;
    bool may_block;
    bool is_paused;
    int failure;
    const struct lease *leases[BINDINGS_MAX];
    struct mask mask;
    struct queue pending;
    struct event *readable;
    struct event *writable;
};

static void stop_reading(struct pump *pump)
{
    if (pump->readable)
        event_del(pump->readable);
    if (pump->setup.owns_source)
        fd_close(&pump->setup.from);
    pump->setup.from = -1;
}

/* The sandbox sees a broken pipe, as any program would. */
static void fail(struct pump *pump, int cause)
{
    pump->failure = pump->failure ? pump->failure : cause;
    queue_clear(&pump->pending);
    stop_reading(pump);
}

static bool is_writable(int fd, int timeout_ms)
{
    return TEMP_FAILURE_RETRY(poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, timeout_ms)) >
           0;
}

/* A pipe that polls as writable takes PIPE_BUF bytes without blocking. */
static void write_pending(struct pump *pump, int timeout_ms)
{
    bool must_poll = pump->may_block;

    while (pump->pending.len && (!must_poll || is_writable(pump->setup.to, timeout_ms))) {
        struct span bytes =
            span_first(queue_front(&pump->pending), pump->may_block ? PIPE_BUF : SIZE_MAX);

        if (pump->setup.before_write)
            bytes.len = pump->setup.before_write(pump->setup.context, bytes);

        ssize_t len = write(pump->setup.to, bytes.data, bytes.len);

        must_poll = pump->may_block || len < 0;
        if (len < 0) {
            if (errno != EAGAIN && errno != EINTR)
                fail(pump, errno);
            continue;
        }
        if (pump->setup.after_write)
            pump->setup.after_write(pump->setup.context, span_first(bytes, (size_t)len));
        queue_drop(&pump->pending, (size_t)len);
        if (pump->setup.is_capped && result_failed(output_cap_apply(pump->setup.to)))
            fail(pump, errno);
    }
}

/* A secret may be added while the stream runs. */
static void list_leases(struct pump *pump)
{
    pump->mask.count = 0;
    for (const struct lease *lease = pump->setup.leases ? pump->setup.leases->first : NULL;
         lease && pump->mask.count < BINDINGS_MAX; lease = lease->next)
        pump->leases[pump->mask.count++] = lease;
}

static bool read_source(struct pump *pump)
{
    char bytes[QUEUE_CHUNK_SIZE];
    ssize_t len = read(pump->setup.from, bytes, sizeof bytes);

    list_leases(pump);
    if (len > 0 && pump->setup.on_read)
        pump->setup.on_read(pump->setup.context, span_bytes(bytes, (size_t)len));
    if (len > 0)
        mask_feed(&pump->mask, span_bytes(bytes, (size_t)len), &pump->pending);
    if (len == 0 || (len < 0 && errno != EAGAIN && errno != EINTR)) {
        mask_finish(&pump->mask, &pump->pending);
        stop_reading(pump);
    }
    if (pump->pending.failed)
        fail(pump, ENOMEM);
    return len > 0;
}

static bool await_next(struct pump *pump)
{
    struct timeval delay = pump->setup.is_interactive ? (struct timeval){.tv_usec = ECHO_DELAY_US}
                                                      : (struct timeval){.tv_sec = PIPE_DELAY_S};

    if (pump->pending.len)
        return event_add(pump->writable, NULL) == 0;
    return pump->is_paused ||
           event_add(pump->readable, mask_is_holding(&pump->mask) ? &delay : NULL) == 0;
}

static void on_event(evutil_socket_t fd, short what, void *context)
{
    struct pump *pump = context;
    struct pump_setup *setup = &pump->setup;

    (void)fd;
    if (what & EV_READ && !pump->is_paused)
        read_source(pump);
    else if (what & EV_TIMEOUT)
        mask_pause(&pump->mask, &pump->pending);
    write_pending(pump, 0);
    if (pump->pending.len || setup->from >= 0) {
        if (await_next(pump))
            return;
        fail(pump, ENOMEM);
    }
    if (setup->owns_target)
        fd_close(&setup->to);
    if (setup->done)
        setup->done(setup->context);
}

struct pump *pump_new(struct event_base *loop, const struct pump_setup *setup)
{
    struct pump *pump = malloc(sizeof *pump);
    struct stat status;

    if (!pump) {
        close(setup->owns_source ? setup->from : -1);
        close(setup->owns_target ? setup->to : -1);
        return NULL;
    }
    *pump = (struct pump){
        .setup = *setup,
        .may_block = !(fcntl(setup->to, F_GETFL) & O_NONBLOCK) &&
                     !(fstat(setup->to, &status) == 0 && S_ISREG(status.st_mode)),
        .mask = {.leases = pump->leases},
        .readable = event_new(loop, setup->from, EV_READ, on_event, pump),
        .writable = event_new(loop, setup->to, EV_WRITE, on_event, pump),
    };
    if (!pump->readable || !pump->writable || event_add(pump->readable, NULL) < 0)
        pump_free(MOVE(pump));
    return pump;
}

void pump_step(struct pump *pump)
{
    if (poll(&(struct pollfd){.fd = pump->setup.from, .events = POLLIN}, 1, 0) > 0)
        on_event(pump->setup.from, EV_READ, pump);
}

void pump_flush(struct pump *pump)
{
    for (int i = 0; i < LAST_READS_MAX && pump->setup.from >= 0 && read_source(pump); i++)
        write_pending(pump, -1);
    write_pending(pump, -1);
}

void pump_drain(struct pump *pump)
{
    pump_flush(pump);
    mask_finish(&pump->mask, &pump->pending);
    if (pump->pending.failed)
        fail(pump, ENOMEM);
    write_pending(pump, -1);
}

void pump_set_paused(struct pump *pump, bool is_paused)
{
    pump->is_paused = is_paused;
    if (!is_paused && pump->setup.from >= 0 && !await_next(pump))
        fail(pump, ENOMEM);
}

int pump_failure(const struct pump *pump)
{
    return pump->failure;
}

void pump_free(struct pump *pump)
{
    if (!pump)
        return;
    stop_reading(pump);
    if (pump->readable)
        event_free(pump->readable);
    if (pump->writable)
        event_free(pump->writable);
    if (pump->setup.owns_target)
        fd_close(&pump->setup.to);
    queue_clear(&pump->pending);
    mask_free(&pump->mask);
    free(pump);
}
