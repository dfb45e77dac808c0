#include "netd/shipping.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/pidfd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/folders.h"
#include "base/spawn.h"
#include "netd/ship/order.h"
#include "netd/trust.h"
#include "netd/upstream/outbound.h"

static struct result start_shipper(struct span order, int run, pid_t *pid, struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    AUTO_CLOSE int input = -1;
    struct path program;
    struct path state;

    TRY(path_beside_program("keyweir-ship", &program, err));
    TRY(folder_path(FOLDER_STATE, "", &state, err));
    TRY(file_in_memory("order", order, &input, err));

    const char *env[] = {arena_printf(&arena, "KEYWEIR_STATE_DIR=%s", state.text), NULL};
    const int fds[SHIP_FD_COUNT] = {input, -1, STDERR_FILENO, run};

    return spawn_start(&(struct spawn){(char *[]){program.text, NULL}, (char **)env, fds,
                                       COUNT_OF(fds), .new_session = true},
                       pid, err);
}

struct result shipping_start(struct shipping *shipping, const struct host_config *config, int roots,
                             const char *const *logs, bool follows, struct error *err)
{
    size_t count = texts_count(config->audit.sinks);
    int ends[2];

    if (count == 0)
        return RESULT_OK;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "cannot start sending to the sinks");

    AUTO_CLOSE int theirs = ends[0];

    *shipping = (struct shipping){&config->audit, calloc(count, sizeof(pid_t)), ends[1]};
    for (size_t i = 0; i < count; i++) {
        CLEANUP(buffer_free) struct buffer order = {0};

        buffer_add_number(&order, outbound_mark(), 4);
        buffer_add_number(&order, follows, 1);
        buffer_add_string(&order, config->audit.sinks[i]);
        texts_encode(&order, logs);
        buffer_add_prefixed(&order,
                            span_bytes(config->dns, config->dns_count * sizeof *config->dns), 2);
        trust_add_roots(roots, &order);
        if (order.failed || !shipping->shippers)
            return error_no_memory(err);
        TRY(start_shipper(buffer_span(&order), theirs, &shipping->shippers[i], err));
    }
    return RESULT_OK;
}

bool shipping_finish(struct shipping *shipping, int patience_ms)
{
    AUTO_FREE pid_t *shippers = MOVE(shipping->shippers);
    uint64_t began_ms = clock_ms();
    bool is_complete = true;

    if (!shippers)
        return true;
    close(shipping->run);
    for (size_t i = 0; shipping->config->sinks[i] && shippers[i] > 0; i++) {
        AUTO_CLOSE int process = pidfd_open(shippers[i], 0);
        int left_ms = patience_ms - (int)(clock_ms() - began_ms);

        if (patience_ms >= 0 && TEMP_FAILURE_RETRY(poll(&(struct pollfd){process, POLLIN, 0}, 1,
                                                        left_ms > 0 ? left_ms : 0)) != 1)
            kill(shippers[i], SIGKILL);
        if (spawn_wait(shippers[i]) == EXIT_SUCCESS)
            continue;
        notice("%s lacks some records; 'keyweir audit ship --all' sends the rest",
               shipping->config->sinks[i]);
        is_complete = false;
    }
    return is_complete;
}
