#include "vm-launcher/inspect/program/objects.h"

#include <dlfcn.h>
#include <git2.h>
#include <sys/resource.h>

#include "vm-launcher/inspect/client.h"

enum {
    /* For unpacked objects. Files that are mapped, as packs are, do not count. */
    HEAP_SIZE_MAX = 512 << 20
};

#define LIBGIT2_FUNCTIONS(X)    \
    X(git_libgit2_init)         \
    X(git_repository_open_bare) \
    X(git_repository_free)      \
    X(git_reference_name_to_id) \
    X(git_commit_lookup)        \
    X(git_commit_tree)          \
    X(git_commit_free)          \
    X(git_tree_entry_bypath)    \
    X(git_tree_entry_id)        \
    X(git_tree_entry_filemode)  \
    X(git_tree_entry_free)      \
    X(git_tree_free)            \
    X(git_blob_lookup)          \
    X(git_blob_rawcontent)      \
    X(git_blob_rawsize)         \
    X(git_blob_free)

/* NOLINTNEXTLINE(bugprone-macro-parentheses): a member's name takes none */
#define DECLARE(name) __typeof__(name) *name;
#define LOOK_UP(name) \
    is_whole &= (libgit2.name = (__typeof__(name) *)dlsym(library, #name)) != NULL;

static struct {
    LIBGIT2_FUNCTIONS(DECLARE)
} libgit2;

static bool limit_memory(void)
{
#ifdef KEYWEIR_SANITIZE
    return true; /* AddressSanitizer has reserved more than any limit. */
#else
    struct rlimit now;

    return getrlimit(RLIMIT_DATA, &now) == 0 &&
           (now.rlim_cur <= HEAP_SIZE_MAX ||
            setrlimit(RLIMIT_DATA,
                      &(struct rlimit){.rlim_cur = HEAP_SIZE_MAX, .rlim_max = HEAP_SIZE_MAX}) == 0);
#endif
}

bool git_objects_load(void)
{
    void *library = dlopen(LIBGIT2_FOLDER "/" LIBGIT2_FILE, RTLD_LAZY);
    bool is_whole = true;

    if (!library)
        return false;
    LIBGIT2_FUNCTIONS(LOOK_UP)
    return is_whole && limit_memory() && libgit2.git_libgit2_init() > 0;
}

static bool read_blob(git_repository *repository, const git_tree_entry *entry, struct buffer *bytes)
{
    git_blob *blob = NULL;
    bool is_read =
        libgit2.git_tree_entry_filemode(entry) != GIT_FILEMODE_LINK &&
        libgit2.git_blob_lookup(&blob, repository, libgit2.git_tree_entry_id(entry)) == 0 &&
        libgit2.git_blob_rawsize(blob) <= INSPECTED_SIZE_MAX;

    if (is_read)
        buffer_add(bytes,
                   span_bytes(libgit2.git_blob_rawcontent(blob), libgit2.git_blob_rawsize(blob)));
    libgit2.git_blob_free(blob);
    return is_read && !bytes->failed;
}

/* Opening it as bare skips the checks of its owner and its extensions. With SHA-256 or reftable,
 * libgit2 then cannot read HEAD. */
bool git_objects_have(const char *git_folder, const char *path, struct buffer *bytes)
{
    git_repository *repository = NULL;
    git_commit *commit = NULL;
    git_tree *tree = NULL;
    git_tree_entry *entry = NULL;
    git_oid head;
    bool has = libgit2.git_repository_open_bare(&repository, git_folder) == 0 &&
               libgit2.git_reference_name_to_id(&head, repository, "HEAD") == 0 &&
               libgit2.git_commit_lookup(&commit, repository, &head) == 0 &&
               libgit2.git_commit_tree(&tree, commit) == 0 &&
               libgit2.git_tree_entry_bypath(&entry, tree, path) == 0 &&
               (!bytes || read_blob(repository, entry, bytes));

    libgit2.git_tree_entry_free(entry);
    libgit2.git_tree_free(tree);
    libgit2.git_commit_free(commit);
    libgit2.git_repository_free(repository);
    return has;
}
