/* keyweir-inspect: confines itself to reading its roots, and then answers questions about them. See
 * client.h. */
#include <fcntl.h>
#include <linux/capability.h>
#include <malloc.h>
#include <poll.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/socket.h>

#include "base/file.h"
#include "base/lockdown.h"
#include "vm-launcher/inspect/program/files.h"
#include "vm-launcher/inspect/program/inspector.h"
#include "vm-launcher/inspect/protocol.h"
#include "vm-launcher/jail.h"

enum {
    /* After this long without a question, it gives up the memory that answers take. */
    IDLE_MS = 500,
    NEW_NAMESPACES = CLONE_NEWNS | CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC |
                     CLONE_NEWUTS | CLONE_NEWCGROUP,
};

static const struct syscall_rule needed_calls[] = {
    /* To read files and folders. */
    ALLOW_SYSCALL_WITHOUT(openat, 2, O_ACCMODE | O_CREAT | O_TRUNC),
    ALLOW_SYSCALL(getdents64),
    ALLOW_SYSCALL(newfstatat),
    ALLOW_SYSCALL(fstat),
    ALLOW_SYSCALL(stat),
    ALLOW_SYSCALL(lstat),
    ALLOW_SYSCALL(readlink),
    ALLOW_SYSCALL(access),
    ALLOW_SYSCALL(faccessat),
    ALLOW_SYSCALL(faccessat2),
    ALLOW_SYSCALL(pread64),
    ALLOW_SYSCALL(lseek),
    /* To talk to the caller and the child. Neither socket can be given another peer. */
    ALLOW_SYSCALL(sendto),
    ALLOW_SYSCALL(recvfrom),
    ALLOW_SYSCALL(poll),
    {.number = SCMP_SYS(socketpair), .argument = 1, .mask = UINT32_MAX, .value = SOCK_STREAM},
    /* For the child that reads git's objects. Its PID namespace has no other process. */
    ALLOW_SYSCALL_WITHOUT(clone, 0, NEW_NAMESPACES),
    ALLOW_SYSCALL(wait4),
    ALLOW_SYSCALL(kill),
    ALLOW_SYSCALL(prlimit64),
    /* To load libgit2. No file in a root can be mapped as code. */
    ALLOW_SYSCALL(mmap),
    ALLOW_SYSCALL(getuid),
    ALLOW_SYSCALL(geteuid),
};

static bool is_in_another_root(const char *const *roots, size_t index)
{
    for (size_t i = 0; roots[i]; i++) {
        const char *below = path_within(roots[index], roots[i]);

        if (below && (*below || i < index))
            return true;
    }
    return false;
}

static struct result confine(const char *const *roots, struct error *err)
{
    struct jail jail = {0};

    TRY(lockdown_hide_memory(err));
    for (size_t i = 0; roots && roots[i]; i++)
        if (!is_in_another_root(roots, i))
            TRY(jail_add_path(&jail, roots[i],
                              MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC, err));
    TRY(jail_add_program(&jail, LIBGIT2_FOLDER, err));
    TRY(jail_enter(&jail, JAIL_WITHOUT_PROC, err));
    /* Under sudo, it takes this to read the user's files. */
    TRY(lockdown_keep_only_capability(CAP_DAC_READ_SEARCH, err));
    return lockdown_filter_syscalls(needed_calls, COUNT_OF(needed_calls), err);
}

static void read_setup(struct nv_reader *setup, struct inspector *inspector)
{
    struct nv_reader item;

    inspector->roots = nv_texts(setup, "root", &inspector->arena);
    inspector->home = nv_optional_text(setup, "home");
    inspector->scan_limit = nv_number(setup, "scan_limit", UINT32_MAX);
    for (struct nv_iterator list = nv_each(setup, "secret"); nv_next_list(&list, &item);) {
        struct declared_secret *secret = arena_alloc(&inspector->arena, sizeof *secret);

        if (!secret)
            return;
        *secret =
            (struct declared_secret){.variables = nv_texts(&item, "variable", &inspector->arena),
                                     .placeholder = nv_text(&item, "placeholder"),
                                     .next = inspector->secrets};
        nv_copy(&item, "fingerprint", &secret->fingerprint, sizeof secret->fingerprint);
        inspector->secrets = secret;
    }
}

static void answer_judge(struct inspector *inspector, struct nv_reader *request,
                         struct buffer *reply)
{
    CLEANUP(buffer_free) struct buffer redacted = {0};
    const struct inspected_file file = {.path = nv_text(request, "path"),
                                        .content = nv_number(request, "content", CONTENT_KIND_LAST),
                                        .is_secret_source = nv_flag(request, "is_secret_source"),
                                        .bytes = nv_bytes(request, "bytes")};
    enum file_verdict verdict = judge_file(inspector, &file, &redacted);

