/* A Sandboxfile that keyweir found by itself may be a stranger's. */
#include <openssl/sha.h>
#include <stdio.h>

#include "base/file.h"
#include "base/folders.h"
#include "base/text.h"
#include "policy/files/parts.h"
#include "policy/ranges.h"

static bool lies_outside(const char *path, const char *file)
{
    struct path real;
    AUTO_FREE char *folder = strndup(file, (size_t)(strrchr(file, '/') - file));

    return realpath(path, real.text) && !(folder && path_within(real.text, folder));
}

static void add_wish(struct buffer *wishes, const char *what, const char *text)
{
    buffer_printf(wishes, "  %s ", what);
    text_as_ascii(wishes, span_of(text));
    buffer_printf(wishes, "\n");
}

static void list_machine_wishes(const struct sandbox *sandbox, struct buffer *wishes)
{
    const struct machine_spec *machine = &sandbox->machine;
    const struct image_source *image = &machine->image;
    struct address registry;

    if (image->kind == IMAGE_LOCAL && lies_outside(image->path, sandbox->file))
        add_wish(wishes, "use as its image", image->path);
    if (image->kind == IMAGE_NAMED && image_registry_address(image->name, &registry) &&
        address_reach(registry) != REACH_PUBLIC && address_reach(registry) != REACH_LOOPBACK)
        add_wish(wishes, "pull from the private address of", image->name);
    for (size_t i = 0; i < machine->volume_count; i++)
        if (lies_outside(machine->volumes[i].source, sandbox->file))
            add_wish(wishes, machine->volumes[i].is_read_only ? "read" : "read and change",
                     machine->volumes[i].source);
    for (size_t i = 0; i < machine->port_count; i++)
        if (address_reach(machine->ports[i].host.address) != REACH_LOOPBACK)
            add_wish(wishes, "listen for other machines on", machine->ports[i].text);
}

static void list_wishes(const struct sandbox *sandbox, struct buffer *wishes)
{
    const struct policy *policy = sandbox->policy;

    for (size_t i = 0; i < sandbox->secret_count; i++) {
        const struct secret_spec *secret = &sandbox->secrets[i];
        CLEANUP(buffer_free) struct buffer text = {0};

        describe_secret(sandbox, secret, &text);
        if (!secret->is_bare && policy_binding(policy, secret->name)->hosts.first->node->file)
            add_wish(wishes, "send the secret", buffer_text(&text));
    }
    for (const struct rule *rule = policy->allow.first; rule; rule = rule->next)
        if (rule->node->file &&
            (rule_reaches_private(rule) || strcmp(rule->name, HOST_INTERNAL) == 0))
            add_wish(wishes, "reach the private address of", rule->text);
    list_machine_wishes(sandbox, wishes);
}

/* An approval is an empty file, named by the hash of what was approved. The wishes are part of
 * that, since a link or a relative path can change them while the content stays. */
static struct result approval_path(const struct sandbox *sandbox, struct span wishes,
                                   struct path *path, struct error *err)
{
    CLEANUP(buffer_free) struct buffer approved = {0};
    CLEANUP(buffer_free) struct buffer name = {0};
    uint8_t digest[SHA256_DIGEST_LENGTH];

    buffer_add_string(&approved, sandbox->file);
    buffer_add_prefixed(&approved, wishes, 4);
    buffer_add(&approved, sandbox->content);
    if (approved.failed || !SHA256((const uint8_t *)approved.data, approved.len, digest))
        return error_no_memory(err);
    text_as_hex(&name, span_bytes(digest, sizeof digest));
    TRY(folder_ensure(FOLDER_STATE, APPROVALS_FOLDER, path, err));
    return path_format(path, err, "%s/%s", path->text, buffer_text(&name));
}

static bool user_agrees(void)
{
    char answer[16] = "";
    ssize_t len = read(STDIN_FILENO, answer, sizeof answer);
    struct span line = span_bytes(answer, len > 0 ? (size_t)len : 0);
    struct span word = span_trim(span_split(&line, '\n'));

    return span_is_nocase(word, "y") || span_is_nocase(word, "yes");
}

struct result require_approval(const struct sandbox *sandbox, struct error *err)
{
    CLEANUP(buffer_free) struct buffer wishes = {0};
    CLEANUP(buffer_free) struct buffer file = {0};
    struct path path;

    list_wishes(sandbox, &wishes);
    if (wishes.failed)
        return error_no_memory(err);
    if (wishes.len == 0)
        return RESULT_OK;
    TRY(approval_path(sandbox, buffer_span(&wishes), &path, err));
    if (access(path.text, F_OK) == 0)
        return RESULT_OK;
    text_as_ascii(&file, span_of(sandbox->file));
    fprintf(stderr, "keyweir: %s wants to\n%s", buffer_text(&file), buffer_text(&wishes));
    if (!isatty(STDIN_FILENO) || !isatty(STDERR_FILENO))
        return error_usage(err, "that needs your approval, and there is no terminal to ask on; "
                                "read the file, then name it with -f");
    fputs("Allow that, for as long as the file stays as it is? [y/N] ", stderr);
    if (!user_agrees())
        return error_usage(err, "not approved, so nothing was started");
    return file_replace(path.text, SPAN(""), 0600, err);
}
