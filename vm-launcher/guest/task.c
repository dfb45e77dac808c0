/* What a job's own process does: it reads its task, and runs the command or makes the copy. */
#include <errno.h>
#include <grp.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/paths.h"
#include "base/spawn.h"
#include "vm-launcher/account.h"
#include "vm-launcher/copy/copy.h"
#include "vm-launcher/guest/guest.h"

enum {
    OPEN_FILES = 65536,
    TEXT_SIZE_MAX = 16 << 20,
};

struct loaded_task {
    struct arena arena;
    struct guest_task request;
    struct account account;
};

/* Returns an empty text if the image lacks the file. */
static struct span optional_file(const char *path, struct buffer *bytes)
{
    struct error ignored;

    return result_failed(file_read(path, TEXT_SIZE_MAX, bytes, &ignored)) ? SPAN("")
                                                                          : buffer_span(bytes);
}

struct result task_find_account(const char *user, struct arena *arena, struct account *account,
                                struct error *err)
{
    CLEANUP(buffer_free) struct buffer passwd = {0};
    CLEANUP(buffer_free) struct buffer group = {0};

    return account_find(user, optional_file("/etc/passwd", &passwd),
                        optional_file("/etc/group", &group), arena, account, err);
}

static struct result read_task(struct loaded_task *task, struct error *err)
{
    struct buffer bytes = {0};

    TRY(fd_read_all(STREAM_TASK, "the task", TEXT_SIZE_MAX, &bytes, err));
    close(STREAM_TASK);
    if (result_failed(guest_task_decode(buffer_span(&bytes), &task->arena, &task->request)))
        return error_set(err, "the task is malformed");
    return task_find_account(task->request.user, &task->arena, &task->account, err);
}

/* If the working folder has to be created, it belongs to the command's user. */
static struct result enter_workdir(const struct loaded_task *task, struct error *err)
{
    if (chdir(task->request.workdir) == 0)
        return RESULT_OK;
    if (task->request.needs_workdir)
        return error_errno(err, "cannot work in %s", task->request.workdir);
    TRY(folder_make(task->request.workdir, 0755, err));
    if (chdir(task->request.workdir) < 0 || chown(".", task->account.user, task->account.group) < 0)
        return error_errno(err, "cannot work in %s", task->request.workdir);
    return RESULT_OK;
}

static struct result run_command(const struct loaded_task *task, bool has_terminal,
                                 struct error *err)
{
    const struct account *account = &task->account;

    home_show_failure();
    TRY(logins_lend(task->request.env, err));
    clearenv();
    putenv("PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin");
    setenv("HOME", account->home, true);
    if (account->name)
        setenv("USER", account->name, true);
    if (has_terminal)
        putenv("TERM=xterm-256color");
    TEXTS_FOREACH (variable, task->request.env)
        putenv((char *)variable);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){.rlim_cur = OPEN_FILES, .rlim_max = OPEN_FILES});
    setrlimit(RLIMIT_NPROC, &(struct rlimit){.rlim_cur = RLIM_INFINITY, .rlim_max = RLIM_INFINITY});
    /* The user must own the streams to open /dev/stdout and the like. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fchown(fd, account->user, (gid_t)-1) < 0)
            return error_errno(err, "cannot give the command its streams");
    if (setgroups(account->group_count, account->groups) < 0 || setgid(account->group) < 0 ||
        setuid(account->user) < 0)
        return error_errno(err, "cannot become the user");
    exec_or_exit((char **)task->request.argv);
}

static struct result run(bool has_terminal, struct error *err)
{
    struct loaded_task task = {0};

    TRY(read_task(&task, err));
    TRY(enter_workdir(&task, err));
    if (task.request.kind == TASK_COMMAND)
        return run_command(&task, has_terminal, err);
    if (task.request.kind == TASK_AWAIT_STEPS) {
        while (read(STDIN_FILENO, &(char){0}, 1) > 0)
            continue;
        return change_list_send(err);
    }

    struct copy copy = {.has_owner = true, .user = task.account.user, .group = task.account.group};

    umask(0);
    return task.request.kind == TASK_COPY_IN
               ? copy_unpack_trusted(stdin, task.request.path, task.request.source_name, &copy, err)
               : copy_pack(task.request.path, STDOUT_FILENO, &copy, err);
}

static int report_failure(const struct error *err)
{
    int status = error_report(err);

    if (err->code == ERROR_NO_SUCH_FILE)
        return COPY_EXIT_NO_SUCH_FILE;
    return err->code == ERROR_IS_A_FOLDER ? COPY_EXIT_IS_A_FOLDER : status;
}

_Noreturn void task_run(const int streams[STREAM_COUNT], bool has_terminal)
{
    struct error err;
    sigset_t none;

    if (has_terminal)
        job_control_enable();

    bool has_quotas = quotas_join();

    for (int fd = 0; fd < STREAM_COUNT; fd++)
        dup2(streams[fd], fd);
    close_range(STREAM_COUNT, ~0U, 0);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    if (!has_quotas)
        notice("the guest's cgroups were changed, so this runs outside its quotas");
    _exit(result_failed(run(has_terminal, &err)) ? report_failure(&err) : EXIT_SUCCESS);
}
