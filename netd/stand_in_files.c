/* Reads and writes the identity folder's two files of names. */
#include "netd/stand_in_files.h"

#include "base/file.h"
#include "base/name.h"
#include "ipc/netd_protocol.h"

struct result stand_in_files_read(struct stand_ins *stand_ins, const char *identity_file,
                                  struct error *err)
{
    CLEANUP(buffer_free) struct buffer text = {0};

    TRY(fd_read_all(NETD_FD_NAMES, "the identity's names", (size_t)STAND_INS_MAX * NAME_SIZE, &text,
                    err));

    struct span rest = buffer_span(&text);

    while (span_find(rest, SPAN("\n"))) {
        struct span first = span_split(&rest, '\n');
        size_t index = stand_ins->count;
        char later[NAME_SIZE + 1] = "";
        char name[NAME_SIZE];

        if (pread(NETD_FD_REUSED_NAMES, later, NAME_SIZE, (off_t)(index * NAME_SIZE)) < 0)
            return error_errno(err, "cannot read the identity's names");
        if (result_failed(name_canonical(later[0] ? span_of(later) : first, name)) ||
            stand_in_by_name(stand_ins, name) || !stand_ins_put(stand_ins, index, name))
            return error_usage(err, "%s is damaged; remove its folder to start with a new identity",
                               identity_file);
    }
    /* A name that was written in part was never given out. */
    if (ftruncate(NETD_FD_NAMES, (off_t)(text.len - rest.len)) < 0)
        return error_errno(err, "cannot write the identity's names");
    return RESULT_OK;
}

struct result stand_in_files_append(const char *name)
{
    CLEANUP(buffer_free) struct buffer line = {0};
    off_t before = lseek(NETD_FD_NAMES, 0, SEEK_END);

    buffer_printf(&line, "%s\n", name);
    if (!line.failed && !result_failed(fd_write_all(NETD_FD_NAMES, buffer_span(&line))))
        return RESULT_OK;
    /* The next name must not join a part of this one. */
    if (ftruncate(NETD_FD_NAMES, before) < 0)
        abort();
    return RESULT_FAILED;
}

struct result stand_in_files_replace(size_t index, const char *name)
{
    char slot[NAME_SIZE] = "";

    span_to_string(span_of(name), slot, sizeof slot);
    return result_from(pwrite(NETD_FD_REUSED_NAMES, slot, sizeof slot,
                              (off_t)(index * sizeof slot)) == sizeof slot);
}
