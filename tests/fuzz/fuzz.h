/* Each file here is one libFuzzer program. scripts/fuzz builds and runs them. */
#pragma once

#include <sanitizer/common_interface_defs.h>
#include <stdint.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "base/cursor.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Put this after a declaration, and other files' calls to `function` go to the declared function.
 * CMakeLists.txt searches the sources for this macro. */
#define REPLACES(function) __asm__("__wrap_" #function)

/* Reports through the sanitizer, because a fuzzer's standard error is closed. */
static inline void require_that(bool holds, const char *complaint)
{
    if (holds)
        return;
    __sanitizer_report_error_summary(complaint);
    abort();
}

#define require(condition) require_that(condition, "ERROR: this does not hold: " #condition)
#define require_ok(call) require(!result_failed(call))

/* Whether leaving out bytes of `whole` can give `part`. */
static inline bool is_subsequence(struct span part, struct span whole)
{
    for (size_t i = 0; i < whole.len && part.len; i++)
        part = span_after(part, part.data[0] == whole.data[i]);
    return !part.len;
}

/* Some fuzzers read their input as a script. Each step is a '~', a letter, and the step's bytes. */
struct script_step {
    char letter;
    struct span bytes;
};

static inline bool script_next(struct span *script, struct script_step *step)
{
    while (script->len) {
        struct span text = span_split(script, '~');

        if (text.len) {
            *step = (struct script_step){.letter = text.data[0], .bytes = span_after(text, 1)};
            return true;
        }
    }
    return false;
}
