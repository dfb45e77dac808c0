/* The table of Docker's options, and advice on the others. */
#include "cli/common/docker_options.h"

#define NETWORK_ADVICE                                                                            \
    "all traffic goes through the gate; allow a host with --allow, and a port of this host with " \
    "--allow host.internal:PORT"
#define ENV_FILE_ADVICE                                                                        \
    "give each variable with -e, and each key with --secret; a Sandboxfile's secret can have " \
    "'from: \"dotenv:FILE\"'"

static const struct option_advice run_advice[] = {
    {.options = "--env-file", .text = ENV_FILE_ADVICE},
    {.options = "--network --net --add-host --dns --link", .text = NETWORK_ADVICE},
    {.options = "--mount --volumes --volumes-from", .text = "write -v ./folder:/path"},
    {.options = "--tmpfs", .text = "write -v tmpfs:/path"},
    {.options = "-P --port --ports --publish-all --expose", .text = "name each port with -p"},
    {.options = "--privileged --cap-add --security-opt --init",
     .text = "leave it out, since the guest has its own kernel and init, and its root has every "
             "capability"},
    {.options = "--gpus --device",
     .text = "a microVM gets none of the host's devices; 'keyweir wrap' keeps them"},
    {.options = "--restart",
     .text = "a sandbox ends with its command; let a service manager start it again"},
    {.options = "--pull", .text = "'keyweir image pull IMAGE' fetches an image again"},
    {.options = "--platform", .text = "a guest has this host's architecture"},
    {0},
};

static const struct option_advice wrap_advice[] = {
    {.options = "--env-file", .text = ENV_FILE_ADVICE},
    {.options = "--network --net --add-host --dns", .text = NETWORK_ADVICE},
    {.options = "-v --volume -w --workdir -u --user --cpus -m --memory --image -d --detach",
     .text = "a wrapped command runs as you, in the current folder and with this host's files; "
             "'keyweir run' has that option"},
    {0},
};

static const struct option_advice exec_advice[] = {
    {.options = "--env-file", .text = "give each variable with -e, and each key with --secret"},
    {.options = "-d --detach", .text = "write sh -c 'COMMAND &', which goes on in the guest"},
    {.options = "--privileged", .text = "write -u root"},
    {0},
};

size_t docker_options_list(enum docker_options_use use, struct sandbox_overrides *values,
                           struct option_spec options[DOCKER_OPTIONS_MAX])
{
    enum {
        RUN = DOCKER_OPTIONS_RUN,
        WRAP = DOCKER_OPTIONS_WRAP,
        EXEC = DOCKER_OPTIONS_EXEC,
    };
    static bool ignored;
    const struct {
        unsigned uses;
        struct option_spec spec;
    } rows[DOCKER_OPTIONS_MAX] = {
        {.uses = RUN,
         .spec = {.name = "volume",
                  .letter = 'v',
                  .value = "DIR:PATH",
                  .help = "share a folder; add :ro or :private; may be repeated",
                  .list = &values->volumes}},
        {.uses = RUN | WRAP,
         .spec = {.name = "publish",
                  .letter = 'p',
                  .value = "PORT:PORT",
                  .help = "forward a port of 127.0.0.1 inward; may be repeated",
                  .list = &values->ports}},
        {.uses = RUN | WRAP | EXEC,
         .spec = {.name = "env",
                  .letter = 'e',
                  .value = "NAME[=VALUE]",
                  .help = "set a variable, but no key; may be repeated",
                  .list = &values->env}},
        {.uses = RUN | EXEC,
         .spec = {.name = "workdir",
                  .letter = 'w',
                  .value = "PATH",
                  .help = "the command's folder in the guest",
                  .text = &values->workdir}},
        {.uses = RUN | EXEC,
         .spec = {.name = "user",
                  .letter = 'u',
                  .value = "USER[:GROUP]",
                  .help = "the command's user, by name or number",
                  .text = &values->user}},
        {.uses = RUN,
         .spec =
             {.name = "cpus", .value = "COUNT", .help = "the guest's CPUs", .text = &values->cpus}},
        {.uses = RUN,
         .spec = {.name = "memory",
                  .letter = 'm',
                  .value = "SIZE",
                  .help = "the guest's memory, such as 2G",
                  .text = &values->memory}},
        {.uses = RUN,
         .spec = {.name = "entrypoint",
                  .value = "PROGRAM",
                  .help = "in place of the image's or the file's",
                  .text = &values->entrypoint}},
        {.uses = RUN | WRAP | EXEC,
         .spec = {.name = "interactive",
                  .letter = 'i',
                  .help = "not needed: the command always gets your input",
                  .flag = &ignored}},
        {.uses = RUN | WRAP | EXEC,
         .spec = {.name = "tty",
                  .letter = 't',
                  .help = "not needed: it gets a terminal if you have one",
                  .flag = &ignored}},
        {.uses = RUN,
         .spec = {.name = "rm",
                  .help = "not needed: only a kept disk outlasts its run",
                  .flag = &ignored}},
    };
    size_t count = 0;

    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (rows[i].uses & use)
            options[count++] = rows[i].spec;
    return count;
}

const struct option_advice *docker_options_advice(enum docker_options_use use)
{
    return use == DOCKER_OPTIONS_RUN    ? run_advice
           : use == DOCKER_OPTIONS_WRAP ? wrap_advice
                                        : exec_advice;
}

struct result docker_options_finish(struct sandbox_overrides *values, struct arena *arena,
                                    struct error *err)
{
    for (const char **at = values->env; at && *at; at++) {
        char *sign = strchr(*at, '=');

        *at = arena_printf(arena, "%s", *at);
        if (sign)
            memset(sign + 1, '*', strlen(sign + 1));
    }
    return arena->failed ? error_no_memory(err) : RESULT_OK;
}
