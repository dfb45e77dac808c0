#include "supervisor/identity.h"

#include <fcntl.h>
#include <sys/file.h>

#include "base/base64.h"
#include "base/file.h"
#include "supervisor/supervisor_private.h"

#define DAMAGED "%s is damaged; remove its folder to start with a new identity"

enum {
    VERSION = 1,
    FILE_SIZE_MAX = 16 << 20
};

static struct result read_kept(struct identity *identity, struct error *err)
{
    CLEANUP(buffer_free) struct buffer text = {0};

    if (access(identity->file, F_OK) < 0) {
        identity->kept = json_pack("{s:i}", "v", VERSION);
        identity->placeholders.format = PLACEHOLDERS_OF_IDENTITY;
        return identity->kept ? RESULT_OK : error_no_memory(err);
    }
    TRY(file_read(identity->file, FILE_SIZE_MAX, &text, err));
    identity->kept = json_loads(buffer_text(&text), 0, NULL);

    json_int_t version = json_integer_value(json_object_get(identity->kept, "v"));

    if (version > VERSION)
        return error_usage(err, "%s is from a later keyweir; use that one", identity->file);
    if (version != VERSION ||
        result_failed(placeholder_store_read(&identity->placeholders, &identity->arena,
                                             json_object_get(identity->kept, "secrets"),
                                             PLACEHOLDERS_OF_IDENTITY)) ||
        !json_is_string(json_object_get(identity->kept, "authority")))
        return error_usage(err, DAMAGED, identity->file);
    return identity->arena.failed ? error_no_memory(err) : RESULT_OK;
}

struct result identity_open(struct identity *identity, const char *folder, struct error *err)
{
    struct path path;

    TRY(folder_make(folder, 0700, err));
    TRY(path_format(&path, err, "%s/names", folder));

    AUTO_CLOSE int names = open(path.text, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600);

    if (names < 0)
        return error_errno(err, "cannot write %s", path.text);
    if (flock(names, LOCK_EX | LOCK_NB) < 0)
        return error_usage(err, "a running keyweir has the identity in %s; stop that one first",
                           folder);
    TRY(path_format(&path, err, "%s/reused-names", folder));

    AUTO_CLOSE int reused = open(path.text, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

    if (reused < 0)
        return error_errno(err, "cannot write %s", path.text);
    TRY(path_format(&path, err, "%s/identity.json", folder));
    if (!(identity->file = strdup(path.text)))
        return error_no_memory(err);
    identity->names = fd_move(&names);
    identity->reused = fd_move(&reused);
    return read_kept(identity, err);
}

static json_t *ranges_of(const struct host_config *config)
{
    return json_pack("[ss]", prefix_text(config->stand_ins[FAMILY_IPV4]).text,
                     prefix_text(config->stand_ins[FAMILY_IPV6]).text);
}

static struct result check_ranges(struct supervisor *supervisor, struct error *err)
{
    const struct identity *identity = &supervisor->identity;
    const json_t *kept_ranges = json_object_get(identity->kept, "stand_ins");
    json_auto_t *ranges = ranges_of(supervisor->spec->config);

    if (kept_ranges && !json_equal(kept_ranges, ranges))
        return error_usage(err,
                           "%s was made with other stand_ins; set them as they were, or remove its "
                           "folder",
                           identity->file);
    return RESULT_OK;
}

struct result identity_restore(struct supervisor *supervisor, struct error *err)
{
    const char *authority =
        json_string_value(json_object_get(supervisor->identity.kept, "authority"));
    CLEANUP(buffer_free) struct buffer bytes = {0};

    if (!supervisor->identity.file)
        return RESULT_OK;
    if (authority &&
        (!base64_decode(&bytes, span_of(authority)) ||
         result_failed(authority_decode(buffer_span(&bytes), &supervisor->authority, err))))
        return error_usage(err, DAMAGED, supervisor->identity.file);
    TRY(secret_store_restore(supervisor_secrets(supervisor), &supervisor->identity.placeholders,
                             err));
    return check_ranges(supervisor, err);
}

struct result identity_save(struct supervisor *supervisor, struct error *err)
{
    struct identity *identity = &supervisor->identity;
    json_t *kept = identity->kept;
    CLEANUP(buffer_free) struct buffer authority = {0};
    CLEANUP(buffer_free) struct buffer encoded = {0};

    if (!supervisor->identity.file)
        return RESULT_OK;
    authority_encode(supervisor->authority, &authority);
    base64_encode(&encoded, buffer_span(&authority));

    int failures = json_object_set_new(kept, "authority", json_string(buffer_text(&encoded))) +
                   json_object_set_new(kept, "stand_ins", ranges_of(supervisor->spec->config));

    secret_store_save(supervisor_secrets(supervisor), &identity->placeholders, &identity->arena);
    failures +=
        json_object_set_new(kept, "secrets", placeholder_store_write(&identity->placeholders));

    AUTO_FREE char *text = json_dumps(kept, 0);

    if (failures || identity->arena.failed || authority.failed || encoded.failed || !text)
        return error_no_memory(err);
    return file_replace(supervisor->identity.file, span_of(text), 0600, err);
}

void identity_close(struct identity *identity)
{
    json_decref(identity->kept);
    if (identity->file) {
        close(identity->names);
        close(identity->reused);
    }
    free(identity->file);
    arena_free(&identity->arena);
    *identity = (struct identity){0};
}
