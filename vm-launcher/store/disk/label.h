/* A kept disk's label, as the file disk.json in its folder. For vm-launcher/ alone. */
#pragma once

#include "vm-launcher/store/disk/disk.h"

MUST_USE struct result label_read(const char *folder, struct arena *arena, struct disk_label *label,
                                  struct error *err);
MUST_USE struct result label_write(const char *folder, const struct disk_label *label,
                                   struct error *err);
