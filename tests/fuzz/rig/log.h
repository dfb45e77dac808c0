/* A real audit log with both of its halves in this process: the file, and the writer. */
#pragma once

#include "audit/log_file.h"
#include "tests/fuzz/fuzz.h"

struct rig_log {
    struct log_file *file;
    struct audit_log *writer;
};

/* `log` must stay where it is until it is closed. */
void rig_log_open(struct rig_log *log, const struct log_file_setup *setup);
void rig_log_close(struct rig_log *log);
