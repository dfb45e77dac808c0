#include "tests/fuzz/rig/log.h"

#include "audit/run_records.h"

static bool sign(struct span before, struct span after, uint8_t signature[SEAL_SIGNATURE_SIZE],
                 void *log)
{
    return log_file_sign(((struct rig_log *)log)->file, before, after, signature);
}

static void skip_sync(void *log)
{
    (void)log;
}

static void fail(const struct error *err, void *log)
{
    (void)err, (void)log;
    require(false);
}

void rig_log_open(struct rig_log *log, const struct log_file_setup *setup)
{
    static const struct audit_hooks hooks = {.sign = sign, .sealed = skip_sync, .failed = fail};
    CLEANUP(buffer_free) struct buffer identity = {0};
    struct error err;

    require_ok(log_file_open(setup, &log->file, &err));
    record_identity(&identity, "fuzz", setup->run);

    struct audit_setup writer = {.identity = buffer_span(&identity),
                                 .target = log_file_target(log->file),
                                 .fd = dup(log_file_fd(log->file)),
                                 .echo_fd = -1,
                                 .loop = setup->loop,
                                 .hooks = &hooks,
                                 .context = log};

    writer.target.rotate_size = LOG_NEVER_ROTATES;
    log->writer = audit_new(&writer);
    require(log->writer);
}

void rig_log_close(struct rig_log *log)
{
    audit_free(MOVE(log->writer));
    log_file_close(MOVE(log->file));
}
