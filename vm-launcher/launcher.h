/* Boots a microVM that runs one command. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "vm-launcher/protocol.h"

enum vm_engine {
    VM_ENGINE_ANY, /* KVM where it is usable, else QEMU with a notice */
    VM_ENGINE_KVM,
    VM_ENGINE_QEMU,
};

struct vm_machine {
    const char *image; /* the path of a folder or a tar */
    enum vm_engine engine;
    unsigned cpus;
    unsigned memory_mib;
};

struct vm_boot {
    int tap;                   /* opened with IFF_TAP | IFF_NO_PI | IFF_VNET_HDR; borrowed */
    int stdio[3];              /* borrowed. If stdio[0] is a terminal, the command gets one. */
    struct prefix address[2];  /* the guest's own, IPv4 and IPv6 */
    struct address gateway[2]; /* IPv4 is also the resolver */
    const char *hostname;
    struct span ca_bundle; /* becomes GUEST_CA_BUNDLE and the image's other system stores */
    struct span java_store;
    struct span chromium_policy;
    const char *const *argv;
    const char *const *env; /* on top of the guest's PATH, HOME and TERM */
    const char *workdir;    /* NULL for the root folder */
};

struct vm;

/* Chooses the engine and gets kernel and disk ready. The first time, this takes minutes and shows
 * its progress on standard error. */
MUST_USE struct result vm_prepare(const struct vm_machine *machine, struct vm **vm,
                                  struct error *err);

/* Starts the vmm process, which stands for the command: it passes on the signals that it gets
 * (HUP, INT, QUIT, TERM, USR1, USR2), and exits with the command's status, or with 125 and a
 * message if the VM failed. It leads a new session. SIGKILL ends the whole VM. */
MUST_USE struct result vm_start(struct vm *vm, const struct vm_boot *boot, pid_t *pid,
                                struct error *err);

void vm_free(struct vm *vm);
