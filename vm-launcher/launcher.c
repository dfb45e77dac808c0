#include "vm-launcher/launcher.h"

#include <cpuid.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/helper.h"
#include "base/paths.h"
#include "base/texts.h"
#include "vm-launcher/store/kernel/kernel.h"

#define QEMU "qemu-system-x86_64"

enum {
    SHARE_END_MAX_MS = 30 * 1000
};

/* The CPU is checked first. Some hosts have /dev/kvm without hardware support, and there KVM is far
 * slower than QEMU. */
const char *vm_open_kvm(int *fd)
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
    return errno == EACCES
               ? "you may not use /dev/kvm; run 'sudo usermod -aG kvm $USER', and log in again"
               : "there is no /dev/kvm; run 'sudo modprobe kvm_intel', or kvm_amd";
}

static bool find_qemu(struct vm *vm)
{
    struct path qemu;

    return path_find_program(QEMU, &qemu) && realpath(qemu.text, vm->settings.qemu);
}

static struct result choose_engine(struct vm *vm, enum vm_engine engine, struct error *err)
{
    const char *obstacle = vm_open_kvm(&vm->kvm);

    vm->settings.has_kvm = !obstacle;
    vm->fallback.is_possible = !obstacle && engine == VM_ENGINE_ANY;
    if (!obstacle && engine != VM_ENGINE_QEMU)
        return RESULT_OK;
    if (engine == VM_ENGINE_KVM)
        return error_set(err, "cannot use KVM: %s. --engine qemu works without it", obstacle);
    if (engine == VM_ENGINE_ANY)
        notice("using QEMU's emulation, which is slower: %s", obstacle);
    if (!find_qemu(vm))
        return error_set(err, "without KVM a microVM needs " QEMU
                              "; 'keyweir doctor' says how to get it");
    return RESULT_OK;
}

struct result vm_prepare(struct vm *vm, enum vm_engine engine, struct error *err)
{
    TRY(choose_engine(vm, engine, err));
    return kernel_open(&vm->kernel, err);
}

static void make_plan(const struct vm_boot *boot, struct buffer *out)
{
    const struct machine_spec *machine = boot->machine;
    const char *targets[VOLUMES_MAX + 1] = {0};
    struct guest_plan plan = {.settings = {.is_disk_kept = boot->disk->name,
                                           .lists_changes = boot->lists_changes,
                                           .memory_mib = machine->memory_mib,
                                           .owner_uid = boot->owner.user,
                                           .owner_gid = boot->owner.group},
                              .hostname = boot->hostname,
                              .volumes = targets,
                              .tmpfs_targets = machine->tmpfs_targets,
                              .ca_bundle = boot->ca_bundle,
                              .java_store = boot->java_store,
                              .chromium_policy = boot->chromium_policy,
                              .anchors = boot->anchors,
                              .authority = boot->authority,
                              .git_settings = boot->git_settings,
                              .worktree_paths = boot->worktree_paths,
                              .user = boot->user,
                              .home_files = boot->home_files,
                              .variables = boot->variables,
                              .carried_names = boot->carried_names};

    memcpy(plan.settings.address, boot->address, sizeof plan.settings.address);
    memcpy(plan.settings.gateway, boot->gateway, sizeof plan.settings.gateway);
    for (size_t i = 0; i < machine->volume_count; i++) {
        targets[i] = machine->volumes[i].target;
        plan.settings.read_only_volumes |= (uint32_t)machine->volumes[i].is_read_only << i;
    }
    guest_plan_encode(out, &plan);
}

/* Adds a file in cpio's "new ASCII" format, which is the one that the kernel reads. */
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
    AUTO_CLOSE int program = -1;

    TRY(helper_open(HELPER_INIT, &program, err));
    fd_add_content(program, &init);
    make_plan(boot, &plan);
    add_to_archive(&archive, "init", buffer_span(&init));
    add_to_archive(&archive, GUEST_PLAN, buffer_span(&plan));
    add_to_archive(&archive, "TRAILER!!!", SPAN(""));
    return init.failed || plan.failed || archive.failed
               ? error_no_memory(err)
               : file_in_memory("initrd", buffer_span(&archive), fd, err);
}

