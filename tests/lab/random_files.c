/* random_files FOLDER SEED STEPS [NAME x 6]: runs a seeded sequence of file operations in FOLDER,
 * and prints each result and then the whole tree. Two file systems that behave alike give the same
 * output. Each file in FOLDER/held stays open from the start.
 *
 * It prints nothing that differs between honest disks: the numbers of inodes, the sizes and link
 * counts of folders, the order of a listing, or a time that was not set on purpose. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define ONE_OF(array) (array)[below(COUNT_OF(array))]

enum {
    SLOTS = 16, /* descriptors that come and go */
    HELD_MAX = 1500,
    WEIGHT_MAX = 12,
    FOLDERS_MAX = 1000,
    RECENT_PATHS = 32,
    PATH_SIZE = 256,
    OFFSET_MAX = 20000,
    LENGTH_MAX = 9000,
    OLD_TIME_MAX = 1000000000,
};

struct path {
    char text[PATH_SIZE];
};

static uint64_t state;
static int descriptors[SLOTS + HELD_MAX];
static size_t descriptor_count = SLOTS;
static struct path recent[RECENT_PATHS];
static unsigned char bytes[LENGTH_MAX];

/* SplitMix64. */
static unsigned below(size_t limit)
{
    uint64_t number = state += 0x9e3779b97f4a7c15;

    number = (number ^ number >> 30) * 0xbf58476d1ce4e5b9;
    number = (number ^ number >> 27) * 0x94d049bb133111eb;
    return (unsigned)((number ^ number >> 31) % limit);
}

static uint32_t hash_more(uint32_t hash, const unsigned char *data, ssize_t len)
{
    for (ssize_t i = 0; i < len; i++)
        hash = hash * 31 + data[i] + 1;
    return hash;
}

static size_t fill_bytes(void)
{
    size_t len = 1 + below(below(2) ? 100 : LENGTH_MAX);

    memset(bytes, 'a' + (int)below(26), len);
    return len;
}

/* Prints a call's result, and returns whether it has succeeded. */
static bool show(long result)
{
    if (result < 0)
        printf(" = %s", strerrorname_np(errno));
    else
        printf(" = %ld", result);
    return result >= 0;
}

/* The first three are mostly folders. */
static const char *names[] = {"a", "b", "c", "f", "g", "h"};
/* Among such names, a file may pass between the host's files and the shadows. */
static bool has_covered_names;

/* Mostly one that was in use lately, or lies below such a one. */
static struct path pick_path(void)
{
    struct path path = ONE_OF(recent);
    unsigned how = below(8);

    if (how < 3 || !*path.text || strlen(path.text) > PATH_SIZE / 2) {
        *path.text = '\0';
        for (unsigned depth = below(3); depth > 0; depth--)
            sprintf(strchr(path.text, '\0'), "%s/", names[below(3)]);
        sprintf(strchr(path.text, '\0'), "%s", ONE_OF(names));
    } else if (how == 3) {
        sprintf(strchr(path.text, '\0'), "/%s", ONE_OF(names));
    } else if (how == 4) {
        char *slash = strrchr(path.text, '/');

        sprintf(slash ? slash + 1 : path.text, "%s", ONE_OF(names));
    }
    printf(" %s", path.text);
    return path;
}

static void remember_if(bool has_succeeded, const struct path *path)
{
    if (has_succeeded)
        ONE_OF(recent) = *path;
}

static int pick_among(size_t count)
{
    unsigned slot = below(count);

    printf(" #%u", slot);
    return descriptors[slot];
}

static int pick_descriptor(void)
{
    return pick_among(below(2) ? SLOTS : descriptor_count);
}

static unsigned pick_number(size_t limit)
{
    unsigned number = below(limit);

    printf(" %u", number);
    return number;
}

static mode_t pick_mode(void)
{
    static const mode_t modes[] = {0644, 0755, 0755, 0775, 0700, 0600, 0444, 0555, 0777};
    mode_t mode = ONE_OF(modes);

    printf(" %o", mode);
    return mode;
}

