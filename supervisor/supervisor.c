/* The parts of a supervisor that modes and the control server may use. */
#include "supervisor/supervisor.h"

const struct spec *supervisor_spec(const struct supervisor *supervisor)
{
    return supervisor->spec;
}

const char *const *supervisor_command(const struct supervisor *supervisor)
{
    return supervisor->command;
}

struct event_base *supervisor_loop(const struct supervisor *supervisor)
{
    return supervisor->loop;
}

struct arena *supervisor_arena(struct supervisor *supervisor)
{
    return &supervisor->arena;
}

void supervisor_notice(const struct supervisor *supervisor, const char *text)
{
    console_notice(supervisor->console, text);
}
