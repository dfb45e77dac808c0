/* Starts a sandbox. Its netd holds the Sandboxfile to the tenant's grants; the rest is held here.
 */
#include "api/daemon/request.h"
#include "base/file.h"
#include "base/text.h"
#include "policy/files/values.h"
#include "policy/sandbox.h"
#include "vault/sources/source.h"

#define ASK "ask the host's administrator to add it to the tenant's '%s'"

enum {
    SANDBOXFILE_MAX = 128 << 10,
    LABELS_MAX = 32,
    LABEL_LEN_MAX = 512,
    TENANT_CREATIONS_MAX = 32,
};

/* Goes on if its caller leaves, so that the sandbox still counts against the tenant's cap. */
struct creation {
    LIST_ENTRY(creation) link;
    struct arena arena;
    struct request *request; /* or NULL */
    const char *tenant;
    const char *id;
    struct helper helper;
};

/* What is to be run. */
struct plan {
    struct request *request;
    const struct tenant *tenant;
    const char **arguments;
    const char **variables;
};

static void creation_free(struct creation *creation)
{
    helper_stop(&creation->helper);
    if (creation->request)
        creation->request->abandon = NULL;
    LIST_REMOVE(creation, link);
    arena_free(&creation->arena);
    free(creation);
}

void creations_free(struct daemon *daemon)
{
    for (struct creation *creation = LIST_FIRST(&daemon->creations), *next; creation;
         creation = next) {
        next = LIST_NEXT(creation, link);
        creation_free(creation);
    }
}

/* JSON is YAML but for these, which YAML refuses or takes for line breaks. */
static void add_as_yaml(struct buffer *out, struct span json)
{
    static const char *const others[][2] = {{"\x7f", "007f"},   {"\u2028", "2028"},
                                            {"\u2029", "2029"}, {"\ufeff", "feff"},
                                            {"\ufffe", "fffe"}, {"\uffff", "ffff"}};

    for (size_t len; json.len; json = span_after(json, len)) {
        size_t i = 0;

        while (i < COUNT_OF(others) && !span_starts_with(json, span_of(others[i][0])))
            i++;
        len = i < COUNT_OF(others) ? strlen(others[i][0]) : 1;
        if (i < COUNT_OF(others))
            buffer_printf(out, "\\u%s", others[i][1]);
        else if (json.data[0] == '\xc2' && (uint8_t)json.data[1] < 0xa0)
            buffer_printf(out, "\\u%04x", (uint8_t)json.data[len++]);
        else
            buffer_add(out, span_first(json, 1));
    }
}

struct result sandboxfile_write(const char *name, const json_t *keys, struct buffer *out,
                                struct error *err)
{
    json_auto_t *file = json_pack("{s:{s:O}}", "sandboxes", name, keys);
    AUTO_FREE char *text = json_dumps(file, JSON_COMPACT);

    add_as_yaml(out, span_of(text));
    if (out->len > SANDBOXFILE_MAX)
        return error_usage(err,
                           "a sandbox's description has at most 128 KiB; use wildcards or presets");
    return text && !out->failed ? RESULT_OK : error_no_memory(err);
}

static void add_option(struct plan *plan, const char *name, const char *value)
{
    struct arena *arena = plan->request->arena;

    if (value)
        texts_add(arena, &plan->arguments, arena_printf(arena, "--%s=%s", name, value));
}

/* A file in the new sandbox's folder of files. */
static struct result file_path(const struct request *request, const char *name, struct path *path,
                               struct error *err)
{
    TRY(control_files_path(request_sandbox(request), path, err));
    return path_format(path, err, "%s/%s", path->text, name);
}

static struct result plan_attachment(struct plan *plan, const json_t *wanted, struct error *err)
{
    struct request *request = plan->request;
    const char *netns = json_field_text(wanted, "netns");
    const char *tap = json_field_text(wanted, "tap");
    const json_t *owner = json_field(wanted, "owner");
    struct path made;

