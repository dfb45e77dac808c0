/* What a gate that was taken over may ask of netd. It gets no name resolved and no address dialled
 * that the policy denies, and cannot damage the log or write what only netd may.
 *
 * Steps: M a message, with its frame filled in; W lookups are answered; any other, bytes. */
#include "tests/fuzz/rig/netd.h"

static void check_name(const char *name)
{
    require(strcmp(name, "api.example") == 0 ||
            (span_ends_with(span_of(name), SPAN(".wild.example")) &&
             strcmp(name, "ab.wild.example") != 0));
}

static void check_dial(struct endpoint endpoint)
{
    static const char *const allowed[] = {"192.0.2.1", "192.0.2.2", "2001:db8::1", "192.0.2.98",
                                          NULL};
    CLEANUP(buffer_free) struct buffer log = {0};
    CLEANUP(buffer_free) struct buffer field = {0};

    require(texts_contain(allowed, span_of(address_text(endpoint.address).text)));
    require(endpoint.port == 80 || endpoint.port == 443 || endpoint.port == 123);
    /* Connecting a UDP socket sends nothing, and its record follows. */
    netd_rig_read_log(&log);
    buffer_printf(&field, "\"ip\":\"%s\"", address_text(endpoint.address).text);
    require(endpoint.port == 123 || span_find(buffer_span(&log), buffer_span(&field)));
}

static void check_records(void)
{
    const struct audit_counts *counts = audit_counts(scene.broker.log);
    static const enum event_kind forbidden[] = {EVENT_START, EVENT_STOP, EVENT_POLICY,
                                                EVENT_EXEC,  EVENT_FILE, EVENT_PACKET};

    for (size_t i = 0; i < COUNT_OF(forbidden); i++)
        for (size_t verdict = 0; verdict < COUNT_OF(counts->events[0]); verdict++)
            require(counts->events[forbidden[i]][verdict] == 0);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    netd_rig_prepare("upstream: {public: [192.0.2.0/24, '2001:db8::/32']}",
                     "sandboxes: {fuzz: {"
                     " network: {allow: [api.example, 'udp://api.example:123', '*.wild.example',"
                     "                   192.0.2.98/31, 'udp://192.0.2.98/31:123'],"
                     "           block: ab.wild.example, limits: {names: 4}},"
                     " secrets: [{name: KEY, hosts: api.example, on_misuse: revoke}]}}");
    scene.check_name = check_name;
    scene.check_dial = check_dial;
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span script = span_bytes(data, size);
    struct script_step step;

    netd_rig_start();
    while (scene.gate && script_next(&script, &step)) {
        CLEANUP(buffer_free) struct buffer frame = {0};

        if (step.letter == 'M')
            buffer_add_number(&frame, step.bytes.len << 8, 5);
        buffer_add(&frame, step.bytes);
        if (step.letter == 'W')
            netd_rig_settle();
        else if (write(scene.gate_fd, frame.data, frame.len) >= 0)
            event_base_loop(scene.broker.loop, EVLOOP_NONBLOCK);
    }
    check_records();
    netd_rig_stop();
    return 0;
}
