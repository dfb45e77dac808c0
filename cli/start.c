/* The commands that start a sandbox, which differ only in their link and its options. */
#include "api/opensandbox/api.h"
#include "base/options.h"
#include "cli/command.h"
#include "supervisor/launch.h"

enum {
    OWN_OPTIONS_MAX = 8
};

/* `own` has the options beside those that all of these commands take. */
static struct result parse(struct usage own, int argc, char **argv, struct launch *launch,
                           struct arguments *arguments, struct error *err)
{
    struct sandbox_request *request = &launch->request;
    const struct option_spec shared[] = {
        {"file", 'f', "FILE", "the Sandboxfile", .text = &request->file},
        {"allow", 0, "RULE", "allow this too; may be repeated", .list = &request->allow},
        {"secret", 0, "NAME[@HOST]", "give this secret too; may be repeated",
         .list = &request->secrets},
        {"id", 0, "ID", "the run's ID, in place of a new one", .text = &launch->id},
        {"label", 0, "KEY=VALUE", "a label for the audit log; may be repeated",
         .list = &launch->labels},
        {"audit", 0, "FILE", "append the audit log here; - is standard output",
         .text = &launch->audit},
        {"tenant", 0, "NAME", "keep to what the host configuration grants this tenant",
         .text = &request->tenant},
    };
    struct option_spec options[COUNT_OF(shared) + OWN_OPTIONS_MAX];
    struct usage usage = {own.synopsis,     own.about,      options,
                          COUNT_OF(shared), .words_max = 1, .takes_command = own.takes_command};

    memcpy(options, shared, sizeof shared);
    for (size_t i = 0; i < own.option_count && i < OWN_OPTIONS_MAX; i++)
        options[usage.option_count++] = own.options[i];
    TRY(options_parse(&usage, argc, argv, arguments, err));
    if (launch->detach && span_is(span_of(launch->audit), "-"))
        return error_usage(err,
                           "a detached sandbox has no standard output; name a file with --audit");
    launch->config = arguments->config;
    launch->command = arguments->command;
    request->name = arguments->words[0];
    request->starts_sandbox = true;
    return RESULT_OK;
}

static struct result choose_engine(const char *name, enum vm_engine *engine, struct error *err)
{
    *engine = !name ? VM_ENGINE_ANY : strcmp(name, "kvm") == 0 ? VM_ENGINE_KVM : VM_ENGINE_QEMU;
    if (*engine == VM_ENGINE_QEMU && strcmp(name, "qemu") != 0)
        return error_usage(err, "unknown engine '%s'; use kvm or qemu", name);
    return RESULT_OK;
}

int command_run(int argc, char **argv)
{
    CLEANUP(arguments_free) struct arguments arguments = {0};
    struct launch launch = {&mode_run};
    const char *engine = NULL;
    const struct option_spec options[] = {
        {"image", 0, "IMAGE", "in place of the file's image", .text = &launch.request.image},
        {"disk", 0, "NAME", "use this kept disk, and make it if it is new",
         .text = &launch.request.disk},
        {"detach", 'd', NULL, "go on in the background, and print the ID", .flag = &launch.detach},
        {"engine", 0, "kvm|qemu", "by default kvm, where the host can run it", .text = &engine},
    };
    const struct usage usage = {
        "run [-f FILE] [NAME] [-- COMMAND...]",
        "Boots a microVM behind the gate, and runs COMMAND in it: by default the file's\n"
        "command, else the image's. Exits with the command's status.",
        options, COUNT_OF(options), .takes_command = true};
    struct error err;

    if (result_failed(parse(usage, argc, argv, &launch, &arguments, &err)) ||
        result_failed(choose_engine(engine, &launch.engine, &err)))
        return error_report(&err);
    launch.request.may_lack_file = launch.request.image || launch.request.disk;
    return launch_sandbox(&launch);
}

