#include "vm-launcher/inspect/process.h"

#include <sched.h>
#include <sys/socket.h>

#include "base/file.h"
#include "base/folders.h"
#include "base/helper.h"
#include "vault/fingerprint.h"
#include "vm-launcher/inspect/protocol.h"

static void encode_secret(struct buffer *out, const struct secret_spec *spec,
                          const struct lease *lease)
{
    struct fingerprint print = lease_fingerprint(lease);
    size_t start = nv_begin(out, "secret");

    nv_add_texts(out, "variable", spec->variables);
    nv_add_text(out, "placeholder", lease->placeholder);
    nv_add_bytes(out, "fingerprint", span_bytes(&print, sizeof print));
    nv_end(out, start);
}

static struct result encode_setup(const struct inspector_setup *setup, int *fd, struct error *err)
{
    CLEANUP(buffer_free) struct buffer out = {0};
    struct error ignored;
    struct path home;
    AUTO_FREE char *real_home =
        result_failed(folder_home(&home, &ignored)) ? NULL : realpath(home.text, NULL);

    nv_add_texts(&out, "root", setup->roots);
    nv_add_text(&out, "home", real_home);
    nv_add_number(&out, "scan_limit", setup->scan_limit);
    for (size_t i = 0; setup->leases && i < setup->sandbox->secret_count; i++) {
        const struct secret_spec *spec = &setup->sandbox->secrets[i];
        const struct lease *lease = leases_find(setup->leases, spec->name);

        if (lease)
            encode_secret(&out, spec, lease);
    }
    return out.failed ? error_no_memory(err) : file_in_memory("setup", buffer_span(&out), fd, err);
}

struct result inspector_start(const struct inspector_setup *setup, struct child *process,
                              int *socket, struct error *err)
{
    AUTO_CLOSE int encoded = -1;
    int ends[2];

    TRY(encode_setup(setup, &encoded, err));
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot make a socket pair");

    AUTO_CLOSE int ours = ends[0];
    AUTO_CLOSE int theirs = ends[1];
    const int fds[INSPECTOR_FD_COUNT] = {[STDIN_FILENO] = -1,
                                         [STDOUT_FILENO] = -1,
                                         [STDERR_FILENO] = -1,
                                         [INSPECTOR_FD_CALLER] = theirs,
                                         [INSPECTOR_FD_SETUP] = encoded};

    /* It can make no socket, so a network namespace would only add to the start. */
    TRY(helper_spawn(process, HELPER_INSPECT,
                     &(struct spawn){.fds = fds,
                                     .fd_count = COUNT_OF(fds),
                                     .new_session = true,
                                     .namespaces = CLONE_NEWNS | CLONE_NEWPID,
                                     .user_namespace = setup->user_namespace},
                     err));
    *socket = fd_move(&ours);
    return RESULT_OK;
}
