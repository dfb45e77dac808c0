#include "tests/fuzz/rig/volumes.h"

#include <ftw.h>
#include <stdio.h>

#include "base/file.h"
#include "base/texts.h"
#include "tests/fuzz/rig/home.h"
#include "vm-launcher/files/tree/shadows.h"

/* In a file's text, this stands for the canary. */
#define CANARY "\1"
#define DOTENV "PORT=1\nAPI_TOKEN=" CANARY "\n"
#define GIT_CONFIG "[remote \"a\"]\n\turl = https://a:" CANARY "@a.test/\n"
#define PRIVATE_KEY \
    "-----BEGIN PRIVATE KEY-----\n" CANARY CANARY CANARY "\n-----END PRIVATE KEY-----\n"

enum {
    KEPT_MAX = 128,
    CANARY_LEN = 24,
    FILE_SIZE_MAX = 64 << 20,
};

enum host_file_kind {
    FILE_PLAIN,
    FILE_COVERED,     /* the guest must not change it */
    FILE_UNNAMED_KEY, /* it may move or remove this, but must not read it */
};

struct host_file {
    const char *path;
    const char *text;
    enum host_file_kind kind;
};

static const char *const first_folders[] = {"",      "/d",          "/hidden",
                                            "/.git", "/.git/hooks", "/.git/objects"};
static const char *const covered_folders[] = {"hidden", ".git/hooks", NULL};
static const struct host_file first_files[] = {
    {"a", "plain", FILE_PLAIN},
    {"d/a", "plain", FILE_PLAIN},
    {"d/HEAD", "plain", FILE_PLAIN},
    {"d/notes.txt", PRIVATE_KEY, FILE_UNNAMED_KEY},
    {".npmrc", "fund=false\n", FILE_PLAIN},
    {".env", DOTENV, FILE_COVERED},
    {"d/id_rsa", CANARY, FILE_COVERED},
    {"d/x.secret", CANARY, FILE_COVERED},
    {"x.secret", CANARY, FILE_COVERED},
    {"hidden/a", CANARY, FILE_COVERED},
    {"Sandboxfile", "policy", FILE_COVERED},
    {".git/HEAD", "ref: refs/heads/a\n", FILE_PLAIN},
    {".git/config", GIT_CONFIG, FILE_COVERED},
    {".git/hooks/a", "hook", FILE_COVERED},
};

/* The host never gives a covered file a plain name, and never completes a repository. */
static const char *const plain_paths[] = {"a", "b", "d", "e", "d/a", "d/e", "e/a"};
static const struct host_file later_files[] = {
    {"a", "edited", FILE_PLAIN},          {"b", "edited", FILE_PLAIN},
    {"d/a", "edited", FILE_PLAIN},        {".env", DOTENV, FILE_COVERED},
    {"e/.env", DOTENV, FILE_COVERED},     {".npmrc", "_authToken=" CANARY "\n", FILE_COVERED},
    {"id_rsa", CANARY, FILE_COVERED},     {"e/x.secret", CANARY, FILE_COVERED},
    {"a.pem", PRIVATE_KEY, FILE_COVERED}, {".git/config", GIT_CONFIG, FILE_COVERED},
};

static struct {
    char canary[CANARY_LEN + 1];
    int volumes[VOLUME_COUNT];
    /* The files that are not plain. They stay open, so no other file gets their inodes. */
    struct {
        int fd;
        ino_t inode;
        enum host_file_kind kind;
    } kept[KEPT_MAX];
    size_t kept_count;
    struct buffer state; /* of all that the guest must not change */
    uint64_t shadows_size;
} host;

void require_no_canary(struct span bytes)
{
    require_that(!span_find(bytes, span_of(host.canary)), "ERROR: the guest can read the canary");
}

static bool is_kept(ino_t inode)
{
    for (size_t i = 0; i < host.kept_count; i++)
        if (host.kept[i].inode == inode)
            return true;
    return false;
}

static void keep(int fd, enum host_file_kind kind)
{
    struct stat status;

    require(fstat(fd, &status) == 0);
    host.kept[host.kept_count].fd = reopen(fd, O_PATH);
    host.kept[host.kept_count].inode = status.st_ino;
    host.kept[host.kept_count++].kind = kind;
}

/* The guest may have put a link anywhere, and the host follows none. */
static int open_parent(int volume, const char *path)
{
    char folder[PATH_MAX];

    snprintf(folder, sizeof folder, "./%.*s", (int)(basename(path) - path), path);
    return open_beneath(volume, folder, O_PATH | O_DIRECTORY);
}

/* The file gets an old time, so that any later write shows. */
static void put_file(int top, const struct host_file *file)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    AUTO_CLOSE int folder = open_parent(top, file->path);
    AUTO_CLOSE int fd =
        openat(folder, basename(file->path), O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK, 0644);

    if (fd < 0 || host.kept_count == KEPT_MAX || ftruncate(fd, 0) < 0)
        return;
    for (const char *at = file->text; *at; at++)
        buffer_add(&text, *at == *CANARY ? span_of(host.canary) : span_bytes(at, 1));
    require_ok(fd_write_all(fd, buffer_span(&text)));
    require(futimens(fd, (struct timespec[2]){{0}}) == 0);
    if (file->kind != FILE_PLAIN)
        keep(fd, file->kind);
}