    TRY(json_shape_check(wanted, "\"attach\"", "s:netns s:tap i:owner s:address", err));
    if (json_field(request->body, "engine") || json_field(request->body, "disk"))
        return error_usage(err,
                           "\"engine\" and \"disk\" are a microVM's; remove them, or \"attach\"");
    if (netns && (netns[0] != '/' || !tenant_grants(plan->tenant->namespaces, netns)))
        return error_with_code(
            err, ERROR_NOT_GRANTED,
            "that namespace is not granted; leave it out to have one made, or " ASK, "namespaces");
    if (tap && !tenant_grants(plan->tenant->taps, tap))
        return error_with_code(err, ERROR_NOT_GRANTED, "that device's name is not granted; " ASK,
                               "taps");
    if (!netns && !tap) {
        TRY(file_path(request, "netns", &made, err));
        netns = made.text;
    }
    texts_add(request->arena, &plan->arguments, "attach");
    add_option(plan, "netns", netns);
    add_option(plan, "tap", tap);
    add_option(plan, "owner",
               owner ? arena_printf(request->arena, "%lld", json_integer_value(owner)) : NULL);
    add_option(plan, "address", json_field_text(wanted, "address"));
    return RESULT_OK;
}

static struct result plan_machine(struct plan *plan, struct error *err)
{
    struct request *request = plan->request;

    if (json_field(request->body, "disk") && !plan->tenant->may_persist)
        return error_with_code(err, ERROR_NOT_GRANTED, "kept disks are not granted; " ASK,
                               "persist");
    texts_add(request->arena, &plan->arguments, "run");
    add_option(plan, "engine", json_field_text(request->body, "engine"));
    add_option(plan, "disk", json_field_text(request->body, "disk"));
    return RESULT_OK;
}

static struct result plan_labels_and_values(struct plan *plan, struct error *err)
{
    struct arena *arena = plan->request->arena;
    json_t *labels = json_field(plan->request->body, "labels");
    const char *name;
    json_t *given;

    json_object_foreach (labels, name, given) {
        if (json_object_size(labels) > LABELS_MAX || !*name || strchr(name, '=') ||
            !json_is_string(given) || strlen(name) + json_string_length(given) > LABEL_LEN_MAX)
            return error_usage(
                err, "\"labels\" takes up to %d strings of %d bytes, under names with no '='",
                LABELS_MAX, LABEL_LEN_MAX);
        add_option(plan, "label", arena_printf(arena, "%s=%s", name, json_string_value(given)));
    }
    json_object_foreach (json_field(plan->request->body, "values"), name, given) {
        struct span value = span_of(json_string_value(given));

        if (!is_variable_name(name) || !json_is_string(given))
            return error_usage(err, "\"values\" maps the names of secrets to strings");
        TRY(secret_value_clean(&value, name, "\"values\"", err));
        texts_add(arena, &plan->variables,
                  arena_printf(arena, GIVEN_PREFIX "%s=%.*s", name, SPAN_FORMAT(value)));
    }
    return RESULT_OK;
}

static struct result check_room(const struct plan *plan, struct error *err)
{
    struct request *request = plan->request;
    const struct creation *creation;
    const char **ids = NULL;
    size_t under_way = 0;

    TRY(control_list(request->state, request->arena, &ids, err));
    LIST_FOREACH (creation, &request->daemon->creations, link) {
        bool is_ours = strcmp(creation->tenant, request->tenant) == 0;

        under_way += is_ours;
        if (is_ours && !texts_contain(ids, span_of(creation->id)))
            texts_add(request->arena, &ids, creation->id);
    }
    if (texts_contain(ids, span_of(request->id)))
        return error_with_code(err, ERROR_EXISTS,
                               "a sandbox with the ID '%s' is running; end it, or give another",
                               request->id);
    if (texts_count(ids) >= plan->tenant->sandboxes_max)
        return error_with_code(err, ERROR_TOO_MANY,
                               "this tenant may have %u sandboxes; end one first",
                               plan->tenant->sandboxes_max);
    if (under_way >= TENANT_CREATIONS_MAX)
        return error_with_code(err, ERROR_TOO_MANY,
                               "a tenant starts at most %d sandboxes at once; wait for one",
                               TENANT_CREATIONS_MAX);
    return RESULT_OK;
}

/* The sandbox reads it for itself, and what is wrong with it is not for a tenant to see. */
static struct result check_host_config(struct request *request, struct error *err)
{
    CLEANUP(host_config_free) struct host_config config = {0};

