/* A builder's order and answer as name-value lists. */
#include "supervisor/setup/order.h"

#include "base/nvlist.h"

void setup_order_encode(struct buffer *out, const struct setup_order *order)
{
    nv_add_text(out, "title", order->title);
    nv_add_texts(out, "step", order->steps);
    nv_add_number(out, "first_step", order->first_step);
    nv_add_text(out, "user", order->user);
    nv_add_texts(out, "variable", order->env);
    nv_add_text(out, "disk", order->disk);
    nv_add_number(out, "caller_sees_output", order->caller_sees_output);
    nv_add_number(out, "may_expect_volumes", order->may_expect_volumes);
    nv_add_text(out, "sandboxfile", order->sandboxfile);
    nv_add_texts(out, "allow", order->allow);
    nv_add_text(out, "tenant", order->tenant);
    nv_add_text(out, "config", order->config);
    nv_add_text(out, "id", order->id);
    nv_add_texts(out, "label", order->labels);
    nv_add_number(out, "engine", order->engine);
}

struct result setup_order_decode(struct span bytes, struct arena *arena, struct setup_order *order)
{
    struct nv_reader in = nv_read(bytes);

    *order = (struct setup_order){
        .title = nv_text(&in, "title"),
        .steps = nv_texts(&in, "step", arena),
        .first_step = nv_number(&in, "first_step", SIZE_MAX),
        .user = nv_optional_text(&in, "user"),
        .env = nv_texts(&in, "variable", arena),
        .disk = nv_optional_text(&in, "disk"),
        .caller_sees_output = nv_flag(&in, "caller_sees_output"),
        .may_expect_volumes = nv_flag(&in, "may_expect_volumes"),
        .sandboxfile = nv_text(&in, "sandboxfile"),
        .allow = nv_texts(&in, "allow", arena),
        .tenant = nv_optional_text(&in, "tenant"),
        .config = nv_optional_text(&in, "config"),
        .id = nv_text(&in, "id"),
        .labels = nv_texts(&in, "label", arena),
        .engine = (enum vm_engine)nv_number(&in, "engine", VM_ENGINE_QEMU),
    };
    return result_from(!in.failed && !arena->failed &&
                       order->first_step < texts_count(order->steps));
}

void setup_answer_encode(struct buffer *out, const struct setup_answer *answer)
{
    nv_add_number(out, "steps_done", answer->steps_done);
    if (!answer->has_failed)
        return;
    nv_add_text(out, "code", error_code_word(answer->failure.code));
    nv_add_text(out, "failure", error_cause(&answer->failure));
}

struct result setup_answer_decode(struct span bytes, struct setup_answer *answer)
{
    struct nv_reader in = nv_read(bytes);

    *answer = (struct setup_answer){.steps_done = nv_number(&in, "steps_done", SIZE_MAX),
                                    .has_failed = nv_has(&in, "failure")};
    if (answer->has_failed)
        error_with_code(&answer->failure, error_code_from_word(nv_text(&in, "code")), "%s",
                        nv_text(&in, "failure"));
    return result_from(!in.failed && nv_has(&in, "steps_done"));
}
