/* Boots a microVM. After the boot, the supervisor steers it with the frames of protocol.h. */
#pragma once

#include <sys/types.h>

#include "base/child.h"
#include "policy/machine.h"
#include "vm-launcher/account.h"
#include "vm-launcher/protocol.h"
#include "vm-launcher/shadows/plan.h"
#include "vm-launcher/store/disk/disk.h"

enum vm_engine {
    VM_ENGINE_ANY, /* KVM where it is usable, else QEMU with a notice */
    VM_ENGINE_KVM,
    VM_ENGINE_QEMU,
};

/* What the file server gets. All is borrowed. */
struct vm_volumes {
    const struct share_plan *plan;
    int inspector;
    int reports;
};

struct vm_boot {
    const struct machine_spec *machine;
    const struct disk *disk;
    int user_namespace;        /* the parent of its processes' user namespaces */
    int tap;                   /* opened with IFF_TAP | IFF_NO_PI | IFF_VNET_HDR; borrowed */
    struct prefix address[2];  /* the guest's own, IPv4 and IPv6 */
    struct address gateway[2]; /* the IPv4 gateway is also the resolver */
    const char *hostname;
    bool lists_changes;    /* TASK_AWAIT_STEPS ends with the list of change_list.h */
    struct span ca_bundle; /* becomes GUEST_CA_BUNDLE and the image's other system stores */
    struct span java_store;
    struct span chromium_policy;
    struct span anchors;
    struct span authority;
    const char *const *variables; /* NAME=VALUE, for every command */
    /* The variables that survive sudo and su. A name may end in `*`. */
    const char *const *carried_names;
    /* The text of GUEST_GIT_SETTINGS, and then of the files that it includes: that name with .1, .2
     * and so on. */
    const char *const *git_settings;
    const char *const *worktree_paths; /* see machine_worktree_paths() */
    const char *user;
    struct span home_files; /* for that user; see base/home_file.h */
    struct account owner;   /* owns the volumes' files in the guest */
    struct vm_volumes volumes;
};

/* What is kept to boot again under QEMU, in case KVM fails. The supervisor's frames wait in the
 * socket until a guest is up. */
struct vm_fallback {
    bool is_possible;
    struct vm_boot boot; /* Its certificates have been freed by then, but `initrd` has a copy. */
    int initrd;
    int frames; /* the machine's ends of the socket and the pipe */
    int log;
};

struct vm {
    struct vmm_settings settings;
    int kvm;
    int kernel;
    /* Set by vm_start(). Both descriptors are non-blocking. */
    struct child process; /* for the caller to take over; SIGKILL ends the whole machine */
    struct child share;   /* keyweir-share, if there are volumes */
    int frames;
    int log; /* the output of its kernel and programs, which is untrusted */
    struct vm_fallback fallback;
};

#define VM_UNPREPARED          \
    ((struct vm){.kvm = -1,    \
                 .kernel = -1, \
                 .frames = -1, \
                 .log = -1,    \
                 .fallback = {.initrd = -1, .frames = -1, .log = -1}})

/* Opens /dev/kvm. Returns NULL, or the reason why this host cannot use KVM. */
const char *vm_open_kvm(int *fd);

/* Chooses the engine and gets the kernel ready. The first time, this takes minutes and shows its
 * progress on standard error. */
MUST_USE struct result vm_prepare(struct vm *vm, enum vm_engine engine, struct error *err);
MUST_USE struct result vm_start(struct vm *vm, const struct vm_boot *boot, struct error *err);
/* If KVM was chosen automatically and ends before the guest is up, QEMU can take its place with the
 * same descriptors. Call vm_fall_back() for that, or vm_drop_fallback() once the guest is up. */
MUST_USE struct result vm_fall_back(struct vm *vm, struct error *err);
void vm_drop_fallback(struct vm *vm);
void vm_free(struct vm *vm);

/* volumes.c, for vm-launcher/ alone. `server` is the vhost-user socket. */
MUST_USE struct result volumes_serve(const struct vm_boot *boot, int log, struct child *share,
                                     int *server, struct error *err);
