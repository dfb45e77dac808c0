/* A Sandboxfile that keyweir found by itself may be a stranger's.
 *
 * Each approval is a file in a folder that is named by the hash of the Sandboxfile's path. It has
 * the format's version, the approved rules as a line of JSON, and then a line for each thing of the
 * host's that was granted. Those are listed as resolved, since a link can change them while the
 * Sandboxfile stays. A sandbox may start if one approval covers all that it is granted. */
#include <stdio.h>

#include "base/file.h"
#include "base/folders.h"
#include "base/sha256.h"
#include "base/text.h"
#include "policy/files/approval.h"
#include "policy/files/rules_json.h"
#include "policy/files/sections.h"
#include "policy/files/widening.h"
#include "policy/ranges.h"

#define FORMAT_LINE "keyweir approval 2"
#define NAMED_AGENT "run, with your keys, login and settings, the agent "
#define ANY_AGENT \
    "be the sandbox of the agent that you start, which gets your keys, login and settings"
#define READ "read "
#define READ_AND_CHANGE "read and change "

enum {
    APPROVAL_SIZE_MAX = 64 << 20
};

/* What a sandbox's file grants. */
struct grants {
    struct arena arena;
    const char **resources; /* each says what it may do with a thing of the host's */
    const char **sources;   /* the same for where its secrets come from */
    bool is_trusted;        /* by `keyweir trust`, which also lets `keyweir agent` use the file */
    struct buffer listing;  /* for the user; empty if nothing needs approval */
    struct buffer approval;
    struct path folder;
    struct path file;
};

static void grants_free(struct grants *grants)
{
    arena_free(&grants->arena);
    buffer_free(&grants->listing);
    buffer_free(&grants->approval);
}

static bool lies_outside(const char *path, const char *file)
{
    struct path real;
    AUTO_FREE char *folder = strndup(file, (size_t)(strrchr(file, '/') - file));

    return realpath(path, real.text) && !(folder && path_within(real.text, folder));
}

static const char *resolved(struct grants *grants, const char *path)
{
    struct path real;

    return realpath(path, real.text) ? arena_printf(&grants->arena, "%s", real.text) : path;
}

/* Backslashes are doubled, so that two different objects never give the same line. */
static void add_line(struct grants *grants, const char ***list, const char *verb,
                     const char *object)
{
    CLEANUP(buffer_free) struct buffer unambiguous = {0};
    CLEANUP(buffer_free) struct buffer line = {0};

    replace_all(&unambiguous, span_of(object), SPAN("\\"), SPAN("\\\\"));
    text_as_ascii(&line, buffer_span(&unambiguous));
    texts_add(&grants->arena, list, arena_printf(&grants->arena, "%s%s", verb, buffer_text(&line)));
    grants->arena.failed |= unambiguous.failed || line.failed;
}

static void add_resource(struct grants *grants, const char *verb, const char *object)
{
    add_line(grants, &grants->resources, verb, object);
}

static void list_image(const struct sandbox *sandbox, struct grants *grants)
{
    const struct image_source *image = &sandbox->machine.image;
    struct address registry;

    if (image->kind == IMAGE_NONE || !image->node->file)
        return;
    if (image->kind == IMAGE_LOCAL && lies_outside(image->path, sandbox->file))
        add_resource(grants, "use as its image ", resolved(grants, image->path));
    /* Not the engine's name, since a rebuild may move the image to the other one. */
    if (image->engine)
        add_resource(grants, "use from podman's or Docker's store the image ", image->name);
    else if (image->kind == IMAGE_NAMED && image_registry_address(image->name, &registry) &&
             address_reach(registry) != REACH_PUBLIC && address_reach(registry) != REACH_LOOPBACK)
        add_resource(grants, "pull from the private address of ", image->name);
}

/* What the command line adds has no file, and needs no approval. */
static void list_resources(const struct sandbox *sandbox, struct grants *grants)
{
    const struct machine_spec *machine = &sandbox->machine;

    /* Also if the command line names the agent: the file still says what it runs in, and may reach.
     */
    if (sandbox->agent && sandbox->agent->node)
        add_resource(grants, NAMED_AGENT, sandbox->agent->name);
    else if (sandbox->agent)
        add_resource(grants, ANY_AGENT, "");
    list_image(sandbox, grants);
    for (size_t i = 0; i < machine->volume_count; i++)
        if (machine->volumes[i].node->file &&
            lies_outside(machine->volumes[i].source, sandbox->file))
            add_resource(grants, volume_changes_host(&machine->volumes[i]) ? READ_AND_CHANGE : READ,
                         machine->volumes[i].source);
    for (size_t i = 0; i < machine->port_count; i++)
        if (machine->ports[i].node->file &&
            address_reach(machine->ports[i].host.address) != REACH_LOOPBACK)
            add_resource(grants, "listen for other machines on ",
                         endpoint_text(machine->ports[i].host).text);
    TEXTS_FOREACH (path, sandbox->expose)
        add_resource(grants, "lift the cover from ", resolved(grants, path));
    TEXTS_FOREACH (pattern, sandbox->expose_patterns)
        add_resource(grants, "lift the cover from what matches ", pattern);
    TEXTS_FOREACH (name, sandbox->expose_variables)
        add_resource(grants, "get the real value of $", name);
}