int command_wrap(int argc, char **argv)
{
    static const struct usage usage = {
        "wrap [-f FILE] [NAME] -- COMMAND...",
        "Runs a command of this host behind the gate, as you and in the current folder.\n"
        "It hides your usual credentials, unless the Sandboxfile has them under 'expose', but\n"
        "leaves your other files as they are: hostile code belongs in 'keyweir run'.",
        .takes_command = true};
    CLEANUP(arguments_free) struct arguments arguments = {0};
    struct launch launch = {&mode_wrap};
    struct error err;

    if (result_failed(parse(usage, argc, argv, &launch, &arguments, &err)))
        return error_report(&err);
    return launch_sandbox(&launch);
}

static struct result check_attachment(const struct attachment_request *request, struct error *err)
{
    if (!request->netns + !request->pid + !request->tap != 2)
        return error_usage(err,
                           "say what to gate, with one of --netns PATH, --pid PID and --tap NAME");
    if (request->owner && !request->tap)
        return error_usage(err, "--owner is the user who may open the device of --tap; remove it");
    return RESULT_OK;
}

int command_attach(int argc, char **argv)
{
    CLEANUP(arguments_free) struct arguments arguments = {0};
    struct launch launch = {&mode_attach};
    struct attachment_request *wanted = &launch.attachment;
    const struct option_spec options[] = {
        {"netns", 0, "PATH", "a network namespace; made if the path is new",
         .text = &wanted->netns},
        {"pid", 0, "PID", "the network namespace of this process", .text = &wanted->pid},
        {"tap", 0, "NAME", "make this TAP device, for a VMM to open", .text = &wanted->tap},
        {"owner", 0, "UID", "the user who may open it; by default you", .text = &wanted->owner},
        {"address", 0, "CIDR", "the sandbox's address and network", .text = &wanted->address},
        {"identity", 0, "DIR", "keep CA, placeholders and stand-ins here",
         .text = &launch.identity},
        {"export", 0, "DIR", "write ca.pem, env and resolv.conf here", .text = &launch.export},
        {"detach", 'd', NULL, "go on in the background once ready", .flag = &launch.detach},
    };
    const struct usage usage = {
        "attach [-f FILE] [NAME] (--netns PATH | --pid PID | --tap NAME)",
        "Gates another runner's sandbox until that ends, or until SIGTERM. Once it is ready, it\n"
        "prints a line of JSON with the addresses, variables and files that the sandbox needs.",
        options, COUNT_OF(options)};
    struct error err;

    if (result_failed(parse(usage, argc, argv, &launch, &arguments, &err)) ||
        result_failed(check_attachment(wanted, &err)))
        return error_report(&err);
    launch.request.tap = wanted->tap;
    launch.request.netns = wanted->pid
                               ? arena_printf(&arguments.arena, "/proc/%s/ns/net", wanted->pid)
                               : wanted->netns;
    return launch_sandbox(&launch);
}

int command_sidecar(int argc, char **argv)
{
    CLEANUP(arguments_free) struct arguments arguments = {0};
    struct launch launch = {&mode_sidecar};
    const char *listen = NULL;
    const struct option_spec options[] = {
        {"export", 0, "DIR", "write ca.pem, env and start here, for the workload",
         .text = &launch.export},
        {"listen", 0, "ADDR:PORT", "serve OpenSandbox's egress API", .text = &listen},
        {"identity", 0, "DIR", "keep what a restart needs here", .text = &launch.identity},
    };
    const struct usage usage = {
        "sidecar [-f FILE] [NAME] [--export DIR] [--listen ADDR:PORT]",
        "Gates the network namespace that it runs in: a pod's, or a Compose service's. Its rules\n"
        "stay after it ends. Start the workload as 'sh DIR/start COMMAND', which waits for it, "
        "and\n"
        "without NET_ADMIN and NET_RAW.",
        options, COUNT_OF(options)};
    struct error err;

    if (result_failed(parse(usage, argc, argv, &launch, &arguments, &err)) ||
        result_failed(opensandbox_attend(listen, &launch, &err)))
        return error_report(&err);
    return launch_sandbox(&launch);
}
