#include "supervisor/modes/export.h"

#include "base/file.h"
#include "base/text.h"
#include "control/directory.h"
#include "supervisor/environment.h"
#include "supervisor/trust.h"

struct result export_file(const struct path *folder, const char *name, struct span content,
                          struct arena *arena, const char **path, struct error *err)
{
    *path = arena_printf(arena, "%s/%s", folder->text, name);
    return arena->failed ? error_no_memory(err) : file_replace(*path, content, 0644, err);
}

static void add_variable(const char *variable, enum env_file_syntax syntax, struct buffer *file)
{
    struct span value = span_of(variable);
    struct span name = span_split(&value, '=');

    if (syntax == ENV_FILE_PLAIN && strpbrk(variable, "\r\n")) {
        notice("%.*s has a line break, which an env file cannot hold; take it from \"env\"",
               SPAN_FORMAT(name));
        return;
    }
    buffer_printf(file, "%.*s=", SPAN_FORMAT(name));
    if (syntax == ENV_FILE_SHELL)
        text_for_shell(file, value);
    else
        buffer_add(file, value);
    buffer_add(file, SPAN("\n"));
}

static void describe_variables(const char *const *env, struct arena *arena,
                               struct control_attachment *description)
{
    struct control_pair *pairs = arena_alloc(arena, texts_count(env) * sizeof *pairs);

    TEXTS_FOREACH (variable, pairs ? env : NULL) {
        struct span value = span_of(variable);
        const char *name = arena_string(arena, span_split(&value, '='));

        pairs[description->env_count++] =
            (struct control_pair){.name = name, .value = arena_string(arena, value)};
    }
    description->env = pairs;
}

struct result export_files(struct supervisor *supervisor, enum env_file_syntax syntax,
                           struct control_attachment *description, struct path *folder,
                           struct error *err)
{
    CLEANUP(buffer_free) struct buffer bundle = {0};
    CLEANUP(buffer_free) struct buffer file = {0};
    struct path given;
    const char **env;

    TRY(supervisor_spec(supervisor)->launch->export
            ? path_format(&given, err, "%s", supervisor_spec(supervisor)->launch->export)
            : control_files_path((struct control_address){.id = supervisor_spec(supervisor)->id},
                                 &given, err));
    TRY(folder_make(given.text, 0755, err));
    if (!realpath(given.text, folder->text))
        return error_errno(err, "cannot open %s", given.text);
    if (supervisor_identity(supervisor)->file &&
        realpath(supervisor_identity(supervisor)->file, given.text) &&
        path_within(given.text, folder->text))
        return error_usage(err, "the identity holds the CA's key, and the sandbox sees the export "
                                "folder; keep them apart");
    fd_add_content(supervisor_roots(supervisor), &bundle);
    authority_add_certificate(supervisor_authority(supervisor), &bundle);
    TRY(environment_make(supervisor, NULL,
                         arena_printf(supervisor_arena(supervisor), "%s/ca.pem", folder->text),
                         &env, err));
    TEXTS_FOREACH (variable, env)
        add_variable(variable, syntax, &file);
    describe_variables(env, supervisor_arena(supervisor), description);
    if (bundle.failed || file.failed)
        return error_no_memory(err);
    TRY(export_file(folder, "ca.pem", buffer_span(&bundle), supervisor_arena(supervisor),
                    &description->ca_file, err));
    return export_file(folder, "env", buffer_span(&file), supervisor_arena(supervisor),
                       &description->env_file, err);
}