static void show_status(const struct stat *status)
{
    printf(" mode=%o", status->st_mode);
    if (S_ISDIR(status->st_mode))
        return;
    printf(" size=%jd links=%ju", (intmax_t)status->st_size, (uintmax_t)status->st_nlink);
    if (status->st_mtime < OLD_TIME_MAX)
        printf(" mtime=%jd.%ld", (intmax_t)status->st_mtime, status->st_mtim.tv_nsec);
}

static void do_open(void)
{
    static const int accesses[] = {O_RDONLY, O_WRONLY, O_RDWR, O_RDWR};
    static const int extras[] = {0,        0,          0,       O_CREAT,          O_CREAT,
                                 O_APPEND, O_NOFOLLOW, O_TRUNC, O_CREAT | O_EXCL, O_DSYNC};
    struct path path = pick_path();
    int flags = ONE_OF(accesses);

    flags |= ONE_OF(extras);
    flags |= ONE_OF(extras);
    printf(" flags=%o", flags);

    int fd = open(path.text, flags, pick_mode());
    struct stat status;

    remember_if(show(fd < 0 ? fd : 0), &path);
    if (fd < 0)
        return;
    /* Folders are opened by do_stay(). */
    if (fstat(fd, &status) == 0 && S_ISDIR(status.st_mode)) {
        close(fd);
        return;
    }

    unsigned slot = pick_number(SLOTS);

    close(descriptors[slot]);
    descriptors[slot] = fd;
}

static void do_close(void)
{
    unsigned slot = pick_number(SLOTS);

    show(close(descriptors[slot]));
    descriptors[slot] = -1;
}

static void do_save(void)
{
    struct path path = pick_path();
    int fd = open(path.text, O_WRONLY | O_CREAT | O_TRUNC, 0666);

    remember_if(show(fd < 0 ? fd : write(fd, bytes, fill_bytes())), &path);
    close(fd);
}

static void show_content(const char *path)
{
    int fd = open(path, O_RDONLY);
    uint32_t hash = 0;
    ssize_t len = -1;

    while (fd >= 0 && (len = read(fd, bytes, sizeof bytes)) > 0)
        hash = hash_more(hash, bytes, len);
    show(len < 0 ? len : hash);
    close(fd);
}

static void do_load(void)
{
    struct path path = pick_path();

    show_content(path.text);
}

static void do_read(void)
{
    int fd = pick_descriptor();
    size_t size = pick_number(LENGTH_MAX);
    ssize_t len =
        below(2) ? read(fd, bytes, size) : pread(fd, bytes, size, pick_number(OFFSET_MAX));

    if (show(len))
        printf(" hash=%u", hash_more(0, bytes, len));
}

static void do_write(void)
{
    int fd = pick_descriptor();
    size_t len = fill_bytes();

    show(below(2) ? write(fd, bytes, len) : pwrite(fd, bytes, len, pick_number(OFFSET_MAX)));
}

static void do_seek(void)
{
    int fd = pick_descriptor();

    show(below(2) ? lseek(fd, 0, SEEK_END) : lseek(fd, pick_number(OFFSET_MAX), SEEK_SET));
}

/* Whether a file's time moves when its size stays the same differs between file systems. */
static void touch_if(bool has_succeeded, int fd)
{
    if (has_succeeded)
        show(futimens(fd, NULL));
}

static void do_ftruncate(void)
{
    int fd = pick_descriptor();

    show(ftruncate(fd, pick_number(OFFSET_MAX)));
}

static void do_truncate(void)
{
    struct path path = pick_path();

    if (show(truncate(path.text, pick_number(OFFSET_MAX))))
        show(utimensat(AT_FDCWD, path.text, NULL, 0));
}

static void do_fallocate(void)
{
    static const int modes[] = {0, FALLOC_FL_KEEP_SIZE, FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE};
    int fd = pick_descriptor();
    int mode = modes[pick_number(COUNT_OF(modes))];
    off_t offset = pick_number(OFFSET_MAX);

    touch_if(show(fallocate(fd, mode, offset, 1 + pick_number(LENGTH_MAX))), fd);
}

