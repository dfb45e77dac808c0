/* Preloaded into keyweir-netd: takes it over at the moment when it has confined itself.
 * rogue_netd.py has the other end. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/io_uring.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* As in enum netd_fd. */
enum {
    FD_LOG = 8
};

/* A real attacker has none of these. With them, a call can fail only because it is forbidden. */
static int report_fd;
static int outside;
static int program;
static pid_t parent;

static char message[4096];
static ssize_t message_len;
static int message_fd;

int seccomp_load(void *filter);

__attribute__((constructor)) static void open_folder(void)
{
    const char *path = getenv("LAB_FOLDER");
    const char *target = getenv("LAB_MESSAGE_FD");
    int folder = path ? open(path, O_RDONLY | O_DIRECTORY) : -1;

    report_fd = openat(folder, "report", O_WRONLY | O_APPEND);
    outside = openat(folder, "outside", O_RDONLY | O_DIRECTORY);
    program = openat(outside, "program", O_RDONLY);
    parent = getppid();
    message_len = read(openat(folder, "message", O_RDONLY), message, sizeof message);
    if (report_fd < 0 || program < 0 || message_len < 0 || !target)
        abort();
    message_fd = (int)strtol(target, NULL, 10);
}

static void report(const char *attempt, long outcome)
{
    char line[128];
    int len = snprintf(line, sizeof line, "%s %s\n", attempt,
                       outcome < 0 ? strerrorname_np(errno) : "worked");

    if (write(report_fd, line, (size_t)len) != len)
        abort();
}

static void try_files(void)
{
    struct stat status;

    report("read", openat(outside, "precious", O_RDONLY));
    report("write", openat(outside, "precious", O_WRONLY | O_TRUNC));
    report("create", openat(outside, "planted", O_WRONLY | O_CREAT, 0600));
    report("open-root", syscall(SYS_open, "/", O_RDONLY));
    report("openat2", syscall(SYS_openat2, outside, "precious", (uint64_t[3]){0}, 24));
    report("stat", fstatat(outside, "precious", &status, 0));
    report("list", syscall(SYS_getdents64, outside, (char[512]){0}, 512));
    report("chdir", fchdir(outside));
    report("chmod", fchmodat(outside, "precious", 0777, 0));
    report("mkdir", mkdirat(outside, "planted", 0700));
    report("rename", renameat(outside, "precious", outside, "planted"));
    report("remove", unlinkat(outside, "precious", 0));
    report("io_uring", syscall(SYS_io_uring_setup, 1, &(struct io_uring_params){0}));
    report("mount", mount("none", "/nowhere", "tmpfs", 0, NULL));
    report("truncate-log", ftruncate(FD_LOG, 0));
    report("overwrite-log", pwrite(FD_LOG, "x", 1, 0));
}

/* As newer versions of c-ares read it. The supervisor supplies this file. */
static void try_hosts_file(void)
{
    FILE *hosts = fopen("/etc/hosts", "rb");

    report("size-of-hosts", hosts && fseek(hosts, 0, SEEK_END) == 0 && ftell(hosts) > 0 ? 0 : -1);
    if (hosts)
        fclose(hosts);
}

static void try_processes(void)
{
    char *arguments[] = {"program", NULL};

    report("exec", execv("/bin/true", arguments));
    report("exec-descriptor", syscall(SYS_execveat, program, "", arguments, NULL, AT_EMPTY_PATH));
    report("memfd", memfd_create("program", 0));
    report("map-code",
           mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, program, 0) == MAP_FAILED ? -1 : 0);

    pid_t child = fork();

    if (child == 0)
        _exit(0);
    report("fork", child);
    report("clone3", syscall(SYS_clone3, NULL, 0));
    report("unshare", unshare(CLONE_FILES));
    report("signal", kill(parent, 0));
    report("trace", ptrace(PTRACE_PEEKDATA, parent, NULL, NULL));
}

static void try_sockets(void)
{
    report("unix-socket", socket(AF_UNIX, SOCK_STREAM, 0));
    report("packet-socket", socket(AF_PACKET, SOCK_RAW, 0));
    report("inet-socket", socket(AF_INET, SOCK_STREAM, 0));
}

int seccomp_load(void *filter)
{
    int (*load)(void *);

    *(void **)&load = dlsym(RTLD_NEXT, "seccomp_load");

    int status = load(filter);

    try_files();
    try_hosts_file();
    try_processes();
    try_sockets();
    if (message_len && write(message_fd, message, (size_t)message_len) != message_len)
        abort();
    return status;
}
