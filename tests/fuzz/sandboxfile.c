/* Any bytes as a Sandboxfile, as the host's configuration, and as a peer's file to import. A
 * refusal says why. What loads reaches the gate unchanged, and reads the same with a BOM and CRLF.
 * What is imported is a file of ours. */
#include "base/text.h"
#include "policy/compat/import.h"
#include "policy/files/document.h"
#include "tests/fuzz/rig/home.h"

static struct host_config usual_config;
static struct path file;

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    home_make();
    home_load_config("vault: {acme: {command: [pass], hosts: [api.example.com]}}", &usual_config);
    file = home_path("file");
    return 0;
}

static bool has_passed(struct result result, const struct error *err)
{
    require(!result_failed(result) || (err->text[0] && err->code == ERROR_USAGE));
    return !result_failed(result);
}

static void check_encoding(const struct policy *policy)
{
    CLEANUP(buffer_free) struct buffer first = {0};
    CLEANUP(buffer_free) struct buffer second = {0};
    OWNED(policy_free) struct policy *decoded = NULL;
    struct destination destination = {.name = "api.example.com", .port = 443};
    struct error err;

    policy_encode(policy, &first);
    require_ok(policy_decode(&(struct cursor){.rest = buffer_span(&first)}, &decoded, &err));
    policy_encode(decoded, &second);
    require(span_equal(buffer_span(&first), buffer_span(&second)));
    require(policy_decide_request(policy, &destination, SPAN("GET"), SPAN("/v1/a")).verdict ==
            policy_decide_request(decoded, &destination, SPAN("GET"), SPAN("/v1/a")).verdict);
}

static bool describe(struct span text, struct buffer *out)
{
    struct error err = {0};

    return has_passed(
        sandboxfile_describe(&(struct sandbox_request){.file = file.text, .content = text},
                             &usual_config, out, &err),
        &err);
}

static void read_as_sandboxfile(struct span text)
{
    CLEANUP(buffer_free) struct buffer description = {0};
    CLEANUP(buffer_free) struct buffer resaved = {0};
    CLEANUP(buffer_free) struct buffer again = {0};
    CLEANUP(sandbox_free) struct sandbox sandbox = {0};
    struct error err = {0};

    if (!describe(text, &description))
        return;
    if (has_passed(sandbox_load(&(struct sandbox_request){.file = file.text}, &usual_config,
                                &sandbox, &err),
                   &err))
        check_encoding(sandbox.policy);
    if ((uint8_t)text.data[0] > '~' || span_find(text, SPAN("\r")) || span_find(text, SPAN("\0")))
        return;
    buffer_add(&resaved, SPAN("\xef\xbb\xbf"));
    replace_all(&resaved, text, SPAN("\n"), SPAN("\r\n"));
    require(describe(buffer_span(&resaved), &again) &&
            span_equal(buffer_span(&description), buffer_span(&again)));
}

static void read_as_config(void)
{
    static const char bounded[] =
        "sandboxes: {a: {secrets: [{name: K, from: 'vault:acme'}], network: {allow: ["
        "{host: api.example.com, methods: GET, paths: '/v1/*'}, '192.0.2.0/25:22']}}}";
    CLEANUP(host_config_free) struct host_config config = {0};
    CLEANUP(sandbox_free) struct sandbox sandbox = {0};
    struct error err = {0};

    if (has_passed(host_config_load(file.text, &config, &err), &err) &&
        has_passed(sandbox_load(&(struct sandbox_request){.file = file.text,
                                                          .content = span_of(bounded),
                                                          .tenant = config.tenants->name},
                                &config, &sandbox, &err),
                   &err))
        check_encoding(sandbox.policy);
}

static void import(void)
{
    CLEANUP(buffer_free) struct buffer ours = {0};
    CLEANUP(buffer_free) struct buffer losses = {0};
    CLEANUP(arena_free) struct arena arena = {0};
    const struct node *root;
    struct error err = {0};

    if (!has_passed(import_file(file.text, &ours, &losses, &err), &err))
        return;
    require_ok(document_parse("imported", buffer_span(&ours), &arena, &root, &err));
    require(node_get(root, "sandboxes"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    home_write("file", span_bytes(data, size));
    read_as_sandboxfile(span_bytes(data, size));
    read_as_config();
    import();
    return 0;
}
