/* The stages in which a process gives up rights. None can be undone. */
#pragma once

#include <seccomp.h>
#include <stddef.h>

#include "base/error.h"

/* A system call that stays allowed; with `mask`, only while (argument & mask) == value. */
struct syscall_rule {
    int number;
    unsigned argument;
    uint64_t mask;
    uint64_t value;
};

#define ALLOW_SYSCALL(name)      \
    {                            \
        .number = SCMP_SYS(name) \
    }
#define ALLOW_SYSCALL_WITH(name, index, required)                                              \
    {                                                                                          \
        .number = SCMP_SYS(name), .argument = (index), .mask = UINT32_MAX, .value = (required) \
    }
#define ALLOW_SYSCALL_WITHOUT(name, index, flags)                                  \
    {                                                                              \
        .number = SCMP_SYS(name), .argument = (index), .mask = (flags), .value = 0 \
    }

/* No core file, and no reading of this process through ptrace or /proc by the same user. */
MUST_USE struct result lockdown_hide_memory(struct error *err);

/* An empty, read-only root in a new mount namespace. Needs a user namespace's capabilities. */
MUST_USE struct result lockdown_drop_files(struct error *err);

/* No capabilities, now or after an exec. */
MUST_USE struct result lockdown_drop_capabilities(struct error *err);

/* The same, but keeps this one if the process has it. */
MUST_USE struct result lockdown_keep_only_capability(int capability, struct error *err);

/* In every thread, calls other than `rules` fail with EPERM. Always allowed: reading, writing and
 * closing descriptors, memory that is not executable, clocks, random bytes, epoll and exit. */
MUST_USE struct result lockdown_filter_syscalls(const struct syscall_rule *rules, size_t count,
                                                struct error *err);
