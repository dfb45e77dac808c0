/* Boots a microVM. What runs in it is then a matter of the frames of protocol.h. */
#pragma once

#include <sys/types.h>

#include "base/child.h"
#include "base/cover.h"
#include "policy/machine.h"
#include "vm-launcher/account.h"
#include "vm-launcher/protocol.h"
#include "vm-launcher/store/disk/disk.h"

enum vm_engine {
    VM_ENGINE_ANY, /* KVM where it is usable, else QEMU with a notice */
    VM_ENGINE_KVM,
    VM_ENGINE_QEMU,
};

struct vm_boot {
    const struct machine_spec *machine;
    const struct disk *disk;
    int user_namespace;        /* that its processes' own lie below */
    int tap;                   /* opened with IFF_TAP | IFF_NO_PI | IFF_VNET_HDR; borrowed */
    struct prefix address[2];  /* the guest's own, IPv4 and IPv6 */
    struct address gateway[2]; /* IPv4 is also the resolver */
    const char *hostname;
    struct span ca_bundle; /* becomes GUEST_CA_BUNDLE and the image's other system stores */
    struct span java_store;
    struct span chromium_policy;
    struct span anchors;
    struct span authority;
    const char *const *variables;     /* of every command */
    const char *const *carried_names; /* of those that outlast sudo and su; a `*` may end one */
    struct account owner;             /* of the files in volumes */
    struct covered_paths covers;      /* absolute, with no link but at their ends */
};

/* What it takes to boot once more. netd's frames wait in the socket until a guest is up. */
struct vm_second_try {
    bool is_open;
    struct vm_boot boot; /* whose certificates are gone by then, and lie in `initrd` */
    int initrd;
    int frames; /* the machine's ends */
    int log;
};

struct vm {
    struct vmm_settings settings;
    int kvm;
    int kernel;
    /* Once it has started. Neither descriptor blocks. */
    pid_t pid;          /* SIGKILL ends the whole machine */
    struct child share; /* keyweir-share, if there are volumes */
    int frames;
    int log; /* what its kernel and its processes say, which a guest can choose */
    struct vm_second_try second_try;
};

#define VM_UNPREPARED          \
    ((struct vm){.kvm = -1,    \
                 .kernel = -1, \
                 .frames = -1, \
                 .log = -1,    \
                 .second_try = {.initrd = -1, .frames = -1, .log = -1}})

/* Why this host cannot run our own engine, or NULL. */
const char *vm_open_kvm(int *fd);

/* Chooses the engine and gets the kernel ready. The first time, this takes minutes and shows its
 * progress on standard error. */
MUST_USE struct result vm_prepare(struct vm *vm, enum vm_engine engine, struct error *err);
MUST_USE struct result vm_start(struct vm *vm, const struct vm_boot *boot, struct error *err);
/* If our own engine was not asked for by name, and has ended before the guest was up, QEMU can take
 * its place, with the same descriptors. Call one of these two, once it is known which applies. */
MUST_USE struct result vm_fall_back(struct vm *vm, struct error *err);
void vm_drop_second_try(struct vm *vm);
void vm_free(struct vm *vm);

/* volumes.c, for vm-launcher/ alone. `server` is the vhost-user socket. */
MUST_USE struct result volumes_serve(const struct vm_boot *boot, int log, struct child *share,
                                     int *server, struct error *err);
