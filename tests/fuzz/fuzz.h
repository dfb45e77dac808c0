/* Each file here is one libFuzzer program. scripts/fuzz builds and runs them. */
#pragma once

#include <stdint.h>
#include <stdlib.h>

#include "base/cleanup.h"
#include "base/cursor.h"
#include "base/result.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline void require(bool holds)
{
    if (!holds)
        abort();
}
