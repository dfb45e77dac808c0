/* What the launcher, the vmm process and the guest's init expect of one another. */
#pragma once

#include "base/address.h"
#include "base/result.h"

#define GUEST_CA_BUNDLE "/etc/ssl/certs/ca-certificates.crt"

/* keyweir-vmm ENGINE CPUS MIB starts with these. ENGINE is "kvm", or QEMU's path. */
enum vmm_fd {
    VMM_FD_TAP = 3,
    VMM_FD_KERNEL,
    VMM_FD_INITRD,
    VMM_FD_DISK,
    VMM_FD_KVM,
    VMM_FD_COUNT,
};

/* The initial RAM disk has the init and this file. In it: struct guest_settings; the host name and
 * working folder; the arguments and the variables, each list after its count in 4 bytes; then the
 * CA bundle, Java store and Chromium policy, each after its length in 4 bytes. */
#define GUEST_PLAN "plan"

struct guest_settings {
    struct prefix address[2];
    struct address gateway[2];
    bool is_terminal[3];
};

/* On the virtio console's port 1: a type, a length in 2 bytes, and that many bytes. */
enum frame_type {
    /* From the guest, which is hostile. */
    FRAME_STDOUT = 1,
    FRAME_STDERR,
    FRAME_WANT_INPUT, /* the first says that the guest is up. Each is answered by one FRAME_INPUT.
                       */
    FRAME_EXIT,       /* one byte */
    /* To the guest. */
    FRAME_INPUT,  /* empty at the end */
    FRAME_SIGNAL, /* one byte */
    FRAME_RESIZE, /* struct winsize */
};

enum {
    FRAME_HEADER_SIZE = 3,
    FRAME_DATA_MAX = 32000
};

struct frame {
    enum frame_type type;
    struct span data;
};

/* Starts as zeros. */
struct frame_reader {
    char bytes[2 * (FRAME_HEADER_SIZE + FRAME_DATA_MAX)];
    size_t start;
    size_t end;
};

/* Blocks until it is written. */
MUST_USE struct result frame_send(int fd, enum frame_type type, struct span data);

/* Reads once. Fails at the end of the stream, and on a frame that is too long. */
MUST_USE struct result frames_read(struct frame_reader *reader, int fd);
/* The frame's data holds until the next read. */
bool frames_next(struct frame_reader *reader, struct frame *frame);
