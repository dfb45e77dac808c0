/* Makes the guest's programs trust the run's authority, also those that are installed later. */
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "base/descriptor_path.h"
#include "base/file.h"
#include "base/paths.h"
#include "vm-launcher/guest/guest.h"
#include "vm-launcher/trust_stores.h"

#define HASHED_FOLDER "/etc/ssl/certs"
#define ANCHOR_PREFIX "keyweir-boot-"

enum {
    STORE_SIZE_MAX = 16 << 20,
    SAME_HASH_MAX = 100,
};

/* Returns the folder from which update-ca-certificates or update-ca-trust takes extra certificates.
 * Only one is used, because scripts tell distributions apart by which of these folders exists. */
static const char *anchor_folder(void)
{
    static const struct {
        const char *marker;
        const char *folder;
    } distributions[] = {
        {.marker = "/etc/debian_version", .folder = "/usr/local/share/ca-certificates"},
        {.marker = "/etc/zypp", .folder = "/etc/pki/trust/anchors"},
        {.marker = "/etc/pki/trust", .folder = "/etc/pki/trust/anchors"},
        {.marker = "/etc/pki/ca-trust", .folder = "/etc/pki/ca-trust/source/anchors"},
        {.marker = "/etc/pki/rpm-gpg", .folder = "/etc/pki/ca-trust/source/anchors"},
        {.marker = "/etc/ca-certificates/trust-source",
         .folder = "/etc/ca-certificates/trust-source/anchors"},
    };

    for (size_t i = 0; i < COUNT_OF(distributions); i++)
        if (access(distributions[i].marker, F_OK) == 0)
            return distributions[i].folder;
    return distributions[0].folder; /* Alpine's too */
}

bool trust_is_link_to_anchor(const char *path)
{
    struct path target = {0};

    return readlink(path, target.text, sizeof target.text - 1) > 0 &&
           strstr(target.text, ANCHOR_PREFIX);
}

/* A kept disk still has the certificates of its last run, and the hash links to them. */
static void remove_old_anchors(const char *folder)
{
    CLEANUP(globfree) glob_t links = {0};
    CLEANUP(globfree) glob_t anchors = {0};
    struct path pattern;

    snprintf(pattern.text, sizeof pattern.text, "%s/" ANCHOR_PREFIX "[0-9]*.crt", folder);
    if (glob(pattern.text, 0, NULL, &anchors) != 0)
        return;
    TEXTS_FOREACH (path, anchors.gl_pathv)
        unlink(path);
    if (glob(HASHED_FOLDER "/*", GLOB_NOSORT, NULL, &links) == 0)
        TEXTS_FOREACH (path, links.gl_pathv)
            if (trust_is_link_to_anchor(path))
                unlink(path);
}

/* Adds the certificates that the image or its user installed, such as a development server's. */
static void add_local_anchors(const char *folder, struct buffer *bundle)
{
    CLEANUP(arena_free) struct arena arena = {0};

    TEXTS_FOREACH (name, folder_list(&arena, folder)) {
        CLEANUP(buffer_free) struct buffer pem = {0};
        const char *path = arena_printf(&arena, "%s/%s", folder, name);
        struct error ignored;
        struct stat status;

        if (stat(path, &status) < 0 || !S_ISREG(status.st_mode) ||
            result_failed(file_read(path, STORE_SIZE_MAX, &pem, &ignored)) ||
            !span_find(buffer_span(&pem), SPAN("-----BEGIN CERTIFICATE-----")) ||
            span_find(buffer_span(&pem), SPAN("PRIVATE KEY-----")))
            continue;
        buffer_add(bundle, buffer_span(&pem));
        buffer_add(bundle, SPAN("\n"));
    }
}

/* Writes through a distribution's link, because all such links must keep leading to the one store
 * that its tool generates. */
static struct result put_store(const char *path, struct span content, struct error *err)
{
    struct path real;
    bool is_system_store = realpath(path, real.text) &&
                           (path_within(real.text, "/etc") || path_within(real.text, "/var"));

    return files_put(is_system_store ? real.text : path, content, err);
}

static struct result put_stores(const struct guest_plan *plan, const char *folder,
                                struct error *err)
{
    CLEANUP(buffer_free) struct buffer bundle = {0};

    add_local_anchors(folder, &bundle);
    buffer_add(&bundle, plan->ca_bundle);
    if (bundle.failed)
        return error_no_memory(err);
    TRY(put_store(GUEST_CA_BUNDLE, buffer_span(&bundle), err));
    TEXTS_FOREACH (path, system_bundles)
        if (strcmp(path, GUEST_CA_BUNDLE) != 0 && access(path, F_OK) == 0)
            TRY(put_store(path, buffer_span(&bundle), err));
    TEXTS_FOREACH (path, java_stores)
        if (access(path, F_OK) == 0)
            TRY(put_store(path, plan->java_store, err));
    TEXTS_FOREACH (path, chromium_policies)
        TRY(files_put(path, plan->chromium_policy, err));
    return RESULT_OK;
}

