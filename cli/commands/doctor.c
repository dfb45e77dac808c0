/* `keyweir doctor`: tests each thing that a sandbox needs from this host. */
#include <stdio.h>
#include <sys/mman.h>

#include "base/file.h"
#include "base/helper.h"
#include "base/options.h"
#include "base/paths.h"
#include "cli/commands/command.h"
#include "netd/kernel/ruleset.h"
#include "policy/compiled.h"
#include "supervisor/kernel/ruleset_compiler.h"
#include "supervisor/supervisor.h"
#include "vm-launcher/store/kernel/kernel.h"

enum {
    SMALL_FILE_MAX = 65536
};

enum distribution {
    DEBIAN,
    UBUNTU,
    FEDORA,
    DISTRIBUTION_COUNT
};

struct needed_program {
    const char *name;
    const char *purpose;
    const char *packages[DISTRIBUTION_COUNT]; /* NULL means the same as Debian's */
};

enum importance {
    OPTIONAL, /* a fault is only a note */
    REQUIRED,
};

struct checkup {
    int distribution; /* -1 if it is unknown */
    bool has_fault;
};

static const char *const distribution_names[DISTRIBUTION_COUNT] = {"Debian", "Ubuntu", "Fedora"};

static int find_distribution(void)
{
    CLEANUP(buffer_free) struct buffer release = {0};
    struct error ignored;

    if (result_failed(file_read("/etc/os-release", SMALL_FILE_MAX, &release, &ignored)))
        return -1;
    /* A derived distribution names its parent in ID_LIKE. */
    for (int distribution = DISTRIBUTION_COUNT; distribution--;)
        for (struct span rest = buffer_span(&release); rest.len;) {
            struct span line = span_split(&rest, '\n');

            if (span_starts_with(line, SPAN("ID")) &&
                strcasestr(strndupa(line.data, line.len), distribution_names[distribution]))
                return distribution;
        }
    return -1;
}

/* Prints the result of one check. `fault` is NULL if the check has passed. */
static void report(struct checkup *checkup, const char *what, const char *fault,
                   enum importance importance)
{
    printf("%-8s%s\n", !fault ? "ok" : importance == REQUIRED ? "MISSING" : "note", what);
    for (struct span rest = span_of(fault); rest.len;) {
        struct span line = span_split(&rest, '\n');

        printf("        %.*s\n", SPAN_FORMAT(line));
    }
    checkup->has_fault |= fault && importance == REQUIRED;
}

static void add_install_command(const struct checkup *checkup,
                                const char *const packages[DISTRIBUTION_COUNT], struct buffer *fix)
{
    for (int distribution = 0; distribution < DISTRIBUTION_COUNT; distribution++)
        if (checkup->distribution == distribution || checkup->distribution < 0)
            buffer_printf(fix, "On %s: sudo %s install %s\n", distribution_names[distribution],
                          distribution == FEDORA ? "dnf" : "apt",
                          packages[distribution] ? packages[distribution] : packages[DEBIAN]);
}

static void check_program(struct checkup *checkup, const struct needed_program *program,
                          enum importance importance)
{
    CLEANUP(buffer_free) struct buffer what = {0};
    CLEANUP(buffer_free) struct buffer fix = {0};
    struct path path;

    buffer_printf(&what, "%s, %s", program->name, program->purpose);
    if (!path_find_program(program->name, &path))
        add_install_command(checkup, program->packages, &fix);
    report(checkup, buffer_text(&what), fix.len ? buffer_text(&fix) : NULL, importance);
}

static void check_own_programs(struct checkup *checkup)
{
    struct error err;
    struct path path = {0};
    bool has_all = true;

    for (enum helper_program helper = 0; helper < HELPER_COUNT; helper++)
        if (result_failed(helper_path(helper, &path, &err)) || access(path.text, X_OK) < 0) {
            error_set(&err, "%s is missing; build or install keyweir again", path.text);
            has_all = false;
            break;
        }
    report(checkup, "keyweir's own helper programs", has_all ? NULL : err.text, REQUIRED);
}

static struct result try_packet_filter(int socket, uint64_t rate, struct error *err)
{
    OWNED(policy_free) struct policy *policy = policy_new();
    struct stand_ins stand_ins = {0};

    prefix_parse(SPAN("198.18.0.0/15"), &stand_ins.ranges[FAMILY_IPV4]);
    prefix_parse(SPAN("fd00::/64"), &stand_ins.ranges[FAMILY_IPV6]);

    struct ruleset_source source = {
        .policy = policy, .stand_in_ranges = stand_ins.ranges, .rate = rate};
    struct ruleset ruleset = {.socket = socket, .compile = ruleset_compile, .context = &source};

    return policy ? ruleset_create(&ruleset, policy, &stand_ins, err) : error_no_memory(err);
}

/* This case looks a name up and fetches a page through a gate, and is then refused an address. The
 * selftest's namespaces inherit the host's settings as a sandbox's do, and have no way out. */
static struct result try_gate(struct error *err)
{
    AUTO_CLOSE int output = memfd_create("selftest", MFD_CLOEXEC);
    CLEANUP(buffer_free) struct buffer text = {0};
    struct child selftest;
    const char *reason;

    if (output < 0)
        return error_errno(err, "cannot make a file in memory");

    const int fds[] = {-1, output, output};
    const struct spawn spawn = {.argv = (char *[]){"--json", "address-of-name", NULL},
                                .env = environ,
                                .fds = fds,
                                .fd_count = COUNT_OF(fds)};

