/* The machine's devices: where they sit, and the threads that serve them. */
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
    int doorbell; /* the kernel rings it, without stopping the CPU */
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

/* The first three fields must be set. Adds the options that tell the kernel of the devices. */
MUST_USE struct result board_open(struct board *board, int vm, struct buffer *command_line,
                                  struct error *err);

/* Returns once the machine is stopped. */
void slot_serve(struct slot *slot);

/* From a CPU's thread. */
void board_access_memory(struct board *board, uint64_t address, void *data, size_t len,
                         bool is_write);
void board_access_port(struct board *board, uint16_t port, uint8_t *data, size_t len,
                       bool is_write);

/* Ends the channel, after which the process exits. Only the first reason is logged. */
void board_stop(struct board *board, const char *why);