static struct result open_frames_and_log(struct vm *vm, int *frames, int *log, struct error *err)
{
    int ends[2];

    if (pipe2(ends, O_NONBLOCK | O_CLOEXEC) < 0)
        return error_errno(err, "cannot make a pipe");
    vm->log = ends[0];
    *log = ends[1];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot make a socket pair");
    vm->frames = ends[0];
    *frames = ends[1];
    if (fcntl(vm->frames, F_SETFL, O_NONBLOCK) < 0)
        return error_errno(err, "cannot start the vmm");
    return RESULT_OK;
}

static struct result start_machine(struct vm *vm, struct error *err)
{
    const struct vm_fallback *fallback = &vm->fallback;
    const struct vm_boot *boot = &fallback->boot;
    CLEANUP(buffer_free) struct buffer encoded = {0};
    AUTO_CLOSE int settings = -1;
    AUTO_CLOSE int volumes = -1;

    vmm_settings_encode(&encoded, &vm->settings);
    if (encoded.failed)
        return error_no_memory(err);
    TRY(file_in_memory("settings", buffer_span(&encoded), &settings, err));
    if (vm->settings.has_volumes)
        TRY(volumes_serve(boot, fallback->log, &vm->share, &volumes, err));

    const int fds[VMM_FD_COUNT] = {[STDIN_FILENO] = -1,
                                   [STDOUT_FILENO] = fallback->log,
                                   [STDERR_FILENO] = fallback->log,
                                   [VMM_FD_TAP] = boot->tap,
                                   [VMM_FD_IMAGE] = boot->disk->image,
                                   [VMM_FD_DISK] = boot->disk->fd,
                                   [VMM_FD_VOLUMES] = volumes,
                                   [VMM_FD_KERNEL] = vm->kernel,
                                   [VMM_FD_INITRD] = fallback->initrd,
                                   [VMM_FD_SETTINGS] = settings,
                                   [VMM_FD_KVM] = vm->kvm,
                                   [VMM_FD_FRAMES] = fallback->frames};
    const struct spawn spawn = {.fds = fds,
                                .fd_count = COUNT_OF(fds),
                                .new_session = true,
                                .namespaces = CLONE_NEWPID,
                                .user_namespace = boot->user_namespace};

    return helper_spawn(&vm->process, HELPER_VMM, &spawn, err);
}

struct result vm_start(struct vm *vm, const struct vm_boot *boot, struct error *err)
{
    const struct machine_spec *machine = boot->machine;
    struct vm_fallback *fallback = &vm->fallback;

    vm->settings.has_volumes = machine->volume_count;
    vm->settings.is_disk_kept = boot->disk->name;
    vm->settings.cpus = machine->cpus;
    vm->settings.memory_mib = machine->memory_mib;
    vm->settings.disk_rate = machine->disk_rate;
    fallback->boot = *boot;
    TRY(open_frames_and_log(vm, &fallback->frames, &fallback->log, err));
    TRY(make_initrd(boot, &fallback->initrd, err));
    TRY(start_machine(vm, err));
    if (!fallback->is_possible)
        vm_drop_fallback(vm);
    return RESULT_OK;
}

struct result vm_fall_back(struct vm *vm, struct error *err)
{
    /* A file server serves only one machine, and ends with it. */
    child_wait_at_most(&vm->share, SHARE_END_MAX_MS);

    struct result result =
        find_qemu(vm) ? start_machine(vm, err)
                      : error_set(err, "there is no " QEMU
                                       " to take its place; 'keyweir doctor' says how to get it");

    vm_drop_fallback(vm);
    return result;
}

void vm_drop_fallback(struct vm *vm)
{
    vm->fallback.is_possible = false;
    fd_close(&vm->fallback.initrd);
    fd_close(&vm->fallback.frames);
    fd_close(&vm->fallback.log);
}

void vm_free(struct vm *vm)
{
    child_kill(&vm->share);
    vm_drop_fallback(vm);
    fd_close(&vm->kvm);
    fd_close(&vm->kernel);
    fd_close(&vm->frames);
    fd_close(&vm->log);
}
