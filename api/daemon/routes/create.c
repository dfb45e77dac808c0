/* The route that starts a sandbox. It checks what the request asks for beside the Sandboxfile. The
 * supervisor checks the Sandboxfile against the tenant's grants. */
#include "api/daemon/common/call.h"
#include "api/daemon/common/sandboxfile.h"
#include "api/daemon/common/startup.h"
#include "api/daemon/routes/table.h"
#include "policy/files/grant_advice.h"
#include "policy/files/values.h"
#include "vault/sources/source.h"

enum {
    LABELS_MAX = 32,
    LABEL_LEN_MAX = 512,
};

/* The path of a file in the new sandbox's folder of files. */
static struct result file_path(const struct daemon_request *request, const char *name,
                               const char **path, struct error *err)
{
    struct path folder;

    TRY(control_files_path(request_sandbox(request), &folder, err));
    *path = arena_printf(request->arena, "%s/%s", folder.text, name);
    return RESULT_OK;
}

static struct result read_attachment(struct daemon_request *request, const struct tenant *tenant,
                                     struct control_launch *launch, struct error *err)
{
    const json_t *wanted = json_field(request->body, "attach");
    const json_t *owner = json_field(wanted, "owner");
    struct control_launch_attachment *attachment = arena_alloc(request->arena, sizeof *attachment);

    TRY(json_shape_check(wanted, "\"attach\"", "s:netns s:tap i:owner s:address", err));
    if (json_field(request->body, "engine") || json_field(request->body, "disk"))
        return error_usage(err,
                           "\"engine\" and \"disk\" are a microVM's; remove them, or \"attach\"");
    if (!attachment)
        return error_no_memory(err);
    launch->attachment = attachment;
    *attachment = (struct control_launch_attachment){
        .netns = json_field_text(wanted, "netns"),
        .tap = json_field_text(wanted, "tap"),
        .owner = owner ? arena_printf(request->arena, "%lld", json_integer_value(owner)) : NULL,
        .address = json_field_text(wanted, "address"),
    };
    if (attachment->netns &&
        (attachment->netns[0] != '/' || !tenant_grants(tenant->namespaces, attachment->netns)))
        return error_with_code(
            err, ERROR_NOT_GRANTED,
            "that namespace is not granted; leave it out to have one made, or %s",
            advice_on_grant(tenant, "namespaces", attachment->netns).text);
    if (attachment->tap && !tenant_grants(tenant->taps, attachment->tap))
        return error_with_code(err, ERROR_NOT_GRANTED, "that device's name is not granted; %s",
                               advice_on_grant(tenant, "taps", attachment->tap).text);
    if (!attachment->netns && !attachment->tap)
        return file_path(request, "netns", &attachment->netns, err);
    return RESULT_OK;
}

static struct result read_machine(struct daemon_request *request, const struct tenant *tenant,
                                  struct control_launch *launch, struct error *err)
{
    launch->engine = json_field_text(request->body, "engine");
    launch->disk = json_field_text(request->body, "disk");
    if (launch->disk && !tenant->may_persist)
        return error_with_code(err, ERROR_NOT_GRANTED, "kept disks are not granted; %s",
                               advice_on_grant(tenant, "persist", "true").text);
    return RESULT_OK;
}

static struct result read_labels(struct daemon_request *request, const char *const **list,
                                 struct error *err)
{
    json_t *labels = json_field(request->body, "labels");
    const char **texts = NULL;
    const char *name;
    json_t *value;

    json_object_foreach (labels, name, value) {
        if (json_object_size(labels) > LABELS_MAX || !*name || strchr(name, '=') ||
            !json_is_string(value) || strlen(name) + json_string_length(value) > LABEL_LEN_MAX)
            return error_usage(
                err, "\"labels\" takes up to %d strings of %d bytes, under names with no '='",
                LABELS_MAX, LABEL_LEN_MAX);
        texts_add(request->arena, &texts,
                  arena_printf(request->arena, "%s=%s", name, json_string_value(value)));
    }
    *list = texts;
    return RESULT_OK;
}

static struct result read_values(struct daemon_request *request, const char *const **list,
                                 struct error *err)
{
    const char **texts = NULL;
    const char *name;
    json_t *given;

    json_object_foreach (json_field(request->body, "values"), name, given) {
        struct span value = span_of(json_string_value(given));

        if (!is_variable_name(name) || !json_is_string(given))
            return error_usage(err, "\"values\" maps the names of secrets to strings");
        TRY(secret_value_clean(&value, name, "\"values\"", err));
        texts_add(request->arena, &texts,
                  arena_printf(request->arena, "%s=%.*s", name, SPAN_FORMAT(value)));
    }
    *list = texts;
    return RESULT_OK;
}

/* The supervisor would find a broken host configuration too, but its detailed error would then
 * reach the tenant. */
static struct result check_host_config(struct daemon_request *request, struct error *err)
{
    CLEANUP(host_config_free) struct host_config config = {0};

    if (!result_failed(host_config_load(request->daemon->settings->config, &config, err)))
        return RESULT_OK;
    notice("no sandbox can start: %s", err->text);
    return error_with_code(err, ERROR_UNAVAILABLE,
                           "the host's configuration is invalid; tell its administrator");
}

static struct result answer_created(struct daemon_request *request,
                                    const union control_reply *reply, struct error *err)
{
    (void)err;
    buffer_printf(&request->exchange->answer_headers, "Location: /v1/sandboxes/%s\r\n",
                  request->id);
    request_answer(request, HTTP_CREATED, sandbox_describe(&reply->status));
    return RESULT_OK;
}

static void on_started(struct daemon_request *request)
{
    const struct control_request question = {.kind = CONTROL_STATUS};
    struct error err;

    if (result_failed(call_sandbox(request, &question, answer_created, &err)))
        request_answer(request, HTTP_CREATED,
                       json_pack("{s:s, s:s}", "id", request->id, "state", "ended"));
}

struct result sandbox_create(struct daemon_request *request, struct error *err)
{
    const struct tenant *tenant = host_config_tenant(&request->daemon->config, request->tenant);
    const char *name = json_field_text(request->body, "name");
    CLEANUP(buffer_free) struct buffer sandboxfile = {0};
    struct startup_setup setup = {
        .launch = {.tenant = request->tenant, .config = request->daemon->settings->config},
        .on_started = on_started,
    };

    if (!tenant)
        return error_with_code(err, ERROR_UNAUTHENTICATED, "this tenant has been removed");
    TRY(json_shape_check(request->body, "a new sandbox",
                         "s:id s:name o:sandbox! o:values o:labels o:attach s:engine s:disk", err));
    name = name ? name : "sandbox";
    if (!(request->id = json_field_text(request->body, "id")))
        request->id = sandbox_id_make(request->arena, name);
    TRY(sandbox_id_check(request->id, err));
    setup.launch.id = request->id;
    TRY(json_field(request->body, "attach") ? read_attachment(request, tenant, &setup.launch, err)
                                            : read_machine(request, tenant, &setup.launch, err));
    TRY(read_labels(request, &setup.launch.labels, err));
    TRY(read_values(request, &setup.values, err));
    TRY(sandboxfile_write(name, json_field(request->body, "sandbox"), &sandboxfile, err));
    setup.sandboxfile = buffer_span(&sandboxfile);
    TRY(file_path(request, "Sandboxfile", &setup.launch.file, err));
    TRY(startup_check_limits(request, tenant, err));
    TRY(check_host_config(request, err));
    return request->arena->failed ? error_no_memory(err) : startup_begin(request, &setup, err);
}