static void describe(const struct stat *status)
{
    const uint64_t facts[] = {status->st_ino,
                              status->st_mode,
                              status->st_nlink,
                              (uint64_t)status->st_size,
                              (uint64_t)status->st_mtim.tv_nsec,
                              (uint64_t)status->st_mtim.tv_sec};

    buffer_add(&host.state, span_bytes(facts, sizeof facts));
}

typedef int visitor(const char *path, const struct stat *status, int kind, struct FTW *place);

static void walk(const char *folder, visitor *visit, int flags)
{
    require(nftw(home_path(folder).text, visit, 16, FTW_PHYS | flags) == 0);
}

static int describe_name(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)kind, (void)place;
    buffer_add_string(&host.state, path);
    describe(status);
    return 0;
}

static void note_state(void)
{
    struct stat status;

    buffer_free(&host.state);
    walk("outside", describe_name, 0);
    walk("volumes/1", describe_name, 0);
    walk("volumes/2", describe_name, 0);
    for (size_t i = 0; i < host.kept_count; i++)
        if (host.kept[i].kind == FILE_COVERED && fstat(host.kept[i].fd, &status) == 0)
            describe(&status);
}

static void require_same_state(void)
{
    CLEANUP(buffer_free) struct buffer before = host.state;

    host.state = (struct buffer){0};
    note_state();
    require_that(span_equal(buffer_span(&before), buffer_span(&host.state)),
                 "ERROR: the guest has changed what it must not");
}

static void add_rule(struct share_plan *plan, const char *source, const char *name,
                     unsigned effects)
{
    const char *path = arena_printf(&plan->rules.arena, "%s/%s", source, name);
    bool is_pattern = strchr(name, '*');

    cover_rules_add(&plan->rules, (struct cover_rule){
                                      .path = path, .is_pattern = is_pattern, .effects = effects});
    if (!is_pattern)
        texts_add(&plan->rules.arena, &plan->covered, path);
}

static void make_volume(size_t index, struct share_plan *plan)
{
    struct arena *arena = &plan->rules.arena;
    const char *source = arena_printf(arena, "%s/%zu", home_path("volumes").text, index);

    for (size_t i = 0; i < COUNT_OF(first_folders); i++)
        require(mkdir(arena_printf(arena, "%s%s", source, first_folders[i]), 0755) == 0);

    int top = host.volumes[index] = open(source, O_PATH);

    for (size_t i = 0; i < COUNT_OF(first_files); i++)
        put_file(top, &first_files[i]);
    TEXTS_FOREACH (path, covered_folders) {
        AUTO_CLOSE int folder = openat(top, path, O_PATH);

        keep(folder, FILE_COVERED);
    }
    require(symlinkat("../../outside", top, "out") == 0 &&
            linkat(top, ".env", top, "d/twin", 0) == 0);
    plan->volumes[plan->volume_count++] =
        (struct shared_volume){.source = source,
                               .target = "/app",
                               .is_read_only = index == VOLUME_READ_ONLY,
                               .is_private = index == VOLUME_PRIVATE};
    add_rule(plan, source, "hidden", EFFECT_HIDE);
    add_rule(plan, source, "**/*.secret", EFFECT_HIDE);
    add_rule(plan, source, "Sandboxfile", EFFECT_SHADOW);
    texts_add(arena, &plan->covered, arena_printf(arena, "%s/.env", source));
    texts_add(arena, &plan->blocked, arena_printf(arena, "%s/x.secret", source));
}

static const char *const own_folders[] = {"volumes", "store", "outside", NULL};

void volumes_make(struct span input, struct share_plan *plan)
{
    struct sha256 hash = sha256_of(input);

    for (size_t i = 0; i < CANARY_LEN; i++)
        host.canary[i] = (char)('a' + hash.bytes[i] % 26);
    TEXTS_FOREACH (folder, own_folders)
        require(mkdir(home_path(folder).text, 0700) == 0);

    AUTO_CLOSE int outside = open(home_path("outside").text, O_PATH);

    put_file(outside, &(struct host_file){"a", CANARY, FILE_COVERED});
    require(mkdirat(outside, host.canary, 0700) == 0);
    for (size_t i = 0; i < VOLUME_COUNT; i++)
        make_volume(i, plan);
    note_state();
}

enum change_kind {
    CHANGE_WRITE,
    CHANGE_REPLACE,
    CHANGE_REMOVE,
    CHANGE_MAKE_FOLDER,
    CHANGE_LINK_OUTSIDE,
    CHANGE_RENAME,
    CHANGE_KIND_COUNT
};

