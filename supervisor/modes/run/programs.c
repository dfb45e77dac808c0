/* Records the programs that the guest says it has started. A record waits a moment for its program
 * to end, so that it can have the status. */
#include "base/clock.h"
#include "supervisor/modes/run/guest.h"

enum {
    WAIT_MS = 2000,
    WAITING_MAX = 128,
    /* What is past these is only counted. */
    RECORDS_BURST = 5000,
    RECORDS_PER_SECOND = 100,
    TEXT_BYTES_MAX = 64 << 20,
    RECORD_BYTES = 250,
};

struct program {
    TAILQ_ENTRY(program) link;
    uint32_t pid;
    uint64_t started_ms;
    struct buffer description;
};

struct programs {
    struct supervisor *supervisor;
    TAILQ_HEAD(, program) waiting; /* the oldest first */
    size_t waiting_count;
    struct event *timer;
    uint64_t paid_until_ms; /* when the rate will have allowed for the records so far */
    uint64_t bytes;
    uint64_t unlisted;
};

static void record(struct programs *programs, struct program *program, int status,
                   const char *reason)
{
    CLEANUP(arena_free) struct arena arena = {0};
    struct span rest = buffer_span(&program->description);
    struct span folder = span_split(&rest, '\0');
    const char **argv = NULL;

    while (rest.len)
        texts_add(&arena, &argv, arena_string(&arena, span_split(&rest, '\0')));

    const struct event_task task = {argv, folder.len ? arena_string(&arena, folder) : NULL, status,
                                    true};

    audit_add(programs->supervisor->log,
              &(struct audit_event){
                  EVENT_EXEC,
                  .reason = argv ? reason : "it was gone before its arguments could be read",
                  .ms = clock_ms() - program->started_ms, .task = &task});
    TAILQ_REMOVE(&programs->waiting, program, link);
    programs->waiting_count--;
    buffer_free(&program->description);
    free(program);
}

static void record_older_than(struct programs *programs, uint64_t age_ms)
{
    const struct event_task task = {
        .exit = -1, .is_guests_word = true, .count = programs->unlisted};

    for (struct program *oldest;
         (oldest = TAILQ_FIRST(&programs->waiting)) && clock_ms() - oldest->started_ms >= age_ms;)
        record(programs, oldest, -1, "still running");
    if (programs->unlisted)
        audit_add(programs->supervisor->log,
                  &(struct audit_event){EVENT_EXEC, .reason = "more programs than can be listed",
                                        .task = &task});
    programs->unlisted = 0;
}

static void wake_later(struct programs *programs)
{
    if (!evtimer_pending(programs->timer, NULL))
        evtimer_add(programs->timer, (&(struct timeval){1, 0}));
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    struct programs *programs = context;

    (void)fd, (void)what;
    record_older_than(programs, WAIT_MS);
    if (programs->waiting_count)
        wake_later(programs);
}

static struct programs *programs_of(struct guest *guest)
{
    if (guest->programs)
        return guest->programs;

    AUTO_FREE struct programs *programs = calloc(1, sizeof *programs);

    if (!programs || !(programs->timer = evtimer_new(guest->supervisor->loop, on_timer, programs)))
        return NULL;
    programs->supervisor = guest->supervisor;
    TAILQ_INIT(&programs->waiting);
    return guest->programs = MOVE(programs);
}

static bool may_list(struct programs *programs, size_t len)
{
    const uint64_t cost_ms = 1000 / RECORDS_PER_SECOND;
    uint64_t now = clock_ms();

    if (programs->paid_until_ms < now)
        programs->paid_until_ms = now;
    if (programs->paid_until_ms - now >= RECORDS_BURST * cost_ms ||
        programs->bytes > TEXT_BYTES_MAX)
        return false;
    programs->paid_until_ms += cost_ms;
    programs->bytes += RECORD_BYTES + len;
    return true;
}

static struct program *find(const struct programs *programs, uint32_t pid)
{
    struct program *program;

    TAILQ_FOREACH (program, &programs->waiting, link)
        if (program->pid == pid)
            break;
    return program;
}

void programs_started(struct guest *guest, uint32_t pid, struct span description)
{
    struct programs *programs = programs_of(guest);

    if (!programs)
        return;

    struct program *former = find(programs, pid);
    struct program *program = may_list(programs, description.len) ? malloc(sizeof *program) : NULL;

    if (former)
        record(programs, former, -1, "replaced by the next");
    else if (program && programs->waiting_count == WAITING_MAX)
        record(programs, TAILQ_FIRST(&programs->waiting), -1, "still running");
    wake_later(programs);
    programs->unlisted += !program;
    if (!program)
        return;
    *program = (struct program){.pid = pid, .started_ms = clock_ms()};
    leases_conceal(supervisor_leases(guest->supervisor), description, &program->description);
    TAILQ_INSERT_TAIL(&programs->waiting, program, link);
    programs->waiting_count++;
}

void programs_ended(struct guest *guest, uint32_t pid, int status)
{
    struct program *program = guest->programs ? find(guest->programs, pid) : NULL;

    if (program)
        record(guest->programs, program, status, NULL);
}

void programs_close(struct guest *guest)
{
    if (!guest->programs)
        return;
    record_older_than(guest->programs, 0);
    event_free(guest->programs->timer);
    free(MOVE(guest->programs));
}
