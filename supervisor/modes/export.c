#include "supervisor/modes/export.h"

#include "base/file.h"
#include "base/text.h"
#include "control/socket.h"
#include "supervisor/environment.h"
#include "supervisor/trust.h"

struct result export_file(const struct path *folder, const char *name, struct span content,
                          json_t *description, const char *key, struct error *err)
{
    struct path path;

    TRY(path_format(&path, err, "%s/%s", folder->text, name));
    TRY(file_replace(path.text, content, 0644, err));
    return json_object_set_new(description, key, json_text(path.text)) < 0 ? error_no_memory(err)
                                                                           : RESULT_OK;
}

static void add_variable(const char *variable, bool for_shell, json_t *map, struct buffer *file)
{
    struct span value = span_of(variable);
    struct span name = span_split(&value, '=');

    file->failed |=
        json_object_setn_new(map, name.data, name.len, json_text(variable + name.len + 1)) < 0;
    if (!for_shell && strpbrk(variable, "\r\n")) {
        notice("%.*s has a line break, which an env file cannot hold; take it from \"env\"",
               SPAN_FORMAT(name));
        return;
    }
    buffer_printf(file, "%.*s=", SPAN_FORMAT(name));
    if (for_shell)
        text_for_shell(file, value);
    else
        buffer_add(file, value);
    buffer_add(file, SPAN("\n"));
}

struct result export_files(struct supervisor *supervisor, bool for_shell, json_t *description,
                           struct path *folder, struct error *err)
{
    CLEANUP(buffer_free) struct buffer bundle = {0};
    CLEANUP(buffer_free) struct buffer file = {0};
    json_auto_t *map = json_object();
    struct path given;
    const char **env;

    TRY(supervisor_spec(supervisor)->launch->export
            ? path_format(&given, err, "%s", supervisor_spec(supervisor)->launch->export)
            : control_files_folder(supervisor_spec(supervisor)->id, &given, err));
    TRY(folder_make(given.text, 0755, err));
    if (!realpath(given.text, folder->text))
        return error_errno(err, "cannot open %s", given.text);
    if (supervisor->identity.file && realpath(supervisor->identity.file, given.text) &&
        path_within(given.text, folder->text))
        return error_usage(err, "the identity holds the CA's key, and the sandbox sees the export "
                                "folder; keep them apart");
    fd_add_content(supervisor->roots, &bundle);
    authority_add_certificate(supervisor->authority, &bundle);
    TRY(environment_make(supervisor, NULL,
                         arena_printf(supervisor_arena(supervisor), "%s/ca.pem", folder->text),
                         &env, err));
    TEXTS_FOREACH (variable, env)
        add_variable(variable, for_shell, map, &file);
    if (bundle.failed || file.failed || json_object_set(description, "env", map) < 0)
        return error_no_memory(err);
    TRY(export_file(folder, "ca.pem", buffer_span(&bundle), description, "ca_file", err));
    return export_file(folder, "env", buffer_span(&file), description, "env_file", err);
}
