/* How a run's shadows are stored. The file server writes them; `diff` and `apply` read them.
 *
 * Each run has a folder, changes/ID in the state folder, which holds:
 *
 *   plan              a name-value list: `version`, and the fields of vm-launcher/shadows/plan.h
 *   guest/            all that the file server may write
 *     files/N/PATH    the guest's own copy of PATH in volume N, or a whiteout
 *     redacted/HASH   what the guest was shown of a redacted file; it never changes, and an origin
 *                     gives its HASH, here in hexadecimal
 *     origins         a journal of what the host had at each path when the guest took it over, and
 *                     of the folders that the guest has renamed since
 *     removed-N       shadows whose folder the host has removed; nothing reads them
 *     rules           `rule` fields of cover_rules_encode(), appended for the repositories that the
 *                     server meets during the run; it may be missing
 *   applied           a journal like `origins`, of what `apply` has left at each path of the host
 *   wanted            an empty file, there while `apply` or `fetch` has something to take
 *   expiring          an empty file, there in its place once nothing is left to take
 *
 * The guest sees files/N laid over the volume, and folders of the same path are merged. A volume
 * that is a single file has the file files/N. */
#pragma once

#include <sys/stat.h>

#include "base/nvlist.h"
#include "base/sha256.h"

#define CHANGES_FOLDER "changes"
#define SHADOWS_PLAN "plan"
#define SHADOWS_GUEST "guest"
#define SHADOWS_FILES "files"
#define SHADOWS_REDACTED "redacted"
#define SHADOWS_ORIGINS "origins"
#define SHADOWS_RULES "rules"
#define SHADOWS_APPLIED "applied"
#define SHADOWS_WANTED "wanted"
#define SHADOWS_EXPIRING "expiring"

/* A whiteout stands for a file or a whole folder that the guest has removed. Its mode is one that
 * the guest cannot give to a file. */
#define WHITEOUT_MODE (S_IFSOCK | S_ISVTX)

enum {
    SHADOWS_VERSION = 1,
    SHADOWS_KEPT_DAYS = 7,      /* of a store that is expiring */
    SHADOWS_FILE_MAX = 1 << 30, /* bytes of the plan or a journal */
    /* Of a file whose bytes are hashed for its origin. */
    ORIGIN_HASHED_SIZE_MAX = 16 << 20,
};

static inline bool is_whiteout(mode_t mode)
{
    return S_ISSOCK(mode) && mode & S_ISVTX;
}

/* What the guest had been shown at a path. */
enum origin_view {
    VIEW_AS_IS,
    VIEW_REDACTED,
    VIEW_HIDDEN,
    VIEW_LAST = VIEW_HIDDEN
};

/* The journal has one when the guest replaces, changes or removes something that the host has. The
 * last for a path counts. A shadow without one was made where the host had nothing. A folder has
 * one only if the guest removed it or changed its mode, and then each thing that it removed from
 * the folder has its own. */
struct shadow_origin {
    const char *path; /* "N/PATH", as it was then */
    enum origin_view view;
    struct sha256 redacted_copy; /* with VIEW_REDACTED */
    mode_t mode;
    uint64_t size;
    uint64_t inode;
    uint64_t changed_ns; /* st_ctim */
    /* Of a small file's bytes or a link's target. It is missing for a file that was only removed.
     */
    bool has_hash;
    struct sha256 hash;
};

/* The guest has renamed a shared folder that holds shadows. The earlier origins within it now
 * belong to their new paths. */
struct folder_move {
    const char *from;
    const char *to;
};

/* The journal is a name-value list, with a nested list for each origin and each move. */
void origin_encode(struct buffer *out, const struct shadow_origin *origin);
void folder_move_encode(struct buffer *out, struct folder_move move);
/* Each takes the next record off `journal` if it is of its kind, and borrows its paths. Both are
 * false at the end, and at a record that is malformed or was cut short by a crash. */
bool origin_take(struct span *journal, struct shadow_origin *origin);
bool folder_move_take(struct span *journal, struct folder_move *move);

struct redacted_name {
    char text[2 * SHA256_SIZE + 1];
};

struct redacted_name redacted_name_of(const struct sha256 *copy);