static void list_sources(const struct sandbox *sandbox, struct grants *grants)
{
    static const char *const kinds[] = {[SECRET_FROM_ENV] = "env",
                                        [SECRET_FROM_FILE] = "file",
                                        [SECRET_FROM_DOTENV] = "dotenv",
                                        [SECRET_FROM_VAULT] = "vault"};

    for (size_t i = 0; i < sandbox->secret_count; i++) {
        const struct secret_spec *secret = &sandbox->secrets[i];
        const struct secret_place *from = &secret->from;
        const char *verb =
            arena_printf(&grants->arena, "take %s from %s:", secret->name, kinds[from->source]);
        const char *location =
            from->source == SECRET_FROM_FILE || from->source == SECRET_FROM_DOTENV
                ? resolved(grants, from->location)
                : from->location;

        /* Where a link leads is shown, since the secret's own line names only the link. */
        if (secret_node(sandbox, secret->name)->file)
            add_line(grants,
                     strcmp(location, from->location) ? &grants->resources : &grants->sources, verb,
                     location);
    }
}

/* What the user adds on the command line needs no approval. */
static bool needs_approval(const struct widening *widening)
{
    return widening->touches_host && (!widening->node || widening->node->file);
}

static struct result add_digest(struct path *path, const char *folder, struct span bytes,
                                struct error *err)
{
    CLEANUP(buffer_free) struct buffer name = {0};
    struct sha256 digest = sha256_of(bytes);

    text_as_hex(&name, sha256_span(&digest));
    if (!*buffer_text(&name))
        return error_no_memory(err);
    return path_format(path, err, "%s/%s", folder, buffer_text(&name));
}

struct result approval_folder(const char *file, struct path *folder, struct error *err)
{
    TRY(folder_path(FOLDER_STATE, APPROVALS_FOLDER, folder, err));
    return add_digest(folder, folder->text, span_of(file), err);
}

static struct result list_grants(const struct sandbox *sandbox, struct grants *grants,
                                 struct error *err)
{
    list_resources(sandbox, grants);
    list_sources(sandbox, grants);
    for (const struct widening *widening = widenings_find(NULL, sandbox, &grants->arena); widening;
         widening = widening->next) {
        if (!needs_approval(widening))
            continue;
        buffer_printf(&grants->listing, "  ");
        text_as_ascii(&grants->listing, span_of(widening->text));
        buffer_printf(&grants->listing, "\n");
    }
    buffer_printf(&grants->approval, FORMAT_LINE "\n");
    sandbox_print_file_rules(sandbox, &grants->approval);
    buffer_printf(&grants->approval, "\n");
    TEXTS_FOREACH (line, grants->sources)
        buffer_printf(&grants->approval, "%s\n", line);
    TEXTS_FOREACH (line, grants->resources) {
        buffer_printf(&grants->listing, "  %s\n", line);
        buffer_printf(&grants->approval, "%s\n", line);
    }
    if (grants->is_trusted)
        buffer_printf(&grants->approval, ANY_AGENT "\n");
    if (grants->arena.failed || grants->listing.failed || grants->approval.failed)
        return error_no_memory(err);
    if (grants->listing.len == 0 && !grants->is_trusted)
        return RESULT_OK;
    TRY(approval_folder(sandbox->file, &grants->folder, err));
    return add_digest(&grants->file, grants->folder.text, buffer_span(&grants->approval), err);
}

/* The path that follows `verb` in the line, or nothing. */
static struct span path_after(struct span line, const char *verb)
{
    struct span path = span_after(line, strlen(verb));

    return span_starts_with(line, span_of(verb)) && span_starts_with(path, SPAN("/")) ? path
                                                                                      : SPAN("");
}

static bool lies_below(struct span path, struct span folder)
{
    return path.len && folder.len && span_starts_with(path, folder) &&
           (folder.len == 1 || path.len == folder.len || path.data[folder.len] == '/');
}

/* A volume covers the folders below it, and a writable one covers reading them. */
static bool line_covers(struct span approved, struct span wanted)
{
    struct span writable = path_after(approved, READ_AND_CHANGE);

    return span_equal(approved, wanted) ||
           (span_is(wanted, ANY_AGENT) && span_starts_with(approved, SPAN(NAMED_AGENT))) ||
           lies_below(path_after(wanted, READ_AND_CHANGE), writable) ||
           lies_below(path_after(wanted, READ), writable) ||
           lies_below(path_after(wanted, READ), path_after(approved, READ));
}

static bool lines_cover(struct span approved, const char *const *wanted)
{
    TEXTS_FOREACH (line, wanted) {
        bool is_covered = false;

        for (struct span rest = approved; rest.len && !is_covered;)
            is_covered = line_covers(span_split(&rest, '\n'), span_of(line));
        if (!is_covered)
            return false;
    }
    return true;
}

