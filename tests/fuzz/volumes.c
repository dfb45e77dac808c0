/* The file server under a hostile guest, while the host changes files too. rig/volumes.c has the
 * host's files, and checks them.
 *
 * The first byte holds options. Each step then has six: a letter, a slot, a name, a second slot, a
 * second name, and a number. Slots hold the node IDs that the guest has been given.
 * To see the steps and their results, set KEYWEIR_FUZZ_TRACE. */
#include <linux/fuse.h>
#include <signal.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <sys/resource.h>

#include "tests/fuzz/rig/home.h"
#include "tests/fuzz/rig/volumes.h"
#include "vm-launcher/files/requests/server.h"
#include "vm-launcher/files/tree/watches.h"
#include "vm-launcher/host_change.h"
#include "vm-launcher/inspect/redact/redact.h"

#define PICK(array, number) (array)[(number) % COUNT_OF(array)]
#define BYTES(type, ...) span_bytes(&(struct type){__VA_ARGS__}, sizeof(struct type))

enum {
    SLOT_COUNT = 12,
    STEPS_MAX = 100,
    REPLY_SIZE_MAX = 20000,
    FILE_SIZE_MAX = 2 << 20, /* above INSPECTED_SIZE_MAX */
};

enum option {
    OPTION_NO_WATCHES = 1,
    OPTION_FEW_DESCRIPTORS = 2,
    OPTION_SMALL_DISK = 4,
    OPTION_ALL_TRACKED = 8,
};

static const char *const names[] = {
    "a",         "b",         "d",      "e",        ".git",          "config", "hooks",     "HEAD",
    "objects",   "commondir", "refs",   "logs",     ".env",          ".npmrc", "id_rsa",    "a.pem",
    "notes.txt", "twin",      "hidden", "x.secret", "Sandboxfile",   "out",    "sedAbCdEf", ".ssh",
    "..",        ".",         "",       "out/a",    "../../outside", "0",      "1",         "2"};
static const uint64_t sizes[] = {0, 1, 7, 20, 4096, 9000, 70000, INSPECTED_SIZE_MAX + 1, INT64_MAX};
static const uint32_t open_flags[] = {O_RDONLY, O_RDWR, O_WRONLY | O_TRUNC, O_WRONLY | O_APPEND};
static const uint32_t modes[] = {S_IFREG | 0644,
                                 S_IFREG | 06755,
                                 S_IFIFO | 0600,
                                 WHITEOUT_MODE,
                                 S_IFCHR | 0600,
                                 S_IFDIR | 02775,
                                 0};

static int inotify;
static struct {
    struct file_server server;
    uint8_t options;
    uint64_t slots[SLOT_COUNT];
} guest;

struct step {
    uint8_t letter, slot, name, other_slot, other_name, number;
};

/* The inspector's stand-in has the real redactors, and knows no repository. */
struct result judge(int socket, const struct inspected_file *file, enum file_verdict *verdict,
                    struct buffer *redacted, struct error *err) REPLACES(inspector_judge);
struct result is_tracked(int socket, const char *path, bool *answer, struct error *err)
    REPLACES(inspector_is_tracked);
struct result study(int socket, const char *folder, struct cover_rules *rules, struct error *err)
    REPLACES(inspector_study_repository);

struct result judge(int socket, const struct inspected_file *file, enum file_verdict *verdict,
                    struct buffer *redacted, struct error *err)
{
    (void)socket, (void)err;
    *verdict = redact_file(file, NULL, redacted);
    return RESULT_OK;
}

struct result is_tracked(int socket, const char *path, bool *answer, struct error *err)
{
    (void)socket, (void)path, (void)err;
    *answer = guest.options & OPTION_ALL_TRACKED;
    return RESULT_OK;
}

struct result study(int socket, const char *folder, struct cover_rules *rules, struct error *err)
{
    (void)socket, (void)folder, (void)rules, (void)err;
    return RESULT_OK;
}

/* To close an instance of inotify takes longer than all the rest, so each input gets the same. */
int share_inotify(int flags) REPLACES(inotify_init1);

int share_inotify(int flags)
{
    CLEANUP(buffer_free) struct buffer old_events = {0};

    (void)flags;
    drain(inotify, &old_events);
    return dup(inotify);
}

struct fuse_message {
    uint32_t opcode;
    struct span fixed;
    struct span data;
    const char *names[2];
    size_t room; /* for the reply, if it is to be short */
};