    if (!result_failed(host_config_load(request->daemon->settings->config, &config, err)))
        return RESULT_OK;
    notice("no sandbox can start: %s", err->text);
    return error_with_code(err, ERROR_UNAVAILABLE,
                           "the host's configuration is invalid; tell its administrator");
}

static struct result answer_created(struct request *request, const union control_reply *reply,
                                    struct error *err)
{
    (void)err;
    buffer_printf(&request->exchange->answer_headers, "Location: /v1/sandboxes/%s\r\n",
                  request->id);
    request_answer(request, HTTP_CREATED, sandbox_describe(&reply->status));
    return RESULT_OK;
}

static void on_started(const struct error *failure, void *context)
{
    struct creation *creation = context;
    struct request *request = creation->request;
    struct control_address address = {
        .state = tenant_state(creation->helper.daemon, creation->tenant, &creation->arena),
        .id = creation->id};
    struct error err;

    if (!creation->arena.failed && !control_is_running(address))
        control_files_remove(address);
    creation_free(creation);
    if (request && failure)
        request_fail(request, failure);
    else if (request &&
             result_failed(call_sandbox(request, &(struct control_request){.kind = CONTROL_STATUS},
                                        answer_created, &err)))
        request_answer(request, HTTP_CREATED,
                       json_pack("{s:s, s:s}", "id", request->id, "state", "ended"));
}

static void abandon(void *work)
{
    ((struct creation *)work)->request = NULL;
}

static struct result start(struct plan *plan, struct span sandboxfile, struct error *err)
{
    struct request *request = plan->request;
    struct path folder;
    struct path file;

    TRY(control_files_path(request_sandbox(request), &folder, err));
    TRY(file_path(request, "Sandboxfile", &file, err));
    add_option(plan, "tenant", request->tenant);
    add_option(plan, "id", request->id);
    add_option(plan, "file", file.text);
    add_option(plan, "config", request->daemon->settings->config);
    texts_add(request->arena, &plan->arguments, "--detach");
    if (request->arena->failed)
        return error_no_memory(err);
    TRY(folder_make(folder.text, 0700, err));
    TRY(file_replace(file.text, sandboxfile, 0600, err));

    struct creation *creation = calloc(1, sizeof *creation);

    if (!creation)
        return error_no_memory(err);
    *creation = (struct creation){
        .request = request,
        .helper = {request->daemon, on_started, creation, .gets_our_variables = true}};
    creation->tenant = arena_printf(&creation->arena, "%s", request->tenant);
    creation->id = arena_printf(&creation->arena, "%s", request->id);
    LIST_INSERT_HEAD(&request->daemon->creations, creation, link);
    request->work = creation;
    request->abandon = abandon;
    if (result_failed(helper_start(&creation->helper, request->tenant, plan->arguments,
                                   plan->variables, -1, -1, err)))
        on_started(err, creation);
    return RESULT_OK;
}

struct result sandbox_create(struct request *request, struct error *err)
{
    struct plan plan = {request, host_config_tenant(&request->daemon->config, request->tenant)};
    const json_t *attachment = json_field(request->body, "attach");
    const char *name = json_field_text(request->body, "name");
    CLEANUP(buffer_free) struct buffer sandboxfile = {0};

    if (!plan.tenant)
        return error_with_code(err, ERROR_UNAUTHENTICATED, "this tenant has been removed");
    TRY(json_shape_check(request->body, "a new sandbox",
                         "s:id s:name o:sandbox! o:values o:labels o:attach s:engine s:disk", err));
    name = name ? name : "sandbox";
    if (!(request->id = json_field_text(request->body, "id")))
        request->id = sandbox_id_make(request->arena, name);
    TRY(sandbox_id_check(request->id, err));
    TRY(attachment ? plan_attachment(&plan, attachment, err) : plan_machine(&plan, err));
    TRY(plan_labels_and_values(&plan, err));
    TRY(sandboxfile_write(name, json_field(request->body, "sandbox"), &sandboxfile, err));
    TRY(check_room(&plan, err));
    TRY(check_host_config(request, err));
    return start(&plan, buffer_span(&sandboxfile), err);
}
