/* `run` and `wrap`, which differ only in their link and its options. */
#include "cli/command.h"
#include "cli/options.h"
#include "netd/launch.h"

enum {
    VM_OPTION_COUNT = 4
};

static struct result choose_engine(const char *name, enum vm_engine *engine, struct error *err)
{
    *engine = !name ? VM_ENGINE_ANY : strcmp(name, "kvm") == 0 ? VM_ENGINE_KVM : VM_ENGINE_QEMU;
    if (*engine == VM_ENGINE_QEMU && strcmp(name, "qemu") != 0)
        return error_usage(err, "unknown engine '%s'; use kvm or qemu", name);
    return RESULT_OK;
}

static int start(const struct link *link, const char *synopsis, const char *about, int argc,
                 char **argv)
{
    struct launch launch = {link, .request.starts_sandbox = true};
    const char *engine = NULL;
    const struct option_spec options[] = {
        {"file", 'f', "FILE", "the Sandboxfile", .text = &launch.request.file},
        {"allow", 0, "RULE", "allow this too; may be repeated", .list = &launch.request.allow},
        {"secret", 0, "NAME[@HOST]", "give this secret too; may be repeated",
         .list = &launch.request.secrets},
        {"id", 0, "ID", "the run's ID, in place of a new one", .text = &launch.id},
        {"label", 0, "KEY=VALUE", "a label for the audit log; may be repeated",
         .list = &launch.labels},
        {"audit", 0, "FILE", "append the audit log here; - is standard output",
         .text = &launch.audit},
        {"image", 0, "IMAGE", "in place of the file's image", .text = &launch.image},
        {"disk", 0, "NAME", "use this kept disk, and make it if it is new", .text = &launch.disk},
        {"detach", 'd', NULL, "go on in the background, and print the ID", .flag = &launch.detach},
        {"engine", 0, "kvm|qemu", "by default kvm, where the host can run it", .text = &engine},
    };
    size_t option_count = COUNT_OF(options) - (link == &link_vm ? 0 : VM_OPTION_COUNT);
    const struct usage usage = {synopsis,     about,          options,
                                option_count, .words_max = 1, .takes_command = true};
    CLEANUP(arguments_free) struct arguments arguments = {0};
    struct error err;

    if (result_failed(options_parse(&usage, argc, argv, &arguments, &err)) ||
        result_failed(choose_engine(engine, &launch.engine, &err)))
        return error_report(&err);
    if (launch.detach && span_is(span_of(launch.audit), "-")) {
        notice("a detached sandbox has no standard output; name a file with --audit");
        return EXIT_USAGE;
    }
    launch.config = arguments.config;
    launch.request.may_lack_file = launch.image || launch.disk;
    launch.request.name = arguments.words[0];
    launch.command = arguments.command;
    return launch_sandbox(&launch);
}

int command_run(int argc, char **argv)
{
    return start(&link_vm, "run [-f FILE] [NAME] [-- COMMAND...]",
                 "Boots a microVM behind the gate, and runs COMMAND in it: by default the file's\n"
                 "command, else the image's. Exits with the command's status.",
                 argc, argv);
}

int command_wrap(int argc, char **argv)
{
    return start(&link_wrap, "wrap [-f FILE] [NAME] -- COMMAND...",
                 "Runs a command of this host behind the gate, as you and in the current folder.\n"
                 "It confines the network, not your files: hostile code belongs in 'keyweir run'.",
                 argc, argv);
}