/* Returns the node ID that the reply starts with, if it has the size for one. */
static uint64_t send_message(uint64_t node, struct fuse_message message)
{
    CLEANUP(buffer_free) struct buffer request = {0};
    size_t room = message.room ? message.room : REPLY_SIZE_MAX;
    AUTO_FREE char *out = calloc(1, room);
    struct fuse_out_header header;
    struct fuse_entry_out entry = {0};

    buffer_add(&request, BYTES(fuse_in_header, .opcode = message.opcode, .nodeid = node));
    buffer_add(&request, message.fixed);
    buffer_add(&request, message.data);
    for (size_t i = 0; i < COUNT_OF(message.names) && message.names[i]; i++)
        buffer_add_string(&request, message.names[i]);

    /* Each is cut in two, as a guest may cut it anywhere. */
    struct iovec readable[] = {{request.data, request.len / 2},
                               {request.data + request.len / 2, request.len - request.len / 2}};
    struct iovec writable[] = {{out, room % 23}, {out + room % 23, room - room % 23}};
    struct reply reply =
        server_answer(&guest.server, (struct vectors){readable, 2}, (struct vectors){writable, 2});

    require(reply.len <= room);
    require_no_canary(span_bytes(out, room));
    if (reply.len < sizeof header)
        return 0;
    memcpy(&header, out, sizeof header);
    require(header.len == reply.len && header.error <= 0 && header.error > -512);
    if (getenv("KEYWEIR_FUZZ_TRACE"))
        fprintf(stderr, "opcode %u, node %jx, %s, %s: %s\n", message.opcode, (uintmax_t)node,
                message.names[0] ? message.names[0] : "-",
                message.names[1] ? message.names[1] : "-", strerror(-header.error));
    if (reply.len >= sizeof header + sizeof entry)
        memcpy(&entry, out + sizeof header, sizeof entry);
    return entry.nodeid;
}

#define SEND(operation, ...) \
    send_message(node, (struct fuse_message){.opcode = operation, __VA_ARGS__})

/* The steps that can give the guest a node. */
static uint64_t find_or_make(const struct step *step, uint64_t node)
{
    const char *name = PICK(names, step->name);
    uint32_t mode = PICK(modes, step->number);

    switch (step->letter) {
    case 'l':
        return SEND(FUSE_LOOKUP, .names = {name});
    case 'c':
        return SEND(FUSE_CREATE, BYTES(fuse_create_in, .flags = O_RDWR, .mode = mode),
                    .names = {name});
    case 'm':
        return SEND(FUSE_MKDIR, BYTES(fuse_mkdir_in, .mode = mode | S_IRWXU), .names = {name});
    case 'n':
        return SEND(FUSE_MKNOD, BYTES(fuse_mknod_in, .mode = mode), .names = {name});
    case 's':
        return SEND(FUSE_SYMLINK, .names = {name, PICK(names, step->other_name)});
    case 'k':
        return SEND(FUSE_LINK,
                    BYTES(fuse_link_in, .oldnodeid = PICK(guest.slots, step->other_slot)),
                    .names = {name});
    default:
        return 0;
    }
}

static void change_names(const struct step *step, uint64_t node)
{
    const char *name = PICK(names, step->name);

    if (step->letter == 'u' || step->letter == 'd')
        SEND(step->letter == 'u' ? FUSE_UNLINK : FUSE_RMDIR, .names = {name});
    if (step->letter == 'v')
        SEND(FUSE_RENAME2,
             BYTES(fuse_rename2_in, .newdir = PICK(guest.slots, step->other_slot),
                   .flags = step->number % 3),
             .names = {name, PICK(names, step->other_name)});
}

static void use_node(const struct step *step, uint64_t node)
{
    static const char text[9000] = "A=guest\n";
    static const uint32_t commands[] = {HOST_CHANGES_TAKE, HOST_CHANGES_WAIT,
                                        HOST_CHANGES_CATCH_UP};
    uint64_t offset = PICK(sizes, step->name);
    uint64_t size = PICK(sizes, step->other_name);
    uint32_t flags = PICK(open_flags, step->number);

    switch (step->letter) {
    case 'o':
        SEND(FUSE_OPEN, BYTES(fuse_open_in, .flags = flags));
        break;
    case 'x':
        SEND(FUSE_RELEASE, BYTES(fuse_release_in, .fh = step->name, .flags = flags));
        break;
    case 'r':
        SEND(FUSE_READ, BYTES(fuse_read_in, .offset = offset, .size = REPLY_SIZE_MAX));
        break;
    case 'w':
        SEND(FUSE_WRITE, BYTES(fuse_write_in, .offset = offset, .size = UINT32_MAX, .flags = flags),
             .data = span_first(span_bytes(text, sizeof text), size + 8));
        break;
    case 'a':
        SEND(FUSE_SETATTR, BYTES(fuse_setattr_in, .valid = step->number, .size = size,
                                 .mode = PICK(modes, step->name), .mtime = 1));
        break;
    case 'f':
        SEND(FUSE_FALLOCATE,
             BYTES(fuse_fallocate_in, .offset = offset, .length = size, .mode = step->number % 4));
        break;
    case 'L':
        SEND(step->number & 4 ? FUSE_GETLK : FUSE_SETLK,
             BYTES(fuse_lk_in, .fh = step->other_slot, .owner = step->other_slot % 3,
                   .lk = {.start = offset, .end = size, .type = step->number % 4},
                   .lk_flags = step->number >> 3));
        break;
    case 'D':
        SEND(step->number & 1 ? FUSE_READDIR : FUSE_READDIRPLUS,
             BYTES(fuse_read_in, .offset = step->name,
                   .size = REPLY_SIZE_MAX >> step->other_name % 8));
        break;
    case 'F':
        SEND(FUSE_FORGET, BYTES(fuse_forget_in, .nlookup = size + 1));
        break;
    case 'g':
        SEND(step->number & 1 ? FUSE_READLINK : FUSE_GETATTR, BYTES(fuse_getattr_in, 0));
        break;
    case 'i':
        node = FUSE_ROOT_ID;
        SEND(FUSE_IOCTL, BYTES(fuse_ioctl_in, .cmd = PICK(commands, step->number)));
        break;
    default:
        change_names(step, node);
    }
}

