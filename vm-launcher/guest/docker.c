/* Listens on Docker's socket, and starts dockerd when a client first connects. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/file.h"
#include "base/spawn.h"
#include "vm-launcher/guest/guest.h"
#include "vm-launcher/guest/runtime/runtime.h"

#define SOCKET_PATH "/var/run/docker.sock"
#define PID_PATH "/var/run/docker.pid"
#define LOG_PATH "/var/log/dockerd.log"

enum {
    LISTENER = 3, /* where systemd's protocol, which dockerd speaks, has it */
    LOG_TAIL_SIZE = 1000,
    REQUEST_WAIT_MS = 1000,
};

static _Noreturn void exec_daemon(void)
{
    char pid[16];
    struct error ignored;

    if (!result_failed(files_make_folder_for(LOG_PATH, &ignored))) {
        AUTO_CLOSE int log = open(LOG_PATH, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);

        dup2(log, STDOUT_FILENO);
        dup2(log, STDERR_FILENO);
    }
    snprintf(pid, sizeof pid, "%d", getpid());
    clearenv();
    putenv("PATH=" RUNTIME_WRAPPERS
           ":/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin");
    putenv("HOME=/root");
    putenv("LISTEN_FDS=1");
    setenv("LISTEN_PID", pid, true);
    setrlimit(RLIMIT_NPROC, &(struct rlimit){.rlim_cur = RLIM_INFINITY, .rlim_max = RLIM_INFINITY});
    exec_or_exit((char *[]){"dockerd", "--host=fd://", NULL});
}

static void add_failure(int status, struct buffer *reply)
{
    AUTO_CLOSE int log = open(LOG_PATH, O_RDONLY | O_CLOEXEC);
    off_t size = lseek(log, 0, SEEK_END);
    char tail[LOG_TAIL_SIZE];
    ssize_t len = pread(log, tail, sizeof tail, size > LOG_TAIL_SIZE ? size - LOG_TAIL_SIZE : 0);

    buffer_printf(reply,
                  "HTTP/1.1 503 Service Unavailable\r\nContent-Type: text/plain\r\n"
                  "Connection: close\r\n\r\n"
                  "dockerd ended with status %d. The end of " LOG_PATH ":\n%.*s",
                  status, len > 0 ? (int)len : 0, tail);
}

/* Otherwise the clients that are waiting would start a failing daemon again and again. */
static void tell_waiting_clients(int status)
{
    CLEANUP(buffer_free) struct buffer reply = {0};

    add_failure(status, &reply);
    while (poll(&(struct pollfd){.fd = LISTENER, .events = POLLIN}, 1, 0) > 0) {
        AUTO_CLOSE int client = accept4(LISTENER, NULL, NULL, SOCK_CLOEXEC);
        char request[1 << 16];

        if (client < 0)
            return;
        /* To close a socket with unread bytes would reset the connection. */
        if (poll(&(struct pollfd){.fd = client, .events = POLLIN}, 1, REQUEST_WAIT_MS) > 0 &&
            read(client, request, sizeof request) > 0)
            send(client, reply.data, reply.len, MSG_NOSIGNAL | MSG_DONTWAIT);
    }
}

static _Noreturn void serve(int listener)
{
    sigset_t none;

    setsid();
    prctl(PR_SET_NAME, "docker-socket");
    quotas_join();
    dup2(listener, LISTENER);
    fcntl(LISTENER, F_SETFD, 0);
    close_range(LISTENER + 1, ~0U, 0);

    int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);

    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(nothing, fd);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    while (poll(&(struct pollfd){.fd = LISTENER, .events = POLLIN}, 1, -1) > 0) {
        pid_t daemon = fork();

        if (daemon == 0)
            exec_daemon();
        tell_waiting_clients(daemon < 0 ? EXIT_KEYWEIR_FAILED : spawn_wait(daemon));
    }
    _exit(EXIT_FAILURE);
}

void docker_listen(uid_t user, gid_t group)
{
    const struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = SOCKET_PATH};
    AUTO_CLOSE int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (files_is_in_volume(SOCKET_PATH))
        return;
    /* A kept disk has both from its last run. */
    unlink(PID_PATH);
    unlink(SOCKET_PATH);
    if (bind(listener, (const struct sockaddr *)&address, sizeof address) == 0 &&
        chown(SOCKET_PATH, user, group) == 0 && chmod(SOCKET_PATH, 0660) == 0 &&
        listen(listener, SOMAXCONN) == 0 && fork() == 0)
        serve(listener);
}
