/* Metadata attempts, as decisions: no packet is ever sent to such an address. */
#include "audit/findings.h"

#include "audit/floods.h"
#include "tests/unit/unit.h"

struct reports {
    const char *kinds[4];
    uint64_t last_ref;
    size_t count;
};

static void keep(const struct audit_event *finding, const struct evidence *evidence, void *context)
{
    struct reports *reports = context;

    assert_true(reports->count < COUNT_OF(reports->kinds) && evidence->count);
    reports->kinds[reports->count++] = finding_kind_text(finding->finding);
    reports->last_ref = evidence->refs[evidence->count - 1];
}

/* Observes the event twice, to show that it gives only one finding. */
static struct reports observe(struct audit_event event, const char *ip)
{
    struct reports reports = {0};
    CLEANUP(findings_free) struct findings findings = {.report = keep, .context = &reports};
    struct address address = {0};

    assert_true(!ip || address_parse(span_of(ip), &address));
    event.has_verdict = true;
    event.answers = &address;
    event.answer_count = event.kind == EVENT_DNS && ip;
    event.ip = event.kind == EVENT_DNS ? (struct address){0} : address;
    findings_observe(&findings, &event, 7, 0);
    findings_observe(&findings, &event, 8, 0);
    return reports;
}

static void every_way_to_metadata_is_one_finding(void **state)
{
    const struct reports all[] = {
        observe((struct audit_event){.kind = EVENT_PACKET, .port = 80}, "169.254.169.254"),
        observe((struct audit_event){.kind = EVENT_PACKET, .port = 80}, "168.63.129.16"),
        observe((struct audit_event){.kind = EVENT_PACKET, .port = 80}, "fd00:ec2::254"),
        observe((struct audit_event){.kind = EVENT_CONNECT, .port = 80}, "64:ff9b::a9fe:a9fe"),
        observe((struct audit_event){.kind = EVENT_DNS, .host = "metadata.google.internal"}, NULL),
        observe((struct audit_event){.kind = EVENT_DNS, .host = "a.example"}, "169.254.169.254"),
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        assert_int_equal(all[i].count, 1);
        assert_string_equal(all[i].kinds[0], "metadata");
        assert_int_equal(all[i].last_ref, 7);
    }
    assert_int_equal(observe((struct audit_event){.kind = EVENT_PACKET}, "fe80::1").count, 0);
    assert_int_equal(observe((struct audit_event){.kind = EVENT_PACKET}, "10.0.0.1").count, 0);
}

static void add_count(enum event_kind kind, struct span fields, uint64_t count, void *total)
{
    (void)kind, (void)fields;
    *(uint64_t *)total += count;
}

static void an_endless_flood_is_written_ever_more_rarely(void **state)
{
    CLEANUP(flood_free) struct flood flood = {.bytes = 32 << 20};
    uint64_t total = 0;
    uint64_t sent = 0;

    (void)state;
    while (flood_patience_ms(&flood) < 3600 * 1000) {
        for (uint16_t port = 1; port <= 100; port++, sent++)
            assert_true(
                flood_absorbs(&flood, &(struct audit_event){.kind = EVENT_PACKET, .port = port}));
        flood_drain(&flood, add_count, &total);
        assert_true(flood.tally_bytes < 16 << 20);
    }
    assert_int_equal(total, sent);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_way_to_metadata_is_one_finding),
        cmocka_unit_test(an_endless_flood_is_written_ever_more_rarely),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
