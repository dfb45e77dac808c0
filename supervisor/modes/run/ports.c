/* Each forwarded connection is a job, so it reaches a server on the guest's loopback too. */
#include "supervisor/modes/run/guest.h"

struct forwarded {
    struct port_connection connection; /* first, so that cut() finds the rest */
    struct guest_job job;
    struct guest *guest;
};

static void on_ended(struct guest_job *job, int status)
{
    AUTO_FREE struct forwarded *forwarded =
        (struct forwarded *)((char *)job - offsetof(struct forwarded, job));

    (void)status;
    port_connection_ended(&forwarded->connection);
}

static void cut(struct port_connection *connection)
{
    struct forwarded *forwarded = (struct forwarded *)connection;

    job_drop(forwarded->guest, &forwarded->job);
    on_ended(&forwarded->job, JOB_CUT_SHORT);
}

struct port_connection *guest_forward(void *state, int client, uint16_t port)
{
    AUTO_FREE struct forwarded *forwarded = malloc(sizeof *forwarded);
    struct error ignored;

    if (!forwarded)
        return NULL;
    *forwarded = (struct forwarded){.connection.cut = cut, .job.ended = on_ended, .guest = state};
    if (result_failed(job_start(state, &forwarded->job, &(struct job_start){.port = port},
                                &(struct descriptors){.fds = {client, client}, .count = 2},
                                &ignored)))
        return NULL;
    return &MOVE(forwarded)->connection;
}
