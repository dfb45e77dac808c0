/* Creates and removes a fuzzer's folder, and has small helpers for descriptors. */
#include "tests/fuzz/rig/home.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/file.h"

enum {
    DESCRIPTORS_SEEN = 200
};

static char home[] = "/dev/shm/keyweir-fuzz-XXXXXX";

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static void remove_home(void)
{
    nftw(home, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

void home_make(void)
{
    signal(SIGPIPE, SIG_IGN);
    require(mkdtemp(home) && atexit(remove_home) == 0 && setenv("HOME", home, 1) == 0 &&
            setenv("KEYWEIR_STATE_DIR", home, 1) == 0);
}

struct path home_path(const char *name)
{
    struct path path;
    struct error err;

    require_ok(path_format(&path, &err, "%s/%s", home, name));
    return path;
}

void home_write(const char *name, struct span bytes)
{
    AUTO_CLOSE int fd = open(home_path(name).text, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

    require_ok(fd_write_all(fd, bytes));
    /* keyweir waits for a host configuration that was only just written. */
    require(futimens(fd, (struct timespec[2]){{0}}) == 0);
}

void home_load_config(const char *text, struct host_config *config)
{
    struct error err;

    home_write("config.yaml", span_of(text));
    require_ok(host_config_load(home_path("config.yaml").text, config, &err));
}

int next_descriptor(void)
{
    AUTO_CLOSE int fd = dup(STDOUT_FILENO);

    return fd;
}

size_t count_descriptors(void)
{
    size_t count = 0;

    for (int fd = 0; fd < DESCRIPTORS_SEEN; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

bool drain(int fd, struct buffer *into)
{
    static char bytes[1 << 16];
    ssize_t len;

    while ((len = read(fd, bytes, sizeof bytes)) > 0)
        buffer_add(into, span_bytes(bytes, (size_t)len));
    return len < 0 && errno == EAGAIN;
}