static void do_map(void)
{
    int fd = pick_descriptor();
    struct stat status;

    if (!show(fstat(fd, &status)) || !status.st_size)
        return;

    size_t size = (size_t)status.st_size;
    unsigned char *mapped = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    if (!show(mapped == MAP_FAILED ? -1 : 0))
        return;

    size_t offset = pick_number(size);
    size_t len = fill_bytes();

    printf(" hash=%u", hash_more(0, mapped, status.st_size));
    memcpy(mapped + offset, bytes, len < size - offset ? len : size - offset);
    if (below(2))
        show(msync(mapped, size, MS_SYNC));
    touch_if(show(munmap(mapped, size)), fd);
}

static void do_copy_range(void)
{
    int from = pick_descriptor();
    int to = pick_descriptor();
    off_t from_offset = pick_number(LENGTH_MAX);
    off_t to_offset = pick_number(OFFSET_MAX);

    touch_if(show(copy_file_range(from, &from_offset, to, &to_offset, pick_number(LENGTH_MAX), 0)),
             to);
}

static void do_fsync(void)
{
    show(fsync(pick_descriptor()));
}

static bool is_folder(const struct path *path)
{
    struct stat status;

    return lstat(path->text, &status) == 0 && S_ISDIR(status.st_mode);
}

static void do_rename(void)
{
    static const unsigned all_flags[] = {0, 0, 0, RENAME_NOREPLACE, RENAME_EXCHANGE};
    struct path from = pick_path();
    struct path to = pick_path();
    unsigned flags = ONE_OF(all_flags);

    /* A private volume cannot exchange the host's folders, nor a shared one two treatments. */
    if (flags == RENAME_EXCHANGE && (has_covered_names || is_folder(&from) || is_folder(&to)))
        flags = 0;
    printf(" flags=%u", flags);
    remember_if(show(renameat2(AT_FDCWD, from.text, AT_FDCWD, to.text, flags)), &to);
}

static void do_link(void)
{
    struct path from = pick_path();
    struct path to = pick_path();

    remember_if(show(link(from.text, to.text)), &to);
}

/* No target leads upwards, so none leads out of the tree. */
static void do_symlink(void)
{
    struct path target = pick_path();
    struct path path = pick_path();

    remember_if(show(symlink(target.text, path.text)), &path);
}

static void show_target(const char *path)
{
    char target[PATH_SIZE] = "";

    if (show(readlink(path, target, sizeof target - 1)))
        printf(" %s", target);
}

static void do_readlink(void)
{
    struct path path = pick_path();

    show_target(path.text);
}

static void do_unlink(void)
{
    struct path path = pick_path();

    show(unlink(path.text));
}

static void do_mkdir(void)
{
    struct path path = pick_path();

    remember_if(show(mkdir(path.text, pick_mode() | S_IRWXU)), &path);
}

static void do_rmdir(void)
{
    struct path path = pick_path();

    show(rmdir(path.text));
}

/* A volume refuses set-ID bits on files, by design. */
static void do_chmod(void)
{
    static const mode_t folder_bits[] = {0, S_ISGID, S_ISGID, S_ISVTX};
    struct path path = pick_path();
    mode_t mode = pick_mode();
    struct stat status;

    if (stat(path.text, &status) == 0 && S_ISDIR(status.st_mode))
        mode |= S_IRWXU | folder_bits[pick_number(COUNT_OF(folder_bits))];
    show(chmod(path.text, mode));
}

static void do_fchmod(void)
{
    int fd = pick_descriptor();

    show(fchmod(fd, pick_mode()));
}

static void do_set_times(void)
{
    struct timespec times[2] = {{.tv_nsec = UTIME_OMIT}};

    times[1].tv_sec = pick_number(OLD_TIME_MAX);
    times[1].tv_nsec = pick_number(OLD_TIME_MAX);
    if (below(2)) {
        show(futimens(pick_descriptor(), times));
        return;
    }

    struct path path = pick_path();
    struct stat status;

    if (show(utimensat(AT_FDCWD, path.text, times, AT_SYMLINK_NOFOLLOW)) &&
        show(lstat(path.text, &status)))
        printf(" mtime=%jd", (intmax_t)status.st_mtime);
}

