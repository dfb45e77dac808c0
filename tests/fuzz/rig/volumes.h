/* The host's side of three volumes, and what must hold of it whatever the guest does. */
#pragma once

#include "vm-launcher/shadows/plan.h"

enum {
    VOLUME_SHARED,
    VOLUME_READ_ONLY,
    VOLUME_PRIVATE,
    VOLUME_COUNT,
};

/* Makes "volumes", "store" and "outside" in the fuzzer's home, and adds the volumes and their rules
 * to `plan`. The canary follows from the input, so that the input cannot hold it. */
void volumes_make(struct span input, struct share_plan *plan);
/* Checks all once more. `counted` is the size that the server gives its shadows. */
void volumes_check_and_remove(int64_t counted);

/* Changes something as the user might. Any numbers will do. */
void volumes_change(uint8_t kind, uint8_t volume, uint8_t path, uint8_t other_path);
void require_no_canary(struct span bytes);
