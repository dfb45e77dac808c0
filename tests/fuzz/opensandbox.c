/* OpenSandbox's API, as keyweir-front relays it. A refused request changes nothing, one without the
 * token is refused, and no answer has a value from the vault. Each overlay that the API makes
 * crosses the control protocol whole, and loads or is refused as wrong usage.
 *
 * Each step is a request: its method, a space, its path, a newline and its body. With the letter R
 * it has the token. "$S" stands for a value. */
#include "policy/compat/opensandbox.h"
#include "api/opensandbox/routes.h"
#include "base/text.h"
#include "policy/compat/overlay.h"
#include "tests/fuzz/rig/home.h"

#define TOKEN "token"
#define REAL_VALUE "realKEYrealKEYreal"

static struct host_config config;
static struct egress egress;

struct result act_as_supervisor(struct control_call *call, const struct control_request *request,
                                struct error *err) REPLACES(control_call_next);
struct result reply_at_once(struct control_call *call, struct arena *arena,
                            union control_reply *reply, struct error *err)
    REPLACES(control_call_finish);

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    home_make();
    home_load_config("{}", &config);
    return 0;
}

static struct result add_overlay(struct policy *policy, void *context, struct error *err)
{
    const struct control_overlay *overlay = context;
    json_auto_t *rules = json_loadb(overlay->rules.data, overlay->rules.len, 0, NULL);

    require(rules);
    return policy_add_overlay(policy, rules,
                              overlay->refuses_denied_hosts ? OVERLAY_REFUSE_DENIED_HOSTS
                                                            : OVERLAY_ACCEPT_DENIED_HOSTS,
                              err);
}

struct result reply_at_once(struct control_call *call, struct arena *arena,
                            union control_reply *reply, struct error *err)
{
    (void)call, (void)arena, (void)reply, (void)err;
    return RESULT_OK;
}

struct result act_as_supervisor(struct control_call *call, const struct control_request *request,
                                struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    CLEANUP(buffer_free) struct buffer line = {0};
    CLEANUP(sandbox_free) struct sandbox sandbox = {0};
    struct control_request received;

    (void)call;
    control_encode_request(request, &line);
    require_ok(control_decode_request(buffer_span(&line), &arena, &received, err));
    if (received.kind != CONTROL_SET_OVERLAY)
        return RESULT_OK;
    TRY(sandbox_load(&(struct sandbox_request){.amend = add_overlay,
                                               .context = &received.overlay,
                                               .may_lack_file = true,
                                               .has_no_file = true},
                     &config, &sandbox, err));
    require(received.overlay.secret_count == request->overlay.secret_count);
    for (size_t i = 0; i < received.overlay.secret_count; i++) {
        const struct control_overlay_secret *secret = &received.overlay.secrets[i];

        require(policy_binding(sandbox.policy, secret->name) && *secret->placeholder);
        require(span_equal(secret->value, request->overlay.secrets[i].value));
    }
    return RESULT_OK;
}

static json_t *state_now(void)
{
    json_auto_t *state = json_pack("[OO?]", egress.state.policy, egress.state.vault);

    return json_deep_copy(state);
}

/* If a request puts the value into any other field, the API may well show it. */
static bool has_value_only_as_value(struct span bytes)
{
    CLEANUP(buffer_free) struct buffer rest = {0};

    replace_all(&rest, bytes, SPAN("\"source\":{\"value\":\"$S\"}"), SPAN(""));
    return !span_find(buffer_span(&rest), SPAN("$S")) && !span_find(bytes, SPAN("realKEY"));
}

static void serve(struct script_step step, bool may_show_value)
{
    CLEANUP(buffer_free) struct buffer body = {0};
    CLEANUP(buffer_free) struct buffer answer = {0};
    CLEANUP(egress_request_free) struct egress_request request = {0};
    struct span path = span_split(&step.bytes, '\n');
    json_auto_t *before = state_now();

    request.egress = &egress;
    request.stage = RELAY_WHOLE;
    request.token = step.letter == 'R' ? TOKEN : "";
    request.forwarded_proto = "";
    request.method = arena_string(&request.arena, span_split(&path, ' '));
    request.path = arena_string(&request.arena, path);
    replace_all(&body, step.bytes, SPAN("$S"), SPAN(REAL_VALUE));
    request.body = buffer_span(&body);
    egress_serve(&request, &answer);

    json_auto_t *after = state_now();

    require(request.status < HTTP_BAD_REQUEST || json_equal(before, after));
    require(request.status != HTTP_FAILED);
    require(*request.token || request.status >= HTTP_BAD_REQUEST ||
            span_starts_with(path, SPAN("/healthz")));
    require(may_show_value || !span_find(buffer_span(&answer), SPAN(REAL_VALUE)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span script = span_bytes(data, size);
    bool may_show_value = !has_value_only_as_value(script);
    struct script_step step;
    struct error err;

    egress = (struct egress){
        .settings = {.token_hash = sha256_of(SPAN(TOKEN)), .first_rules = "", .rules_max = 16},
        .workload_has_ca = true,
        .state.always_rules = json_array(),
    };
    require_ok(opensandbox_read_policy(NULL, &egress.state.policy, &err));
    while (script_next(&script, &step))
        serve(step, may_show_value);
    egress_state_free(&egress.state);
    return 0;
}
