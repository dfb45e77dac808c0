/* Keeps the queue of programs whose records wait, and limits how many a guest can have recorded. */
#include "netd/guest/programs.h"

#include <sys/queue.h>

#include "base/clock.h"
#include "base/texts.h"

enum {
    WAIT_MS = 2000,
    WAITING_MAX = 128,
    /* Programs beyond these three limits are only counted. */
    RECORDS_BURST = 5000,
    RECORDS_PER_SECOND = 100,
    LOG_BYTES_MAX = 64 << 20,
    RECORD_OVERHEAD_BYTES = 250,
    STATUS_UNKNOWN = -1,
};

struct waiting_program {
    TAILQ_ENTRY(waiting_program) link;
    uint32_t pid;
    uint64_t started_ms;
    struct buffer description;
};

struct guest_programs {
    struct audit_log *audit;
    const struct leases *leases;
    TAILQ_HEAD(, waiting_program) waiting; /* the oldest first */
    size_t waiting_count;
    struct event *timer;
    uint64_t rate_caught_up_ms; /* when RECORDS_PER_SECOND will have covered the records so far */
    uint64_t log_bytes;
    uint64_t unlisted_count;
};

static void forget(struct guest_programs *programs, struct waiting_program *program)
{
    TAILQ_REMOVE(&programs->waiting, program, link);
    programs->waiting_count--;
    buffer_free(&program->description);
    free(program);
}

static void record(struct guest_programs *programs, struct waiting_program *program, int status,
                   struct reason reason)
{
    CLEANUP(arena_free) struct arena arena = {0};
    struct span rest = buffer_span(&program->description);
    struct span folder = span_split(&rest, '\0');
    const char **argv = NULL;

    while (rest.len)
        texts_add(&arena, &argv, arena_string(&arena, span_split(&rest, '\0')));

    const struct event_task task = {.argv = argv,
                                    .cwd = folder.len ? arena_string(&arena, folder) : NULL,
                                    .exit = status,
                                    .is_guests_word = true};

    audit_add(programs->audit,
              &(struct audit_event){.kind = EVENT_EXEC,
                                    .reason = argv ? reason : reason_of(REASON_PROGRAM_GONE),
                                    .ms = clock_ms() - program->started_ms,
                                    .task = &task});
    forget(programs, program);
}

static void record_older_than(struct guest_programs *programs, uint64_t age_ms)
{
    const struct event_task task = {
        .exit = STATUS_UNKNOWN, .is_guests_word = true, .count = programs->unlisted_count};

    for (struct waiting_program *oldest;
         (oldest = TAILQ_FIRST(&programs->waiting)) && clock_ms() - oldest->started_ms >= age_ms;)
        record(programs, oldest, STATUS_UNKNOWN, reason_of(REASON_STILL_RUNNING));
    if (programs->unlisted_count)
        audit_add(programs->audit,
                  &(struct audit_event){.kind = EVENT_EXEC,
                                        .reason = reason_of(REASON_TOO_MANY_PROGRAMS),
                                        .task = &task});
    programs->unlisted_count = 0;
}

static void start_timer(struct guest_programs *programs)
{
    if (!evtimer_pending(programs->timer, NULL))
        evtimer_add(programs->timer, &(struct timeval){.tv_sec = 1});
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    struct guest_programs *programs = context;

    (void)fd, (void)what;
    record_older_than(programs, WAIT_MS);
    if (programs->waiting_count)
        start_timer(programs);
}

struct guest_programs *guest_programs_new(struct event_base *loop, struct audit_log *audit,
                                          const struct leases *leases)
{
    AUTO_FREE struct guest_programs *programs = calloc(1, sizeof *programs);

    if (!programs || !(programs->timer = evtimer_new(loop, on_timer, programs)))
        return NULL;
    programs->audit = audit;
    programs->leases = leases;
    TAILQ_INIT(&programs->waiting);
    return MOVE(programs);
}

/* Counts one more record against the limits, if it fits them. */
static bool admit_record(struct guest_programs *programs, size_t len)
{
    const uint64_t cost_ms = 1000 / RECORDS_PER_SECOND;
    uint64_t now = clock_ms();

    if (programs->rate_caught_up_ms < now)
        programs->rate_caught_up_ms = now;
    if (programs->rate_caught_up_ms - now >= RECORDS_BURST * cost_ms ||
        programs->log_bytes > LOG_BYTES_MAX)
        return false;
    programs->rate_caught_up_ms += cost_ms;
    programs->log_bytes += RECORD_OVERHEAD_BYTES + len;
    return true;
}

static struct waiting_program *find(const struct guest_programs *programs, uint32_t pid)
{
    struct waiting_program *program;

    TAILQ_FOREACH (program, &programs->waiting, link)
        if (program->pid == pid)
            break;
    return program;
}

void guest_programs_started(struct guest_programs *programs, uint32_t pid, struct span description)
{
    struct waiting_program *replaced = find(programs, pid);
    struct waiting_program *program =
        admit_record(programs, description.len) ? malloc(sizeof *program) : NULL;

    if (replaced)
        record(programs, replaced, STATUS_UNKNOWN, reason_of(REASON_PROGRAM_REPLACED));
    else if (program && programs->waiting_count == WAITING_MAX)
        record(programs, TAILQ_FIRST(&programs->waiting), STATUS_UNKNOWN,
               reason_of(REASON_STILL_RUNNING));
    start_timer(programs);
    if (!program) {
        programs->unlisted_count++;
        return;
    }
    *program = (struct waiting_program){.pid = pid, .started_ms = clock_ms()};
    leases_conceal(programs->leases, description, &program->description);
    TAILQ_INSERT_TAIL(&programs->waiting, program, link);
    programs->waiting_count++;
}

void guest_programs_ended(struct guest_programs *programs, uint32_t pid, int status)
{
    struct waiting_program *program = find(programs, pid);

    if (program)
        record(programs, program, status, reason_of(REASON_NONE));
}

void guest_programs_record_all(struct guest_programs *programs)
{
    record_older_than(programs, 0);
}

void guest_programs_free(struct guest_programs *programs)
{
    if (!programs)
        return;
    while (!TAILQ_EMPTY(&programs->waiting))
        forget(programs, TAILQ_FIRST(&programs->waiting));
    event_free(programs->timer);
    free(programs);
}