    nv_add_number(reply, "verdict", verdict);
    if (verdict == FILE_REDACTED)
        nv_add_bytes(reply, "text", buffer_span(&redacted));
    reply->failed |= redacted.failed;
}

static void answer_clean_agent_file(const struct inspector *inspector, struct nv_reader *request,
                                    struct buffer *reply)
{
    CLEANUP(buffer_free) struct buffer cleaned = {0};
    CLEANUP(arena_free) struct arena arena = {0};
    const struct agent_file file = {.path = nv_text(request, "path"),
                                    .bytes = nv_bytes(request, "bytes"),
                                    .without = nv_texts(request, "without", &arena),
                                    .with = nv_texts(request, "with", &arena)};
    bool had_keys = false;
    enum file_verdict verdict = redact_agent_file(&file, inspector->secrets, &had_keys, &cleaned);

    nv_add_number(reply, "verdict", verdict);
    nv_add_number(reply, "had_keys", had_keys);
    if (verdict == FILE_REDACTED)
        nv_add_bytes(reply, "text", buffer_span(&cleaned));
}

static struct result answer(struct inspector *inspector, struct nv_reader *request,
                            struct buffer *reply, struct error *err)
{
    CLEANUP(cover_rules_free) struct cover_rules rules = {0};

    commit_reader_renew(&inspector->commits);
    switch (nv_number(request, "question", QUESTION_COUNT - 1)) {
    case QUESTION_JUDGE:
        answer_judge(inspector, request, reply);
        break;
    case QUESTION_CLEAN_AGENT_FILE:
        answer_clean_agent_file(inspector, request, reply);
        break;
    case QUESTION_IS_TRACKED:
        nv_add_number(reply, "is_tracked",
                      commit_has_path(&inspector->commits, nv_text(request, "path")));
        break;
    case QUESTION_STUDY_REPOSITORY:
        TRY(study_repository(inspector, nv_text(request, "path"), &rules, err));
        cover_rules_encode(reply, &rules);
        break;
    case QUESTION_SCAN:
        cover_rules_decode(request, EFFECTS_ALL, &rules);
        TRY(scan_roots(inspector, &rules, reply, err));
        break;
    default:
        learn_settings(inspector,
                       &(struct outer_settings){.path = nv_text(request, "path"),
                                                .work_tree = nv_optional_text(request, "work_tree"),
                                                .text = nv_bytes(request, "bytes")},
                       reply);
    }
    if (request->failed)
        return error_set(err, "keyweir-inspect got a malformed question");
    return reply->failed ? error_no_memory(err) : RESULT_OK;
}

/* After a failure to start, that failure is the answer to each question. */
static void serve(struct inspector *inspector, const struct error *failure)
{
    for (;;) {
        CLEANUP(buffer_free) struct buffer message = {0};
        CLEANUP(buffer_free) struct buffer reply = {0};
        struct error err;

        if (poll(&(struct pollfd){.fd = INSPECTOR_FD_CALLER, .events = POLLIN}, 1, IDLE_MS) == 0) {
            commit_reader_rest(&inspector->commits);
            malloc_trim(0);
        }
        if (result_failed(
                inspector_message_receive(INSPECTOR_FD_CALLER, &message, INSPECTOR_NO_TIME_LIMIT)))
            return;

        struct nv_reader request = nv_read(buffer_span(&message));
        uint64_t serial = nv_number(&request, "serial", UINT64_MAX);

        if (failure || result_failed(answer(inspector, &request, &reply, &err))) {
            buffer_free(&reply);
            nv_add_text(&reply, "error", failure ? failure->text : err.text);
        }
        nv_add_number(&reply, "serial", serial);
        if (result_failed(
                inspector_message_send(INSPECTOR_FD_CALLER, &reply, INSPECTOR_NO_TIME_LIMIT)))
            return;
    }
}

int main(void)
{
    struct buffer bytes = {0};
    struct inspector inspector = {0};
    struct error err;

    fd_add_content(INSPECTOR_FD_SETUP, &bytes);
    close(INSPECTOR_FD_SETUP);

    struct nv_reader setup = nv_read(buffer_span(&bytes));

    if (!nv_has(&setup, "scan_limit")) {
        notice("keyweir-inspect is started by keyweir; run 'keyweir --help'");
        _exit(EXIT_USAGE);
    }
    read_setup(&setup, &inspector);

    struct result started = setup.failed || inspector.arena.failed ? error_no_memory(&err)
                                                                   : confine(inspector.roots, &err);

    serve(&inspector, result_failed(started) ? &err : NULL);
    _exit(EXIT_SUCCESS);
}
