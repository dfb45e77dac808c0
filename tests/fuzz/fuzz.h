/* Each file here is one libFuzzer program. scripts/fuzz builds and runs them. */
#pragma once

#include <sanitizer/common_interface_defs.h>
#include <stdint.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "base/cursor.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* After a declaration: every other file's calls of `function` come here. The build looks for it. */
#define REPLACES(function) __asm__("__wrap_" #function)

/* Through the sanitizer, since a fuzzer's standard error is closed. */
static inline void require_that(bool holds, const char *complaint)
{
    if (holds)
        return;
    __sanitizer_report_error_summary(complaint);
    abort();
}

#define require(condition) require_that(condition, "ERROR: this does not hold: " #condition)
#define require_ok(call) require(!result_failed(call))

/* An input can be a script: steps, each a '~', a letter, and its bytes. */
struct script_step {
    char letter;
    struct span bytes;
};

static inline bool script_next(struct span *script, struct script_step *step)
{
    while (script->len) {
        struct span text = span_split(script, '~');

        if (text.len) {
            *step = (struct script_step){text.data[0], span_after(text, 1)};
            return true;
        }
    }
    return false;
}
