/* OpenSandbox's API, as keyweir-front relays it to a sidecar's netd. A refused request changes
 * nothing, one without the token is refused, and no answer has a value from the vault.
 *
 * Each step is a request: its method, a space, its path, a newline and its body. With the letter R
 * it has the token. "$S" stands for a value. */
#include "policy/compat/opensandbox.h"
#include "api/opensandbox/egress.h"
#include "base/text.h"
#include "tests/fuzz/rig/netd.h"

#define TOKEN "token"

static struct egress egress;

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    supervisor_rig_prepare("{}", "sandboxes: {fuzz: {}}");
    scene.launch.request.amend = egress_amend;
    scene.launch.request.context = &egress;
    return 0;
}

static json_t *state_now(void)
{
    json_auto_t *state = json_pack("[OO?]", egress.state.policy, egress.state.vault);

    return json_deep_copy(state);
}

/* Where a request puts the value into any other field, it may well be shown. */
static bool has_value_only_as_one(struct span bytes)
{
    CLEANUP(buffer_free) struct buffer rest = {0};

    replace_all(&rest, bytes, SPAN("\"source\":{\"value\":\"$S\"}"), SPAN(""));
    return !span_find(buffer_span(&rest), SPAN("$S")) && !span_find(bytes, SPAN("realKEY"));
}

static void serve(struct script_step step, bool may_show_value)
{
    CLEANUP(buffer_free) struct buffer body = {0};
    CLEANUP(buffer_free) struct buffer answer = {0};
    struct request request = {&egress, .token = step.letter == 'R' ? TOKEN : "",
                              .forwarded_proto = ""};
    struct span path = span_split(&step.bytes, '\n');
    json_auto_t *before = state_now();

    request.method = arena_string(&request.arena, span_split(&path, ' '));
    request.path = arena_string(&request.arena, path);
    replace_all(&body, step.bytes, SPAN("$S"), SPAN(REAL_VALUE));
    request.body = buffer_span(&body);
    egress_serve(&request, &answer);
    if (request.has_changed)
        gate_order_policy(&scene.supervisor, &scene.supervisor.gate.ready);
    supervisor_rig_settle();

    json_auto_t *after = state_now();

    require(request.status < HTTP_BAD_REQUEST || json_equal(before, after));
    require(request.status != HTTP_FAILED && !run_state_is_aborted(scene.supervisor.state));
    require(*request.token || request.status >= HTTP_BAD_REQUEST ||
            span_starts_with(path, SPAN("/healthz")));
    require(may_show_value || !span_find(buffer_span(&answer), SPAN(REAL_VALUE)));
    json_decref(request.answer);
    arena_free(&request.arena);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span script = span_bytes(data, size);
    bool may_show_value = !has_value_only_as_one(script);
    struct script_step step;
    struct error err;

    egress = (struct egress){&scene.supervisor, .first_rules = "", .rules_max = 16,
                             .is_trusted = true, .state.standing = json_array()};
    SHA256((const uint8_t *)TOKEN, strlen(TOKEN), egress.token);
    require_ok(opensandbox_read_policy(NULL, &egress.state.policy, &err));
    supervisor_rig_start();
    scene.supervisor.identity.kept = json_object();
    while (script_next(&script, &step))
        serve(step, may_show_value);
    json_decref(scene.supervisor.identity.kept);
    supervisor_rig_stop();
    egress_state_free(&egress.state);
    return 0;
}