/* An approval that cannot be read, or no longer loads, approves nothing. */
static bool approval_covers(const char *path, const struct sandbox *sandbox,
                            const struct host_config *config, const struct grants *grants)
{
    CLEANUP(buffer_free) struct buffer bytes = {0};
    CLEANUP(sandbox_free) struct sandbox approved = {0};
    struct error ignored;

    if (result_failed(file_read(path, APPROVAL_SIZE_MAX, &bytes, &ignored)))
        return false;

    struct span lines = buffer_span(&bytes);
    struct span format = span_split(&lines, '\n');
    struct span rules = span_split(&lines, '\n');

    if (!span_is(format, FORMAT_LINE) || !lines_cover(lines, grants->sources) ||
        !lines_cover(lines, grants->resources) ||
        result_failed(sandbox_load_rules(rules, config, &approved, &ignored)))
        return false;
    for (const struct widening *widening = widenings_find(&approved, sandbox, &approved.arena);
         widening; widening = widening->next)
        if (needs_approval(widening))
            return false;
    return !approved.arena.failed;
}

static bool is_approved(const struct sandbox *sandbox, const struct host_config *config,
                        struct grants *grants)
{
    if (access(grants->file.text, F_OK) == 0)
        return true;
    TEXTS_FOREACH (name, folder_list(&grants->arena, grants->folder.text))
        if (approval_covers(arena_printf(&grants->arena, "%s/%s", grants->folder.text, name),
                            sandbox, config, grants))
            return true;
    return false;
}

static struct result save_approval(const struct grants *grants, struct error *err)
{
    TRY(folder_make(grants->folder.text, 0700, err));
    return file_replace(grants->file.text, buffer_span(&grants->approval), 0600, err);
}

static bool user_agrees(void)
{
    char answer[16] = "";
    ssize_t len = read(STDIN_FILENO, answer, sizeof answer);
    struct span line = span_bytes(answer, len > 0 ? (size_t)len : 0);
    struct span word = span_trim(span_split(&line, '\n'));

    return span_is_nocase(word, "y") || span_is_nocase(word, "yes");
}

bool approval_can_ask(void)
{
    return isatty(STDIN_FILENO) && isatty(STDERR_FILENO);
}

struct result approval_ask(const char *question, const char *other_way, struct error *err)
{
    if (!approval_can_ask())
        return error_usage(err,
                           "that needs your approval, and there is no terminal to ask on; "
                           "read the file, then %s",
                           other_way);
    fprintf(stderr, "%s [y/N] ", question);
    return user_agrees() ? RESULT_OK : error_usage(err, "not approved, so nothing was started");
}

struct result require_approval(const struct sandbox *sandbox, const struct host_config *config,
                               struct error *err)
{
    CLEANUP(grants_free) struct grants grants = {0};
    CLEANUP(buffer_free) struct buffer file = {0};

    /* Whoever can write to the system folder can also write the host configuration. The sidecar's
     * image reads its Sandboxfile from that folder. */
    if (path_within(sandbox->file, SYSTEM_FOLDER))
        return RESULT_OK;
    TRY(list_grants(sandbox, &grants, err));
    if (grants.listing.len == 0 || is_approved(sandbox, config, &grants))
        return RESULT_OK;
    text_as_ascii(&file, span_of(sandbox->file));
    fprintf(stderr, "keyweir: %s wants to\n%s", buffer_text(&file), buffer_text(&grants.listing));
    TRY(approval_ask("Allow that, for as long as the file asks for no more?",
                     sandbox->agent && !sandbox->agent->node
                         ? "run 'keyweir trust', name it with -f, or leave it out with --no-file"
                         : "run 'keyweir trust' or name it with -f",
                     err));
    return save_approval(&grants, err);
}

struct result approve_sandbox(const struct sandbox *sandbox, struct buffer *out, struct error *err)
{
    CLEANUP(grants_free) struct grants grants = {.is_trusted = true};

    TRY(list_grants(sandbox, &grants, err));
    if (grants.listing.len == 0)
        buffer_printf(out, "%s needs no approval\n", sandbox->name);
    else
        buffer_printf(out, "%s may\n%s", sandbox->name, buffer_text(&grants.listing));
    return save_approval(&grants, err);
}

static bool has_all(const char *const *list, const char *const *wanted)
{
    TEXTS_FOREACH (line, wanted)
        if (!texts_contain(list, span_of(line)))
            return false;
    return true;
}

struct result approval_extend(const struct sandbox *before, const struct sandbox *after,
                              const struct host_config *config, struct error *err)
{
    CLEANUP(grants_free) struct grants old = {0};
    CLEANUP(grants_free) struct grants extended = {0};

    TRY(list_grants(before, &old, err));
    TRY(list_grants(after, &extended, err));
    /* A sandbox may have changed a link between the two readings. */
    if (extended.listing.len == 0 || (old.listing.len && !is_approved(before, config, &old)) ||
        !has_all(old.resources, extended.resources) || !has_all(old.sources, extended.sources))
        return RESULT_OK;
    return save_approval(&extended, err);
}
