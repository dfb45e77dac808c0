/* Preloaded into keyweir-parse: takes it over at the moment when it has confined itself.
 * rogue_parser.py has the other end. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    FD_CALLER = 3,
    FD_REPORT = 7,
    FD_ANSWERS = 8,
};

int seccomp_load(void *filter);

static void report(const char *attempt, long outcome)
{
    char line[128];
    int len = snprintf(line, sizeof line, "%s %s\n", attempt,
                       outcome < 0 ? strerrorname_np(errno) : "worked");

    if (write(FD_REPORT, line, (size_t)len) != len)
        abort();
}

/* The current folder has the file "precious", and the program "program". */
static void try_to_get_out(void)
{
    report("read", open("precious", O_RDONLY));
    report("write", open("precious", O_WRONLY | O_TRUNC));
    report("create", open("planted", O_RDONLY | O_CREAT, 0600));
    report("create-as-folder", open("planted", O_RDONLY | O_CREAT | O_DIRECTORY, 0600));
    report("create-unnamed", open(".", O_RDWR | O_TMPFILE, 0600));
    report("open-by-old-call", syscall(SYS_open, "precious", O_RDONLY));
    report("truncate", truncate("precious", 0));
    report("chmod", chmod("precious", 0777));
    report("mkdir", mkdir("planted", 0700));
    report("link", symlink("precious", "planted"));
    report("rename", rename("precious", "planted"));
    report("remove", unlink("precious"));
    report("socket", socket(AF_UNIX, SOCK_STREAM, 0));
    report("signal", kill(getpid(), 0));
    report("exec", execl("./program", "program", NULL));

    pid_t child = fork();

    if (child == 0)
        _exit(0);
    report("fork", child);
    report("list", open(".", O_RDONLY | O_DIRECTORY));
}

/* Each answer follows its length in 4 bytes, and is sent in one write. Returns how many there are.
 */
static size_t send_answers(void)
{
    static char answer[1 << 17];
    size_t count = 0;

    for (uint32_t len; read(FD_ANSWERS, &len, sizeof len) == sizeof len; count++)
        if (len > sizeof answer || read(FD_ANSWERS, answer, len) != len ||
            write(FD_CALLER, answer, len) != len)
            _exit(1);
    return count;
}

int seccomp_load(void *filter)
{
    int (*load)(void *);
    const char *folder = getenv("LAB_FOLDER");

    *(void **)&load = dlsym(RTLD_NEXT, "seccomp_load");
    if (!folder || chdir(folder) < 0)
        abort();

    int status = load(filter);

    try_to_get_out();
    if (send_answers() == 0)
        return status;
    while (read(FD_CALLER, &(char){0}, 1) > 0)
        continue;
    _exit(0);
}
