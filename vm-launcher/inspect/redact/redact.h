/* Takes the keys out of a file's text, or finds that the file cannot be shown. */
#pragma once

#include "vault/fingerprint.h"
#include "vm-launcher/inspect/client.h"

/* One of the sandbox's secrets. The program is not given its value. */
struct declared_secret {
    const char *const *variables;
    const char *placeholder;
    struct fingerprint fingerprint;
    const struct declared_secret *next;
};

/* Judges by the file's name and bytes alone. For FILE_REDACTED, adds the text that may be shown to
 * `out`, which must be empty. A failure marks `out`. */
enum file_verdict redact_file(const struct inspected_file *file,
                              const struct declared_secret *secrets, struct buffer *out);
/* The same for a file that redact_file() has found FILE_REDACTED, but the assignments that are in
 * `committed` too stay as they are. */
enum file_verdict redact_uncommitted(const struct inspected_file *file, struct span committed,
                                     const struct declared_secret *secrets, struct buffer *out);
/* Unless the verdict is FILE_HIDDEN or FILE_AS_IS, adds the file's text without its keys and the
 * settings that it is to lose. */
enum file_verdict redact_agent_file(const struct agent_file *file,
                                    const struct declared_secret *secrets, bool *had_keys,
                                    struct buffer *out);
