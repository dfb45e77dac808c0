/* The machine's devices: where they sit, and the thread that serves them. */
#pragma once

#include <pthread.h>

#include "base/buffer.h"
#include "vm-launcher/vmm/engine.h"
#include "vm-launcher/vmm/virtio/device.h"

enum {
    BOARD_DEVICE_COUNT = 4
};

struct board {
    pthread_mutex_t lock;
    struct machine machine;
    struct guest_memory memory;
    struct device devices[BOARD_DEVICE_COUNT];
    int interrupts[BOARD_DEVICE_COUNT];
    int doorbell; /* the kernel rings it for every device, without stopping the CPU */
    uint8_t serial_registers[8];
};

/* `memory` and `machine` must be set. Adds the options that tell the kernel of the devices. */
MUST_USE struct result board_open(struct board *board, int vm, struct buffer *command_line,
                                  struct error *err);

/* Returns once the machine is stopped. */
void board_serve(struct board *board);

/* From a CPU's thread. */
void board_access_memory(struct board *board, uint64_t address, void *data, size_t len,
                         bool is_write);
void board_access_port(struct board *board, uint16_t port, uint8_t *data, size_t len,
                       bool is_write);

/* Ends the channel, after which the process exits. */
void board_stop(struct board *board, const char *why);
