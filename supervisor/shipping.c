/* Starts, restarts and ends the processes that send the log to its sinks. */
#include "supervisor/shipping.h"

#include <fcntl.h>

#include "audit/ship/request.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/folders.h"
#include "base/helper.h"
#include "base/nvlist.h"
#include "netd/upstream/outbound.h"
#include "netd/upstream/resolver_files.h"
#include "supervisor/trust.h"

enum {
    RESTART_PAUSE_S = 1
};

struct sink_sender {
    struct shipping *shipping;
    const char *sink;
    struct child process;
    int status; /* of the last process that has ended; a failure until one has */
    struct event *restart;
};

/* A sink of the system's is reached with the system's resolvers and CA, where it names any. */
static struct result write_request(const struct sink_sender *sender, struct buffer *request,
                                   struct error *err)
{
    const struct shipping *shipping = sender->shipping;
    const struct host_config *config = shipping->config;
    const struct host_config *owner = host_config_of_sink(config, sender->sink);
    const struct host_config *resolving = owner->upstream.dns_count ? owner : config;
    AUTO_CLOSE int own_roots = -1;

    if (owner != config && owner->ca_file)
        TRY(trust_load_roots(owner->ca_file, &own_roots, err));
    nv_add_text(request, SHIP_SINK, sender->sink);
    nv_add_texts(request, SHIP_LOG, shipping->logs);
    nv_add_number(request, SHIP_FOLLOWS, shipping->follows);
    nv_add_number(request, SHIP_MARK, outbound_mark());
    nv_add_text(request, SHIP_RESOLVER_FILES, resolver_paths.folder);
    for (size_t i = 0; i < resolving->upstream.dns_count; i++)
        nv_add_bytes(request, SHIP_RESOLVER,
                     span_bytes(&resolving->upstream.dns[i], sizeof(struct endpoint)));

    size_t roots = nv_begin(request, SHIP_ROOTS);

    fd_add_content(own_roots >= 0 ? own_roots : shipping->roots, request);
    nv_end(request, roots);
    return request->failed ? error_no_memory(err) : RESULT_OK;
}

static struct result start_sender(struct sink_sender *sender, struct error *err)
{
    CLEANUP(buffer_free) struct buffer request = {0};
    AUTO_CLOSE int input = -1;
    struct path state;

    TRY(write_request(sender, &request, err));
    TRY(folder_path(FOLDER_STATE, "", &state, err));
    TRY(path_format(&state, err, "KEYWEIR_STATE_DIR=%s", state.text));
    TRY(file_in_memory("request", buffer_span(&request), &input, err));

    const int fds[SHIP_FD_COUNT] = {[STDIN_FILENO] = input,
                                    [STDOUT_FILENO] = -1,
                                    [STDERR_FILENO] = STDERR_FILENO,
                                    [SHIP_FD_RUN] = sender->shipping->run[0]};
    const struct spawn spawn = {.env = (char *[]){state.text, NULL},
                                .fds = fds,
                                .fd_count = COUNT_OF(fds),
                                .new_session = true};

    return helper_spawn(&sender->process, HELPER_SHIP, &spawn, err);
}

struct result shipping_start(struct shipping *shipping, const struct host_config *config, int roots,
                             const char *const *logs, enum shipping_span span, struct error *err)
{
    bool follows = span == SHIP_UNTIL_RUN_ENDS;

    size_t count = texts_count(config->audit.sinks);

    if (count == 0)
        return RESULT_OK;
    *shipping =
        (struct shipping){.config = config, .roots = roots, .follows = follows, .run = {-1, -1}};
    shipping->senders = arena_alloc(&shipping->arena, count * sizeof *shipping->senders);
    TEXTS_FOREACH (log, logs)
        texts_add(&shipping->arena, &shipping->logs, arena_printf(&shipping->arena, "%s", log));
    if (shipping->arena.failed)
        return error_no_memory(err);
    if (pipe2(shipping->run, O_CLOEXEC) < 0)
        return error_errno(err, "cannot start sending to the sinks");
    for (size_t i = 0; i < count; i++) {
        shipping->senders[i] = (struct sink_sender){
            .shipping = shipping, .sink = config->audit.sinks[i], .status = EXIT_KEYWEIR_FAILED};
        TRY(start_sender(&shipping->senders[i], err));
        shipping->sender_count++;
    }
    return RESULT_OK;
}

static void restart_soon(struct sink_sender *sender)
{
    evtimer_add(sender->restart, &(struct timeval){.tv_sec = RESTART_PAUSE_S});
}

static void on_sender_ended(int status, void *context)
{
    struct sink_sender *sender = context;

    sender->status = status;
    if (status > EXIT_SIGNAL_BASE)
        restart_soon(sender);
}

static struct result watch_sender(struct sink_sender *sender, struct error *err)
{
    return child_watch(&sender->process, event_get_base(sender->restart), CHILD_NO_TIME_LIMIT,
                       on_sender_ended, sender, err);
}

static void on_restart(evutil_socket_t fd, short what, void *context)
{
    struct sink_sender *sender = context;
    struct error err;

    (void)fd, (void)what;
    if (result_failed(start_sender(sender, &err)) || result_failed(watch_sender(sender, &err)))
        restart_soon(sender);
    else
        notice("the sender to %s was killed, and has a successor", sender->sink);
}

struct result shipping_keep_alive(struct shipping *shipping, struct event_base *loop,
                                  struct error *err)
{
    for (size_t i = 0; i < shipping->sender_count; i++) {
        struct sink_sender *sender = &shipping->senders[i];

        if (!(sender->restart = evtimer_new(loop, on_restart, sender)))
            return error_no_memory(err);
        TRY(watch_sender(sender, err));
    }
    return RESULT_OK;
}

/* Returns whether the sink has all records. */
static bool finish_sender(struct sink_sender *sender, int time_limit_ms)
{
    if (sender->restart)
        event_free(sender->restart);
    if (child_is_running(&sender->process))
        sender->status = child_wait_at_most(&sender->process, time_limit_ms);
    if (sender->status != EXIT_SUCCESS && sender->status != SHIP_EXIT_REJECTED)
        notice("%s lacks some records; 'keyweir audit ship --all' sends the rest", sender->sink);
    return sender->status == EXIT_SUCCESS;
}

/* What is left of a time limit that started at `began_ms`. */
static int time_left_ms(int time_limit_ms, uint64_t began_ms)
{
    int left_ms = time_limit_ms - (int)(clock_ms() - began_ms);

    if (time_limit_ms == CHILD_NO_TIME_LIMIT)
        return CHILD_NO_TIME_LIMIT;
    return left_ms > 0 ? left_ms : 0;
}

bool shipping_finish(struct shipping *shipping, int time_limit_ms)
{
    uint64_t began_ms = clock_ms();
    bool is_complete = true;

    if (!shipping->config)
        return true;
    fd_close(&shipping->run[0]);
    fd_close(&shipping->run[1]);
    for (size_t i = 0; i < shipping->sender_count; i++)
        is_complete &= finish_sender(&shipping->senders[i], time_left_ms(time_limit_ms, began_ms));
    arena_free(&shipping->arena);
    *shipping = (struct shipping){0};
    return is_complete;
}
