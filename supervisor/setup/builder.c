#include "supervisor/setup/builder.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>

#include "base/file.h"
#include "control/directory.h"
#include "policy/files/values.h"
#include "supervisor/setup/order.h"

enum {
    ANSWER_SIZE_MAX = 64 << 10,
    ID_NAME_MAX = 40,
};

/* A small `disk` bounds what the sandbox writes, and says nothing of what its image needs. */
static uint64_t disk_size_for(const struct build *build)
{
    uint64_t size = build->spec->sandbox->machine.disk_size;

    return size > DISK_SIZE_DEFAULT || (size && build->spec->launch->request.tenant)
               ? size
               : DISK_SIZE_DEFAULT;
}

/* A stage of keyweir's own brings its rules. But a kept disk has the project's data, and whatever
 * programs an earlier guest left, so there the file's restrictions hold too. */
static void write_restrictions(struct buffer *out, const struct node *network)
{
    static const char *const keys[] = {"block", "limits", NULL};

    buffer_printf(out, "    network:\n");
    TEXTS_FOREACH (key, keys) {
        if (!node_is_set(node_get(network, key)))
            continue;
        buffer_printf(out, "      %s: ", key);
        node_print_json(out, node_get(network, key));
        buffer_printf(out, "\n");
    }
}

static const char *write_sandboxfile(const struct build *build, struct arena *arena)
{
    CLEANUP(buffer_free) struct buffer out = {0};
    const struct sandbox *sandbox = build->spec->sandbox;
    const struct machine_spec *machine = &sandbox->machine;

    buffer_printf(&out, "sandboxes:\n  \"%s\":\n", sandbox->name);
    buffer_printf(&out, "    cpus: %u\n    memory: %uM\n", machine->cpus, machine->memory_mib);
    buffer_printf(&out, "    disk: %lluM\n", (unsigned long long)disk_size_for(build) >> 20);
    if (machine->disk_rate)
        buffer_printf(&out, "    disk_rate: %llu/s\n", (unsigned long long)machine->disk_rate);
    if (machine->network_rate)
        buffer_printf(&out, "    network_rate: %llu/s\n",
                      (unsigned long long)machine->network_rate);
    if (build->stage->network)
        buffer_printf(&out, "    network: %s\n", build->stage->network);
    else if (build->disk)
        write_restrictions(&out, node_get(sandbox->node, "network"));
    arena->failed |= out.failed;
    return arena_printf(arena, "%s", buffer_text(&out));
}

/* The sandbox's own start tells the user that there is no KVM. */
static enum vm_engine engine_for(const struct launch *launch)
{
    AUTO_CLOSE int kvm = -1;

    return launch->engine == VM_ENGINE_ANY && vm_open_kvm(&kvm) ? VM_ENGINE_QEMU : launch->engine;
}

static struct result write_order(const struct build *build, struct arena *arena, int *fd,
                                 struct error *err)
{
    CLEANUP(buffer_free) struct buffer bytes = {0};
    const struct setup_stage *stage = build->stage;
    const struct spec *spec = build->spec;
    struct setup_order order = {
        .title = stage->title,
        .steps = stage->steps,
        .first_step = build->steps_done,
        .user = stage->user,
        .env = stage->env,
        .disk = build->disk ? build->disk->name : NULL,
        .caller_sees_output = !spec->launch->start_hooks,
        .may_expect_volumes = !stage->own_rules && spec->sandbox->machine.volume_count,
        .sandboxfile = write_sandboxfile(build, arena),
        .allow = stage->own_rules ? stage->own_rules : stage->allow,
        .tenant = spec->launch->request.tenant,
        .config = spec->launch->config,
        .id = sandbox_id_make(arena,
                              arena_printf(arena, "%.*s-setup", ID_NAME_MAX, spec->sandbox->name)),
        .engine = engine_for(spec->launch),
    };

