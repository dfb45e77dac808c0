#include "vm-launcher/launcher.h"

#include <cpuid.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/folders.h"
#include "base/spawn.h"
#include "base/texts.h"
#include "vm-launcher/cache.h"

#define QEMU "qemu-system-x86_64"

enum {
    INIT_SIZE_MAX = 16 << 20
};

struct vm {
    struct vm_machine machine;
    struct path engine;
    int kvm;
    int kernel;
    int disk;
};

/* Some hosts have /dev/kvm and no hardware behind it, which is far slower than QEMU. */
static const char *open_kvm(int *fd)
{
    enum {
        INTEL_VMX = 1 << 5,
        AMD_SVM = 1 << 2
    };
    unsigned unused;
    unsigned basic = 0;
    unsigned extended = 0;

    __get_cpuid(1, &unused, &unused, &basic, &unused);
    __get_cpuid(0x80000001, &unused, &unused, &extended, &unused);
    if (!(basic & INTEL_VMX) && !(extended & AMD_SVM))
        return "this CPU offers no hardware virtualisation";
    *fd = open("/dev/kvm", O_RDWR | O_CLOEXEC);
    if (*fd >= 0)
        return NULL;
    return errno == EACCES ? "you may not use /dev/kvm; join the group 'kvm'"
                           : "there is no /dev/kvm";
}

static struct result find_qemu(struct path *path, struct error *err)
{
    const char *search = getenv("PATH");

    for (struct span rest = span_of(search ? search : "/usr/bin"); rest.len;) {
        struct span folder = span_split(&rest, ':');

        TRY(path_format(path, err, "%.*s/" QEMU, SPAN_FORMAT(folder)));
        if (folder.len && folder.data[0] == '/' && access(path->text, X_OK) == 0)
            return RESULT_OK;
    }
    return error_set(err, "without KVM a microVM needs " QEMU
                          "; on Debian: apt install qemu-system-x86");
}

static struct result choose_engine(struct vm *vm, struct error *err)
{
    if (vm->machine.engine == VM_ENGINE_QEMU)
        return find_qemu(&vm->engine, err);

    const char *obstacle = open_kvm(&vm->kvm);

    if (!obstacle)
        return path_format(&vm->engine, err, "kvm");
    if (vm->machine.engine == VM_ENGINE_KVM)
        return error_set(err, "cannot use KVM: %s. --engine qemu works without it", obstacle);
    notice("using QEMU's emulation, which is slower: %s", obstacle);
    return find_qemu(&vm->engine, err);
}

struct result vm_prepare(const struct vm_machine *machine, struct vm **vm, struct error *err)
{
    *vm = malloc(sizeof **vm);
    if (!*vm)
        return error_no_memory(err);
    **vm = (struct vm){*machine, .kvm = -1, .kernel = -1, .disk = -1};
    TRY(image_open(machine->image, &(*vm)->disk, err));
    TRY(choose_engine(*vm, err));
    return kernel_open(&(*vm)->kernel, err);
}

static void add_list(struct buffer *plan, const char *const *list)
{
    buffer_add_number(plan, texts_count(list), 4);
    TEXTS_FOREACH (text, list)
        buffer_add_string(plan, text);
}

static void make_plan(const struct vm_boot *boot, struct buffer *plan)
{
    struct guest_settings settings = {{boot->address[0], boot->address[1]},
                                      {boot->gateway[0], boot->gateway[1]}};

    for (size_t i = 0; i < COUNT_OF(settings.is_terminal); i++)
        settings.is_terminal[i] = isatty(boot->stdio[0]) && isatty(boot->stdio[i]);
    buffer_add(plan, span_bytes(&settings, sizeof settings));
    buffer_add_string(plan, boot->hostname);
    buffer_add_string(plan, boot->workdir ? boot->workdir : "/");
    add_list(plan, boot->argv);
    add_list(plan, boot->env);
    buffer_add_prefixed(plan, boot->ca_bundle, 4);
    buffer_add_prefixed(plan, boot->java_store, 4);
    buffer_add_prefixed(plan, boot->chromium_policy, 4);
}

/* cpio's "new ASCII" format, the one that the kernel reads. */
static void add_to_archive(struct buffer *archive, const char *name, struct span content)
{
    buffer_printf(archive, "070701%08x%08x%016x%08x%08x%08zx%032x%08zx%08x", 0, S_IFREG | 0755, 0,
                  1, 0, content.len, 0, strlen(name) + 1, 0);
    buffer_add_string(archive, name);
    buffer_add(archive, span_first(SPAN("\0\0\0"), -archive->len % 4));
    buffer_add(archive, content);
    buffer_add(archive, span_first(SPAN("\0\0\0"), -archive->len % 4));
}

static struct result make_initrd(const struct vm_boot *boot, int *fd, struct error *err)
{
    CLEANUP(buffer_free) struct buffer init = {0};
    CLEANUP(buffer_free) struct buffer plan = {0};
    CLEANUP(buffer_free) struct buffer archive = {0};
    struct path path;

    TRY(path_beside_program("keyweir-init", &path, err));
    TRY(file_read(path.text, INIT_SIZE_MAX, &init, err));
    make_plan(boot, &plan);
    add_to_archive(&archive, "init", buffer_span(&init));
    add_to_archive(&archive, GUEST_PLAN, buffer_span(&plan));
    add_to_archive(&archive, "TRAILER!!!", SPAN(""));
    return plan.failed || archive.failed ? error_no_memory(err)
                                         : file_in_memory("initrd", buffer_span(&archive), fd, err);
}

struct result vm_start(struct vm *vm, const struct vm_boot *boot, pid_t *pid, struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    AUTO_CLOSE int initrd = -1;
    struct path program;

    TRY(path_beside_program("keyweir-vmm", &program, err));
    TRY(make_initrd(boot, &initrd, err));

    char *const argv[] = {program.text, vm->engine.text,
                          (char *)arena_printf(&arena, "%u", vm->machine.cpus),
                          (char *)arena_printf(&arena, "%u", vm->machine.memory_mib), NULL};
    const int fds[VMM_FD_COUNT] = {boot->stdio[0], boot->stdio[1], boot->stdio[2], boot->tap,
                                   vm->kernel,     initrd,         vm->disk,       vm->kvm};

    return spawn_start(&(struct spawn){argv, NULL, fds, COUNT_OF(fds), .new_session = true}, pid,
                       err);
}

void vm_free(struct vm *vm)
{
    if (!vm)
        return;
    fd_close(&vm->kvm);
    fd_close(&vm->kernel);
    fd_close(&vm->disk);
    free(vm);
}
