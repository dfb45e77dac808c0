#include "supervisor/shipping.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

#include "audit/ship/order.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/folders.h"
#include "base/spawn.h"
#include "netd/upstream/outbound.h"
#include "supervisor/trust.h"

/* A sink of the system's is reached with the system's resolvers and CA, where it names any. */
static struct result write_order(const struct shipping *shipping, size_t sink, struct buffer *order,
                                 struct error *err)
{
    const struct host_config *config = shipping->config;
    const struct host_config *owner = host_config_of_sink(config, config->audit.sinks[sink]);
    const struct host_config *resolving = owner->upstream.dns_count ? owner : config;
    AUTO_CLOSE int own_roots = -1;

    if (owner != config && owner->ca_file)
        TRY(trust_load_roots(owner->ca_file, &own_roots, err));
    buffer_add_number(order, outbound_mark(), 4);
    buffer_add_number(order, shipping->follows, 1);
    buffer_add_string(order, config->audit.sinks[sink]);
    buffer_add(order, buffer_span(&shipping->logs));
    buffer_add_prefixed(order,
                        span_bytes(resolving->upstream.dns,
                                   resolving->upstream.dns_count * sizeof *resolving->upstream.dns),
                        2);
    fd_add_content(own_roots >= 0 ? own_roots : shipping->roots, order);
    return order->failed ? error_no_memory(err) : RESULT_OK;
}

static struct result start_shipper(struct shipping *shipping, size_t sink, struct error *err)
{
    CLEANUP(buffer_free) struct buffer order = {0};
    AUTO_CLOSE int input = -1;
    struct path program;
    struct path state;

    TRY(write_order(shipping, sink, &order, err));
    TRY(path_beside_program("keyweir-ship", &program, err));
    TRY(folder_path(FOLDER_STATE, "", &state, err));
    TRY(path_format(&state, err, "KEYWEIR_STATE_DIR=%s", state.text));
    TRY(file_in_memory("order", buffer_span(&order), &input, err));

    const int fds[SHIP_FD_COUNT] = {input, -1, STDERR_FILENO, shipping->run[0]};

    return spawn_start(&(struct spawn){.argv = (char *[]){program.text, NULL},
                                       .env = (char *[]){state.text, NULL},
                                       .fds = fds,
                                       .fd_count = COUNT_OF(fds),
                                       .new_session = true},
                       &shipping->shippers[sink], err);
}

struct result shipping_start(struct shipping *shipping, const struct host_config *config, int roots,
                             const char *const *logs, bool follows, struct error *err)
{
    size_t count = texts_count(config->audit.sinks);

    if (count == 0)
        return RESULT_OK;
    *shipping =
        (struct shipping){.config = config, .roots = roots, .follows = follows, .run = {-1, -1}};
    if (!(shipping->shippers = calloc(count, sizeof(pid_t))))
        return error_no_memory(err);
    texts_encode(&shipping->logs, logs);
    if (shipping->logs.failed)
        return error_no_memory(err);
    if (pipe2(shipping->run, O_CLOEXEC) < 0)
        return error_errno(err, "cannot start sending to the sinks");
    for (size_t i = 0; i < count; i++)
        TRY(start_shipper(shipping, i, err));
    return RESULT_OK;
}

static void revive(evutil_socket_t fd, short what, void *context)
{
    struct shipping *shipping = context;

    (void)fd, (void)what;
    for (size_t i = 0; shipping->shippers && shipping->config->audit.sinks[i]; i++) {
        pid_t dead = shipping->shippers[i];
        siginfo_t end = {0};
        struct error err;

        /* It is reaped only once it has a successor, so that a failed start is tried again. */
        if (waitid(P_PID, (id_t)dead, &end, WEXITED | WNOHANG | WNOWAIT) < 0 || !end.si_pid ||
            end.si_code == CLD_EXITED || result_failed(start_shipper(shipping, i, &err)))
            continue;
        spawn_wait(dead);
        notice("the sender to %s was killed, and has a successor",
               shipping->config->audit.sinks[i]);
    }
}

struct result shipping_keep_alive(struct shipping *shipping, struct event_base *loop,
                                  struct error *err)
{
    if (shipping->shippers &&
        (!(shipping->revival = event_new(loop, -1, EV_PERSIST, revive, shipping)) ||
         event_add(shipping->revival, &(struct timeval){.tv_sec = 1}) < 0))
        return error_no_memory(err);
    return RESULT_OK;
}

bool shipping_finish(struct shipping *shipping, int patience_ms)
{
    AUTO_FREE pid_t *shippers = MOVE(shipping->shippers);
    uint64_t began_ms = clock_ms();
    bool is_complete = true;

    if (!shippers)
        return true;
    if (shipping->revival)
        event_free(MOVE(shipping->revival));
    fd_close(&shipping->run[0]);
    fd_close(&shipping->run[1]);
    buffer_free(&shipping->logs);
    for (size_t i = 0; shipping->config->audit.sinks[i] && shippers[i] > 0; i++) {
        AUTO_CLOSE int process = pidfd_open(shippers[i], 0);
        int left_ms = patience_ms - (int)(clock_ms() - began_ms);

        if (patience_ms >= 0 &&
            TEMP_FAILURE_RETRY(poll(&(struct pollfd){.fd = process, .events = POLLIN, .revents = 0},
                                    1, left_ms > 0 ? left_ms : 0)) != 1)
            kill(shippers[i], SIGKILL);

        int status = spawn_wait(shippers[i]);

        is_complete &= status == EXIT_SUCCESS;
        if (status == EXIT_SUCCESS || status == SHIP_EXIT_REJECTED)
            continue;
        notice("%s lacks some records; 'keyweir audit ship --all' sends the rest",
               shipping->config->audit.sinks[i]);
    }
    return is_complete;
}