static void do_stat(void)
{
    struct path path = pick_path();
    struct stat status;
    struct stat opened;

    if (!show(below(2) ? stat(path.text, &status) : lstat(path.text, &status)))
        return;
    remember_if(true, &path);
    show_status(&status);
    for (size_t slot = 0; slot < SLOTS; slot++)
        if (fstat(descriptors[slot], &opened) == 0 && opened.st_ino == status.st_ino)
            printf(" is=#%zu", slot);
}

static void do_fstat(void)
{
    struct stat status;

    if (show(fstat(pick_descriptor(), &status)))
        show_status(&status);
}

static int is_no_dot(const struct dirent *entry)
{
    return entry->d_name[0] != '.' || (entry->d_name[1] && strcmp(entry->d_name, "..") != 0);
}

static void show_listing(const char *path)
{
    struct dirent **entries;
    int count = scandir(path, &entries, is_no_dot, alphasort);
    int folder = show(count) ? open(path, O_PATH) : -1;
    struct stat status;

    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        bool agrees = fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
                      status.st_ino == entries[i]->d_ino;

        printf(" %s:%d%s", name, entries[i]->d_type, agrees ? "" : ":another-inode");
        free(entries[i]);
    }
    if (count >= 0)
        free(entries);
    close(folder);
}

static void do_list(void)
{
    struct path path = pick_path();

    show_listing(path.text);
}

/* As a shell does, it stays in a folder that may be moved or removed meanwhile. */
static void do_stay(void)
{
    static int folder = -1;

    if (folder < 0 || below(4) == 0) {
        struct path path = pick_path();

        close(folder);
        show((folder = open(path.text, O_RDONLY | O_DIRECTORY)) < 0 ? -1 : 0);
        return;
    }

    int fd =
        openat(folder, names[pick_number(COUNT_OF(names))], O_WRONLY | O_CREAT | O_APPEND, 0644);

    show(fd < 0 ? fd : write(fd, bytes, fill_bytes()));
    close(fd);
}

static void do_flock(void)
{
    static const int operations[] = {LOCK_SH, LOCK_EX, LOCK_UN};
    int fd = pick_among(SLOTS);

    show(flock(fd, operations[pick_number(COUNT_OF(operations))] | LOCK_NB));
}

static void do_lock_range(void)
{
    static const int commands[] = {F_OFD_SETLK, F_SETLK, F_OFD_GETLK, F_GETLK};
    static const short types[] = {F_RDLCK, F_WRLCK, F_UNLCK};
    int fd = pick_among(SLOTS);
    int command = commands[pick_number(COUNT_OF(commands))];
    bool only_asks = command == F_OFD_GETLK || command == F_GETLK;
    struct flock range = {.l_type = types[pick_number(COUNT_OF(types) - only_asks)]};

    range.l_start = pick_number(10);
    range.l_len = pick_number(5);
    if (show(fcntl(fd, command, &range)) && only_asks)
        printf(range.l_type == F_UNLCK ? " free" : " taken");
}

#define OPERATION(name, weight)  \
    {                            \
#name, do_##name, weight \
    }

static const struct operation {
    const char *name;
    void (*run)(void);
    unsigned weight;
} operations[] = {
    OPERATION(open, 12),     OPERATION(close, 1),      OPERATION(save, 3),
    OPERATION(load, 4),      OPERATION(read, 6),       OPERATION(write, 6),
    OPERATION(seek, 1),      OPERATION(ftruncate, 2),  OPERATION(truncate, 2),
    OPERATION(fallocate, 2), OPERATION(map, 3),        OPERATION(copy_range, 1),
    OPERATION(fsync, 1),     OPERATION(rename, 12),    OPERATION(link, 4),
    OPERATION(symlink, 1),   OPERATION(readlink, 1),   OPERATION(unlink, 9),
    OPERATION(mkdir, 5),     OPERATION(rmdir, 4),      OPERATION(chmod, 3),
    OPERATION(fchmod, 1),    OPERATION(set_times, 3),  OPERATION(stat, 6),
    OPERATION(fstat, 3),     OPERATION(list, 4),       OPERATION(stay, 3),
    OPERATION(flock, 3),     OPERATION(lock_range, 6),
};