    TRY(helper_spawn(&selftest, HELPER_SELFTEST, &spawn, err));
    if (child_wait(&selftest) == EXIT_SUCCESS)
        return RESULT_OK;
    if (lseek(output, 0, SEEK_SET) < 0)
        return error_errno(err, "cannot read the selftest's report");
    TRY(fd_read_all(output, "the selftest's report", SMALL_FILE_MAX, &text, err));

    json_auto_t *summary = json_loadb(text.data, text.len, 0, NULL);

    if (json_unpack(summary, "{s:[{s:s}]}", "cases", "reason", &reason) < 0)
        reason = buffer_text(&text);
    return error_set(err,
                     "%s\nIf nothing above explains it, please report this with the output of "
                     "'sysctl net.ipv4.conf'.",
                     reason);
}

/* The namespaces are not closed, since they go away when this process exits. */
static void check_network(struct checkup *checkup)
{
    static const char *const modules[DISTRIBUTION_COUNT] = {"linux-image-amd64",
                                                            "linux-modules-extra-$(uname -r)",
                                                            "kernel-modules kernel-modules-extra"};
    CLEANUP(buffer_free) struct buffer fix = {0};
    int fds[NAMESPACE_FD_COUNT];
    struct error err;
    bool has_namespaces = !result_failed(namespace_create(NAMESPACE_WITHOUT_TAP, fds, &err));

    report(checkup, "user and network namespaces", has_namespaces ? NULL : err.text, REQUIRED);
    if (!has_namespaces) {
        report(checkup, "nftables, TAP devices and a real gate",
               "These can be tried once namespaces work.", OPTIONAL);
        return;
    }
    if (result_failed(try_packet_filter(fds[NAMESPACE_NFTABLES], 1 << 20, &err))) {
        buffer_printf(
            &fix,
            "%s\nTry: sudo modprobe -a nf_tables nft_tproxy nft_log nft_limit nft_reject_inet\n",
            err.text);
        add_install_command(checkup, modules, &fix);
    }
    report(checkup, "nftables, with tproxy, log, limit and reject",
           fix.len ? buffer_text(&fix) : NULL, REQUIRED);
    report(checkup, "TAP devices (/dev/net/tun)",
           result_failed(namespace_create(NAMESPACE_WITH_TAP, fds, &err)) ? err.text : NULL,
           REQUIRED);
    report(checkup, "a lookup, a request and a refusal through a real gate, in a sealed network",
           result_failed(try_gate(&err)) ? err.text : NULL, REQUIRED);
}

static void check_engine(struct checkup *checkup)
{
    static const struct needed_program qemu = {
        .name = "qemu-system-x86_64",
        .purpose = "to run a microVM without KVM",
        .packages = {"qemu-system-x86", NULL, "qemu-system-x86-core"}};
    AUTO_CLOSE int kvm = -1;
    const char *obstacle = vm_open_kvm(&kvm);

    report(checkup, "KVM, without which a microVM is emulated and slow", obstacle, OPTIONAL);
    check_program(checkup, &qemu, obstacle ? REQUIRED : OPTIONAL);
}

static void check_kernel(struct checkup *checkup)
{
    static const struct needed_program tools[] = {
        {.name = "make", .purpose = "to build the guest's kernel", .packages = {"make"}},
        {.name = "gcc",
         .purpose = "to build the guest's kernel",
         .packages = {"build-essential libelf-dev", NULL, "gcc elfutils-libelf-devel"}},
        {.name = "flex", .purpose = "to build the guest's kernel", .packages = {"flex"}},
        {.name = "bison", .purpose = "to build the guest's kernel", .packages = {"bison"}},
        {.name = "bc", .purpose = "to build the guest's kernel", .packages = {"bc"}},
        {.name = "xz",
         .purpose = "to build the guest's kernel",
         .packages = {"xz-utils", NULL, "xz"}},
    };
    AUTO_FREE char *source = NULL;
    struct path installed;
    struct error err;

    if (kernel_find_installed(&installed)) {
        report(checkup, "the guest's kernel", NULL, REQUIRED);
        return;
    }
    report(checkup, "the source of the guest's kernel",
           result_failed(kernel_find_source(&source, &err)) ? err.text : NULL, REQUIRED);
    for (size_t i = 0; i < COUNT_OF(tools); i++)
        check_program(checkup, &tools[i], REQUIRED);
}

int command_doctor(int argc, char **argv)
{
    static const struct usage usage = {
        .synopsis = "doctor",
        .about = "Checks what keyweir needs of this host, and prints the fix for each thing that "
                 "is\nmissing. Exits with 1 if anything is.",
        .example = "keyweir doctor",
    };
    static const struct needed_program programs[] = {
        {.name = "skopeo", .purpose = "to pull images", .packages = {"skopeo"}},
        {.name = "mke2fs", .purpose = "to make a guest's disk", .packages = {"e2fsprogs"}},
        {.name = "tar", .purpose = "for images and disks", .packages = {"tar"}},
        {.name = "gzip", .purpose = "for images", .packages = {"gzip"}},
    };
    CLEANUP(arguments_free) struct arguments arguments = {0};
    struct checkup checkup = {.distribution = find_distribution()};
    struct error err;

    if (result_failed(options_parse(&usage, argc, argv, &arguments, &err)))
        return error_report(&err);
    check_own_programs(&checkup);
    check_network(&checkup);
    check_engine(&checkup);
    for (size_t i = 0; i < COUNT_OF(programs); i++)
        check_program(&checkup, &programs[i], REQUIRED);
    check_kernel(&checkup);
    return checkup.has_fault ? EXIT_FAILURE : EXIT_SUCCESS;
}