    TEXTS_FOREACH (label, spec->labels)
        texts_add(arena, &order.labels, label);
    texts_add(arena, &order.labels, arena_printf(arena, "setup_for=%s", spec->id));
    setup_order_encode(&bytes, &order);
    return bytes.failed || arena->failed ? error_no_memory(err)
                                         : file_in_memory("order", buffer_span(&bytes), fd, err);
}

/* The host configuration may take a proxy's password or a sink's token from a variable. */
static char **builder_environment(struct arena *arena)
{
    const char **env = NULL;

    TEXTS_FOREACH (variable, environ)
        if (!span_starts_with(span_of(variable), SPAN(GIVEN_PREFIX)))
            texts_add(arena, &env, variable);
    return (char **)env;
}

static struct result start(const struct build *build, struct child *builder, int *answers,
                           struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    char **env = builder_environment(&arena);
    AUTO_CLOSE int order = -1;
    int ends[2];

    TRY(write_order(build, &arena, &order, err));
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "cannot make a pipe");
    *answers = ends[0];

    AUTO_CLOSE int builders_end = ends[1];
    const int fds[BUILDER_FD_COUNT] = {
        [STDIN_FILENO] = -1,
        [STDOUT_FILENO] = -1,
        [STDERR_FILENO] = STDERR_FILENO,
        [BUILDER_FD_ORDER] = order,
        [BUILDER_FD_ANSWER] = builders_end,
        [BUILDER_FD_IMAGE] = build->image,
        [BUILDER_FD_TARGET] = build->disk ? build->disk->fd : build->output,
    };

    return helper_spawn(builder, HELPER_KEYWEIR,
                        &(struct spawn){.argv = (char *[]){"setup", NULL},
                                        .env = env,
                                        .fds = fds,
                                        .fd_count = COUNT_OF(fds),
                                        .new_session = true},
                        err);
}

/* The builder is stopped before this process dies, so that its log and a kept disk get an orderly
 * end. A second signal does not wait for that. */
static void await_answer(struct build *build, const struct child *builder, int answers)
{
    static const int fatal[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};
    struct signalfd_siginfo caught;
    sigset_t watched;
    sigset_t before;

    sigemptyset(&watched);
    for (size_t i = 0; i < COUNT_OF(fatal); i++) {
        struct sigaction action;

        if (sigaction(fatal[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&watched, fatal[i]);
    }

    AUTO_CLOSE int signals = signalfd(-1, &watched, SFD_NONBLOCK | SFD_CLOEXEC);
    struct pollfd events[] = {{.fd = answers, .events = POLLIN}, {.fd = signals, .events = POLLIN}};

    if (signals < 0)
        return;
    sigprocmask(SIG_BLOCK, &watched, &before);
    if (TEMP_FAILURE_RETRY(poll(events, COUNT_OF(events), -1)) > 0 &&
        read(signals, &caught, sizeof caught) == sizeof caught) {
        build->signal = (int)caught.ssi_signo;
        child_signal(builder, SIGTERM);
    }
    sigprocmask(SIG_SETMASK, &before, NULL);
}

struct result build_run(struct build *build, struct error *err)
{
    CLEANUP(buffer_free) struct buffer bytes = {0};
    const char *title = build->stage->title;
    AUTO_CLOSE int answers = -1;
    struct setup_answer answer;
    struct child builder;

    TRY(start(build, &builder, &answers, err));
    await_answer(build, &builder, answers);

    struct result received = fd_read_all(answers, "the answer", ANSWER_SIZE_MAX, &bytes, err);
    int status = result_failed(received) ? child_kill(&builder) : child_wait(&builder);

    if (result_failed(received) || result_failed(setup_answer_decode(buffer_span(&bytes), &answer)))
        return error_set(err, "%s: its supervisor ended with the status %d", title, status);
    build->steps_done = answer.steps_done;
    if (answer.has_failed)
        return error_with_code(err, answer.failure.code, "%s: %s", title, answer.failure.text);
    return status == EXIT_SUCCESS
               ? RESULT_OK
               : error_set(err, "%s: its microVM ended with the status %d", title, status);
}

void build_end(struct build *build)
{
    if (build->signal)
        raise(build->signal);
}