/* One file cannot have two treatments, and its locks do not follow it from one to the other. A link
 * may be shadowed where a file is shared. A file that is searched for keys refuses fallocate(). */
static bool is_left_out(void (*run)(void))
{
    return has_covered_names && (run == do_link || run == do_symlink || run == do_flock ||
                                 run == do_lock_range || run == do_fallocate);
}

static const struct operation *pick_operation(void)
{
    for (;;) {
        const struct operation *operation = &ONE_OF(operations);

        if (!is_left_out(operation->run) && below(WEIGHT_MAX) < operation->weight)
            return operation;
    }
}

static void note_folder(ino_t inode)
{
    static ino_t seen[FOLDERS_MAX];
    static size_t count;

    for (size_t i = 0; i < count; i++)
        if (seen[i] == inode)
            printf(" another-folders-inode");
    if (count < COUNT_OF(seen))
        seen[count++] = inode;
}

/* NOLINTNEXTLINE(misc-no-recursion): the tree is a few folders deep */
static void show_tree(const char *path)
{
    struct dirent **entries;
    struct stat status;

    printf("tree %s", path);
    if (lstat(path, &status) < 0) {
        show(-1);
        status.st_mode = 0;
    }
    if (status.st_mode)
        show_status(&status);
    if (S_ISDIR(status.st_mode))
        note_folder(status.st_ino);
    if (S_ISREG(status.st_mode))
        show_content(path);
    if (S_ISLNK(status.st_mode))
        show_target(path);
    putchar('\n');

    int count = S_ISDIR(status.st_mode) ? scandir(path, &entries, is_no_dot, alphasort) : -1;

    for (int i = 0; i < count; i++) {
        char child[PATH_MAX];

        snprintf(child, sizeof child, "%s/%s", path, entries[i]->d_name);
        show_tree(child);
        free(entries[i]);
    }
    if (count >= 0)
        free(entries);
}

static void hold_files(void)
{
    for (char path[PATH_SIZE]; descriptor_count < COUNT_OF(descriptors); descriptor_count++) {
        snprintf(path, sizeof path, "held/%zu", descriptor_count - SLOTS);
        if ((descriptors[descriptor_count] = open(path, O_RDWR)) < 0)
            break;
    }
    printf("held %zu\n", descriptor_count - SLOTS);
}

/* A mapping could not be read. The output so far says which. */
static void end_at_bus_error(int number)
{
    (void)number;
    puts(" = SIGBUS"); /* NOLINT(bugprone-signal-handler,cert-sig30-c): no stdio is interrupted */
    exit(0);           /* NOLINT(bugprone-signal-handler,cert-sig30-c) */
}

int main(int argc, char **argv)
{
    has_covered_names = argc == 4 + COUNT_OF(names);
    if ((argc != 4 && !has_covered_names) || chdir(argv[1]) < 0)
        return 2;
    if (has_covered_names)
        memcpy(names, argv + 4, sizeof names);
    state = strtoull(argv[2], NULL, 10);
    signal(SIGBUS, end_at_bus_error);
    umask(022);
    memset(descriptors, -1, sizeof descriptors);

    unsigned long steps = strtoul(argv[3], NULL, 10);

    if (steps)
        hold_files();
    for (unsigned long step = 0; step < steps; step++) {
        const struct operation *operation = pick_operation();

        printf("%lu %s", step, operation->name);
        operation->run();
        putchar('\n');
    }
    show_tree(".");
    return fflush(stdout) == 0 ? 0 : 1;
}
