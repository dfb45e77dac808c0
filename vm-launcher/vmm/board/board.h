/* The KVM engine's devices: their addresses, their interrupts and the threads that serve them. */
#pragma once

#include <pthread.h>

#include "base/buffer.h"
#include "base/error.h"
#include "vm-launcher/protocol.h"
#include "vm-launcher/vmm/virtio/table.h"

struct slot {
    pthread_mutex_t lock;
    struct board *board;
    struct virtio_device device;
    int doorbell; /* an eventfd that KVM signals without stopping the CPU */
};

struct board {
    const struct vmm_settings *settings;
    int channel;
    struct guest_memory memory;
    struct slot slots[DEVICES_MAX];
    unsigned slot_count;
    _Atomic uint8_t serial_registers[8];
    _Atomic bool is_stopped;
};

/* Set `settings`, `channel` and `memory` first. Adds the options that announce the devices to the
 * kernel's command line. */
MUST_USE struct result board_open(struct board *board, int vm, struct buffer *command_line,
                                  struct error *err);

/* Returns once the machine is stopped. */
void slot_serve(struct slot *slot);

/* A CPU's thread calls these when the guest accesses a device. */
void board_access_memory(struct board *board, uint64_t address, void *data, size_t len,
                         bool is_write);
void board_access_port(struct board *board, uint16_t port, uint8_t *data, size_t len,
                       bool is_write);

/* Shuts the channel down, which makes the process exit. Only the first reason is logged. */
void board_stop(struct board *board, const char *why);
