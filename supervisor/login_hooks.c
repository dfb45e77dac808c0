/* Opens the run's logins, and gives them what they need of the supervisor. */
#include "base/text.h"
#include "policy/files/logins.h"
#include "supervisor/ports.h"
#include "supervisor/supervisor_private.h"

static void on_notice(void *supervisor, const char *text)
{
    supervisor_notice(supervisor, text);
}

static void on_must_kill(void *supervisor, const struct error *why)
{
    supervisor_abort(supervisor, why);
}

static const struct policy *policy_in_force(void *supervisor)
{
    return supervisor_spec(supervisor)->policy;
}

static void begin_probe(void *supervisor, uint16_t port)
{
    ports_begin_probe(supervisor, port);
}

static bool end_probe(void *supervisor)
{
    return ports_end_probe(supervisor);
}

static bool open_port(void *supervisor, uint16_t port)
{
    struct error ignored;

    return !result_failed(ports_add(supervisor, number_text(port).text, &ignored));
}

/* It fails only if the user has removed the port already. */
static void close_port(void *supervisor, uint16_t port)
{
    struct error ignored;

    (void)result_failed(
        ports_remove(supervisor, number_text(port).text, CONNECTIONS_KEPT, &ignored));
}

struct result supervisor_open_logins(struct supervisor *supervisor, struct error *err)
{
    static const struct logins_hooks hooks = {.notice = on_notice,
                                              .must_kill = on_must_kill,
                                              .policy = policy_in_force,
                                              .begin_probe = begin_probe,
                                              .end_probe = end_probe,
                                              .open_port = open_port,
                                              .close_port = close_port};
    const struct sandbox *sandbox = supervisor->spec->sandbox;
    const struct logins_setup setup = {.names = sandbox->logins,
                                       .sandbox_id = supervisor->spec->id,
                                       .loop = supervisor->loop,
                                       .arena = &supervisor->arena,
                                       .secrets = supervisor->secrets,
                                       .home_files = &supervisor->home_files.list,
                                       .hooks = &hooks,
                                       .context = supervisor};

    if (!sandbox->logins)
        return RESULT_OK;
    if (supervisor->mode->is_foreign)
        return node_error(login_node(sandbox, sandbox->logins[0]), err,
                          "'logins' works only under 'run' and 'wrap', where keyweir can give the "
                          "agent its file; use a key under 'secrets'");
    return logins_open(&setup, &supervisor->logins, err);
}

struct logins *supervisor_logins(const struct supervisor *supervisor)
{
    return supervisor->logins;
}