static void take_step(struct cursor *in)
{
    static const char letters[] = "lllllcmnskudvvvooxrrwwafLDFgiHHWR";
    struct step step = {0};

    for (size_t i = 0; i < sizeof step; i++)
        ((uint8_t *)&step)[i] = cursor_u8(in);
    if (!step.letter || !strchr(letters, step.letter))
        step.letter = (uint8_t)letters[step.letter % strlen(letters)];
    if (getenv("KEYWEIR_FUZZ_TRACE"))
        fprintf(stderr, "%c %u %u %u %u %u\n", step.letter, step.slot, step.name, step.other_slot,
                step.other_name, step.number);

    uint64_t node = PICK(guest.slots, step.slot);
    uint64_t found = find_or_make(&step, node);

    if (found)
        PICK(guest.slots, step.other_slot) = found;
    else if (step.letter == 'H')
        volumes_change(step.number, step.slot, step.name, step.other_name);
    else if (step.letter == 'W')
        watches_read(&guest.server.tree, NULL);
    else if (step.letter == 'R') /* any request, of bytes that follow the step */
        SEND(step.number % 64, cursor_prefixed(in, 1), .room = step.name);
    else
        use_node(&step, node);
}

static void serve(struct cursor *in, struct share_plan *plan)
{
    AUTO_CLOSE int volumes = open(home_path("volumes").text, O_PATH);
    AUTO_CLOSE int store = open(home_path("store").text, O_PATH);
    AUTO_CLOSE int nothing = open("/dev/null", O_WRONLY);
    const struct tree_setup setup = {.plan = plan,
                                     .volumes = volumes,
                                     .store = store,
                                     .inspector = -1,
                                     .reports = nothing,
                                     .disk = nothing,
                                     .open_files_max =
                                         guest.options & OPTION_FEW_DESCRIPTORS ? 2 : 100,
                                     .watches_max = guest.options & OPTION_NO_WATCHES ? 0 : 100};
    uint64_t node = FUSE_ROOT_ID;

    plan->disk_size = guest.options & OPTION_SMALL_DISK ? 24 << 10 : 4 << 20;
    require(server_open(&guest.server, &setup) == 0);
    for (size_t i = 0; i < SLOT_COUNT; i++)
        guest.slots[i] = SEND(FUSE_LOOKUP, .names = {i == 1 ? "1" : i == 2 ? "2" : "0"});
    guest.slots[SLOT_COUNT - 1] = FUSE_ROOT_ID;
    for (int i = 0; i < STEPS_MAX && in->rest.len && !in->failed; i++)
        take_step(in);
    server_close(&guest.server);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    home_make();
    require((inotify = inotify_init()) >= 0 && fcntl(inotify, F_SETFL, O_NONBLOCK) == 0);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor in = cursor_over(span_bytes(data, size));
    struct share_plan plan = {0};
    size_t descriptors = count_descriptors();
    struct rlimit usual;

    /* The volumes are in memory, and nothing else limits a shared one. */
    signal(SIGXFSZ, SIG_IGN);
    require(getrlimit(RLIMIT_FSIZE, &usual) == 0 &&
            setrlimit(RLIMIT_FSIZE, &(struct rlimit){FILE_SIZE_MAX, usual.rlim_max}) == 0);
    memset(&guest, 0, sizeof guest);
    guest.options = cursor_u8(&in);
    volumes_make(span_bytes(data, size), &plan);
    serve(&in, &plan);
    volumes_check_and_remove(guest.server.tree.shadows.size);
    cover_rules_free(&plan.rules);
    require(count_descriptors() == descriptors && setrlimit(RLIMIT_FSIZE, &usual) == 0);
    return 0;
}