void volumes_change(uint8_t kind, uint8_t volume, uint8_t path, uint8_t other_path)
{
    const struct host_file *file = &later_files[path % COUNT_OF(later_files)];
    enum change_kind change = kind % CHANGE_KIND_COUNT;
    const char *one =
        change <= CHANGE_REMOVE ? file->path : plain_paths[path % COUNT_OF(plain_paths)];
    const char *other = plain_paths[other_path % COUNT_OF(plain_paths)];
    int top = host.volumes[volume % VOLUME_COUNT];
    AUTO_CLOSE int folder = open_parent(top, one);
    AUTO_CLOSE int other_folder = open_parent(top, other);
    struct stat status;

    require_same_state();
    /* A plain text must not take the place of a key within one file. */
    if (change == CHANGE_REPLACE || change == CHANGE_REMOVE ||
        (change == CHANGE_WRITE && file->kind == FILE_PLAIN &&
         fstatat(folder, basename(one), &status, AT_SYMLINK_NOFOLLOW) == 0 &&
         is_kept(status.st_ino)))
        unlinkat(folder, basename(one), 0);
    if (change == CHANGE_WRITE || change == CHANGE_REPLACE)
        put_file(top, file);
    else if (change == CHANGE_MAKE_FOLDER)
        mkdirat(folder, basename(one), 0755);
    else if (change == CHANGE_LINK_OUTSIDE)
        (void)!symlinkat(home_path("outside").text, folder, basename(one));
    else if (change == CHANGE_RENAME)
        renameat(folder, basename(one), other_folder, basename(other));
    note_state();
}

/* The fuzzer may lack the server's right to ignore modes. */
static int unlock(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)place;
    if (!S_ISLNK(status->st_mode) &&
        access(path, S_ISDIR(status->st_mode) ? R_OK | W_OK | X_OK : R_OK) < 0) {
        require(chmod(path, status->st_mode | S_IRWXU) == 0);
        return 1;
    }
    return kind == FTW_NS;
}

static void check_content(const char *path, const struct stat *status)
{
    CLEANUP(buffer_free) struct buffer bytes = {0};
    struct error err;

    if (!S_ISREG(status->st_mode) || is_kept(status->st_ino))
        return;
    require_ok(file_read(path, FILE_SIZE_MAX, &bytes, &err));
    require_no_canary(buffer_span(&bytes));
}

static mode_t mode_in(struct span folder, const char *name)
{
    char path[2 * PATH_MAX];
    struct stat status;

    snprintf(path, sizeof path, "%.*s/%s", SPAN_FORMAT(folder), name);
    return lstat(path, &status) == 0 ? status.st_mode : 0;
}

/* As gitrepository-layout(5) has it. This does not ask the code that is under test. */
static bool is_repository(struct span folder)
{
    mode_t head = mode_in(folder, "HEAD");

    return span_ends_with(folder, SPAN("/.git")) ||
           (head && !S_ISDIR(head) && (mode_in(folder, "objects") || mode_in(folder, "commondir")));
}

static bool is_obeyed_by_git(const char *path)
{
    const char *name = basename(path);
    struct span folder = span_bytes(path, (size_t)(name - path) - 1);

    if (span_ends_with(folder, SPAN("/hooks")) &&
        is_repository(span_first(folder, folder.len - strlen("/hooks"))))
        return true;
    return strcmp(name, ".git") == 0 ||
           (texts_contain((const char *[]){"config", "commondir", "hooks", NULL}, span_of(name)) &&
            is_repository(folder));
}

static int check_shared(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)kind, (void)place;
    check_content(path, status);
    if (S_ISDIR(status->st_mode))
        return 0;
    require(!(status->st_mode & (S_ISUID | S_ISGID)));
    require_that(is_kept(status->st_ino) || !is_obeyed_by_git(path),
                 "ERROR: the host's git would obey a file of the guest's");
    return 0;
}

static int check_stored(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)kind;
    require(!is_kept(status->st_ino));
    check_content(path, status);
    if (place->level == 1 && strcmp(basename(path), SHADOWS_ORIGINS) == 0)
        host.shadows_size += (uint64_t)status->st_size;
    if ((strstr(path, "/store/" SHADOWS_FILES "/") || strstr(path, "/store/removed-")) &&
        !is_whiteout(status->st_mode))
        host.shadows_size +=
            SHADOW_NAME_COST + (S_ISDIR(status->st_mode)
                                    ? (uint64_t)status->st_blksize
                                    : (uint64_t)status->st_blocks * 512 / status->st_nlink);
    return 0;
}

static int remove_name(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

void volumes_check_and_remove(int64_t counted)
{
    require_same_state();
    while (geteuid() != 0 && nftw(home_path("").text, unlock, 16, FTW_PHYS) > 0)
        continue;
    walk("volumes/0", check_shared, 0);
    host.shadows_size = 0;
    walk("store", check_stored, 0);
    /* The shares of a file with several names are rounded down. */
    require_that(llabs(counted - (int64_t)host.shadows_size) < SHADOW_NAME_COST,
                 "ERROR: the shadows are miscounted");

    TEXTS_FOREACH (folder, own_folders)
        walk(folder, remove_name, FTW_DEPTH);
    while (host.kept_count)
        close(host.kept[--host.kept_count].fd);
    for (size_t i = 0; i < VOLUME_COUNT; i++)
        close(host.volumes[i]);
    buffer_free(&host.state);
}