/* Makes the hash link through which OpenSSL finds a certificate when it has no bundle. */
static struct result link_by_hash(const char *anchor, uint32_t hash, struct error *err)
{
    struct path link;

    for (unsigned i = 0; i < SAME_HASH_MAX; i++) {
        TRY(path_format(&link, err, HASHED_FOLDER "/%08x.%u", hash, i));
        if (symlink(anchor, link.text) == 0)
            return RESULT_OK;
        if (errno != EEXIST)
            break;
    }
    return error_errno(err, "cannot make %s", link.text);
}

static struct result put_anchors(const struct guest_plan *plan, const char *folder,
                                 struct error *err)
{
    struct cursor in = cursor_over(plan->anchors);

    for (unsigned i = 0; in.rest.len; i++) {
        uint32_t hash = cursor_u32(&in);
        struct path anchor;

        TRY(path_format(&anchor, err, "%s/" ANCHOR_PREFIX "%u.crt", folder, i));
        TRY(files_put(anchor.text, cursor_prefixed(&in, 4), err));
        TRY(link_by_hash(anchor.text, hash, err));
    }
    return RESULT_OK;
}

struct result trust_set_up(const struct guest_plan *plan, struct error *err)
{
    const char *folder = anchor_folder();

    remove_old_anchors(folder);
    /* A store may have to grow, and a disk that is full must still boot. */
    if (result_failed(put_stores(plan, folder, err)) && errno != ENOSPC)
        return RESULT_FAILED;
    return files_ignore_failure(put_anchors(plan, folder, err));
}

void trust_restore_bundle(const struct guest_plan *plan)
{
    struct error ignored;

    TEXTS_FOREACH (volume, plan->volumes)
        if (path_within(GUEST_CA_BUNDLE, volume))
            return; /* the folder is the host's */
    if (access(GUEST_CA_BUNDLE, F_OK) < 0 && errno == ENOENT &&
        result_failed(files_put(GUEST_CA_BUNDLE, plan->ca_bundle, &ignored)))
        unlink(GUEST_CA_BUNDLE); /* to try again, once the disk has room */
}

/* Opens the trust store of the JDK whose bin/java or bin/keytool the process runs. Java 8 has it in
 * jre/. */
static int open_java_store(pid_t pid)
{
    static const char *const stores[] = {"../lib/security/cacerts", "../jre/lib/security/cacerts",
                                         NULL};
    struct path program = {0};
    char link[32];

    snprintf(link, sizeof link, "/proc/%d/exe", pid);
    if (readlink(link, program.text, sizeof program.text - 1) < 0 ||
        !(span_ends_with(span_of(program.text), SPAN("/bin/java")) ||
          span_ends_with(span_of(program.text), SPAN("/bin/keytool"))))
        return -1;
    *strrchr(program.text, '/') = '\0';

    AUTO_CLOSE int folder = open(program.text, O_PATH | O_CLOEXEC);
    int store = -1;

    /* A link leads to the system's store, which has the authority already. */
    TEXTS_FOREACH (path, stores)
        if (store < 0)
            store = openat(folder, path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    return store;
}

/* The store must not be in a volume, where it is the host's file. Nor may it be a hard link to
 * another user's file. */
static bool may_replace(int store, const struct stat *status, pid_t pid)
{
    struct statfs system;
    struct stat process;
    char path[32];

    snprintf(path, sizeof path, "/proc/%d", pid);
    return S_ISREG(status->st_mode) && fstatfs(store, &system) == 0 &&
           system.f_type != FUSE_SUPER_MAGIC && stat(path, &process) == 0 &&
           (status->st_nlink == 1 || process.st_uid == 0 || process.st_uid == status->st_uid);
}

void trust_update_java_store(const struct guest_plan *plan, pid_t pid)
{
    CLEANUP(buffer_free) struct buffer old = {0};
    AUTO_CLOSE int store = open_java_store(pid);
    struct error ignored;
    struct stat status;
    const struct descriptor_path path = descriptor_path_of(store);

    if (store < 0 || fstat(store, &status) < 0 || !may_replace(store, &status, pid))
        return;
    if (result_failed(file_read(path.text, STORE_SIZE_MAX, &old, &ignored)) ||
        span_find(buffer_span(&old), plan->authority))
        return;

    AUTO_CLOSE int fd = open(path.text, O_WRONLY | O_CLOEXEC);

    /* Space is reserved first, so that a full disk leaves the old store intact. The times are
     * restored, because Bazel refuses its own JDK if a file's time has changed. */
    if (fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, (off_t)plan->java_store.len) == 0 &&
        !result_failed(fd_write_all(fd, plan->java_store)) &&
        ftruncate(fd, (off_t)plan->java_store.len) == 0)
        futimens(fd, (struct timespec[]){status.st_atim, status.st_mtim});
}
