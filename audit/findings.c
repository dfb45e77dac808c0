/* Detects DNS tunnels, scans, rebinding, attempts on metadata services and unusual uploads. */
#include "audit/findings.h"

#include "base/text.h"
#include "base/texts.h"
#include "policy/ranges.h"

enum {
    HOSTS_MAX = 20000,
    DOMAINS_MAX = 1024,
    TUNNEL_PREFIX_MIN = 32,
    TUNNEL_LABEL_MIN = 20,
    SCAN_PERIOD_MS = 60 * 1000,
    UPLOAD_MIN = 10 << 20,
    UPLOAD_RATIO = 10,
};

enum reported_finding {
    REPORTED_REBINDING = 1,
    REPORTED_METADATA = 2,
    REPORTED_UPLOAD = 4,
};

struct host_history {
    uint64_t lookup_seq; /* of the latest lookup that passed */
    uint64_t connection_seq;
    uint64_t sent;
    uint64_t received;
    uint64_t largest_sent;
    uint64_t largest_seq;
    unsigned reported; /* bits of enum reported_finding */
};

static struct host_text key_of(const struct audit_event *event)
{
    struct host_text key;

    span_to_string(span_of(event->host ? event->host : address_text(event->ip).text), key.text,
                   sizeof key.text);
    return key;
}

static void *find_or_add(struct table *table, const char *key, size_t size, size_t max)
{
    void *entry = table_get(table, span_of(key));

    if (!entry && table->count < max && (entry = calloc(1, size)) &&
        result_failed(table_put(table, span_of(key), entry)))
        free(MOVE(entry));
    return entry;
}

static struct host_history *history_of(struct findings *findings, const struct audit_event *event)
{
    /* A full table is emptied, so that a sandbox cannot stop detection by filling it. */
    if (findings->hosts.count == HOSTS_MAX)
        table_clear(&findings->hosts, free);
    return find_or_add(&findings->hosts, key_of(event).text, sizeof(struct host_history),
                       HOSTS_MAX);
}

static void add_evidence(struct evidence *evidence, uint64_t seq)
{
    if (seq && evidence->count < EVIDENCE_MAX &&
        (evidence->count == 0 || evidence->refs[evidence->count - 1] != seq))
        evidence->refs[evidence->count++] = seq;
}

static struct evidence evidence_of(uint64_t first, uint64_t second)
{
    struct evidence evidence = {0};

    add_evidence(&evidence, first);
    add_evidence(&evidence, second);
    return evidence;
}

/* Reports each kind of finding only once for a host. */
static void report_once(struct findings *findings, const struct audit_event *event,
                        enum reported_finding what, struct audit_event finding,
                        struct evidence evidence)
{
    struct host_history *host = history_of(findings, event);

    if (host && host->reported & what)
        return;
    if (host)
        host->reported |= what;
    finding.kind = EVENT_FINDING;
    finding.conn = event->conn;
    finding.host = event->host;
    finding.port = event->port;
    findings->report(&finding, &evidence, findings->context);
}

/* Returns true only when the new item fills the set. */
static bool add_distinct(struct distinct_set *set, const char *text, uint16_t port, uint64_t seq)
{
    uint64_t hash = 0xcbf29ce484222325 ^ port; /* FNV-1a */

    for (; *text; text++)
        hash = (hash * 0x100000001b3) ^ (uint8_t)*text;
    for (size_t i = 0; i < set->count; i++)
        if (set->hashes[i] == hash)
            return false;
    if (set->count == EVIDENCE_MAX)
        return false;
    set->hashes[set->count++] = hash;
    add_evidence(&set->evidence, seq);
    return set->count == EVIDENCE_MAX;
}

/* The name's last two labels, or three if the last two look like co.uk. */
static const char *domain_of(const char *name)
{
    const char *dots[3] = {NULL};
    size_t len = strlen(name);

    for (size_t i = 0; i < COUNT_OF(dots) && (dots[i] = memrchr(name, '.', len)); i++)
        len = (size_t)(dots[i] - name);
    if (dots[2] && strlen(dots[0]) == 3 && dots[0] - dots[1] <= 4)
        return dots[2] + 1;
    return dots[1] ? dots[1] + 1 : name;
}

static void watch_for_tunnel(struct findings *findings, const struct audit_event *event,
                             uint64_t seq)
{
    const char *domain = domain_of(event->host);
    struct span prefix = span_bytes(event->host, (size_t)(domain - event->host));
    bool has_long_label = false;

    for (struct span rest = prefix; rest.len;)
        has_long_label |= span_split(&rest, '.').len >= TUNNEL_LABEL_MIN;
    if (prefix.len <= TUNNEL_PREFIX_MIN || !has_long_label)
        return;
    if (findings->domains.count == DOMAINS_MAX)
        table_clear(&findings->domains, free);

    /* Each domain has two sets: the denied names, and the names that were sent upstream. */
    struct distinct_set *names =
        find_or_add(&findings->domains, domain, 2 * sizeof *names, DOMAINS_MAX);
    bool was_forwarded = event->verdict != VERDICT_DENY;

    if (names && add_distinct(&names[was_forwarded], event->host, 0, seq))
        findings->report(
            &(struct audit_event){.kind = EVENT_FINDING,
                                  .finding = FINDING_DNS_TUNNEL,
                                  .host = domain,
                                  .severity = was_forwarded ? SEVERITY_HIGH : SEVERITY_MEDIUM,
                                  .reason = reason_of(REASON_DNS_TUNNEL)},
            &names[was_forwarded].evidence, findings->context);
}

static void watch_for_scan(struct findings *findings, const struct audit_event *event, uint64_t seq,
                           uint64_t now_ms)
{
    if (findings->scan.count == 0 || now_ms - findings->scan_began_ms > SCAN_PERIOD_MS) {
        findings->scan = (struct distinct_set){0};
        findings->scan_began_ms = now_ms;
    }
    if (add_distinct(&findings->scan, key_of(event).text, event->port, seq))
        findings->report(&(struct audit_event){.kind = EVENT_FINDING,
                                               .finding = FINDING_SCAN,
                                               .severity = SEVERITY_MEDIUM,
                                               .reason = reason_of(REASON_SCAN)},
                         &findings->scan.evidence, findings->context);
}

bool is_metadata_name(const char *name)
{
    static const char *const names[] = {"metadata",
                                        "metadata.goog",
                                        "metadata.google.internal",
                                        "metadata.tencentyun.com",
                                        "instance-data",
                                        "instance-data.ec2.internal",
                                        NULL};

    return texts_contain(names, span_of(name));
}

static void watch_address(struct findings *findings, const struct audit_event *event,
                          struct address address, uint64_t seq)
{
    enum reach reach = address_is_unset(address) ? REACH_NOWHERE : address_reach(address);
    /* Link-local IPv6 addresses do not count, because every link has ordinary traffic to
     * them. */
    bool is_metadata = reach == REACH_METADATA && address.bytes[0] != 0xfe;
    const struct host_history *host =
        event->host ? table_get(&findings->hosts, span_of(event->host)) : NULL;
    uint64_t earlier = host ? host->lookup_seq : 0;

    if (is_metadata || is_metadata_name(event->host))
        report_once(findings, event, REPORTED_METADATA,
                    (struct audit_event){.finding = FINDING_METADATA,
                                         .severity = SEVERITY_HIGH,
                                         .ip = address,
                                         .reason = reason_of(REASON_METADATA_ATTEMPT)},
                    evidence_of(0, seq));
    if (event->host && event->verdict == VERDICT_DENY && !event->rule &&
        reason_is_screening(event->reason.code) && reach != REACH_PUBLIC &&
        reach != REACH_NOWHERE && (earlier || reach == REACH_LOOPBACK))
        report_once(findings, event, REPORTED_REBINDING,
                    (struct audit_event){.finding = FINDING_REBINDING,
                                         .severity = SEVERITY_HIGH,
                                         .ip = address,
                                         .reason = earlier ? reason_of(REASON_REBOUND_INSIDE)
                                                           : reason_of(REASON_REBOUND_TO_LOOPBACK)},
                    evidence_of(earlier, seq));
}

/* A request with a secret does not count. The user trusts its host, and prompts to a model are
 * large. */
static void watch_upload(struct findings *findings, const struct audit_event *event, uint64_t seq)
{
    struct host_history *host = event->secret_count ? NULL : history_of(findings, event);

    if (!host)
        return;
    host->sent += event->sent;
    host->received += event->received;
    if (event->sent > host->largest_sent) {
        host->largest_sent = event->sent;
        host->largest_seq = seq;
    }
    if (host->sent < UPLOAD_MIN || host->sent / UPLOAD_RATIO < host->received)
        return;

    struct size_text sent = size_text(host->sent);
    struct size_text received = size_text(host->received);

    report_once(findings, event, REPORTED_UPLOAD,
                (struct audit_event){
                    .finding = FINDING_UNUSUAL_UPLOAD,
                    .severity = SEVERITY_MEDIUM,
                    .ip = event->ip,
                    .reason = reason_with_two(REASON_UNUSUAL_UPLOAD, sent.text, received.text)},
                evidence_of(host->largest_seq, seq));
}

void findings_observe(struct findings *findings, const struct audit_event *event, uint64_t seq,
                      uint64_t now_ms)
{
    bool is_denied = event->has_verdict && event->verdict == VERDICT_DENY;
    bool is_attempt = event->kind == EVENT_PACKET || event->kind == EVENT_CONNECT;
    struct host_history *host;

    if (event->direction)
        return;
    if (is_attempt || (event->kind == EVENT_DNS && event->answer_count == 0))
        watch_address(findings, event, event->ip, seq);
    for (size_t i = 0; i < event->answer_count; i++)
        watch_address(findings, event, event->answers[i], seq);
    if (event->kind == EVENT_DNS && event->host)
        watch_for_tunnel(findings, event, seq);
    if (is_attempt && is_denied)
        watch_for_scan(findings, event, seq, now_ms);
    if (!is_denied && (event->answer_count || event->kind == EVENT_CONNECT) &&
        (host = history_of(findings, event)))
        *(event->kind == EVENT_DNS ? &host->lookup_seq : &host->connection_seq) = seq;
    if (event->kind == (event->inspected ? EVENT_HTTP : EVENT_CLOSE))
        watch_upload(findings, event, seq);
}

struct evidence findings_evidence(const struct findings *findings,
                                  const struct audit_event *finding)
{
    const struct host_history *host = table_get(&findings->hosts, span_of(key_of(finding).text));

    return host ? evidence_of(host->lookup_seq, host->connection_seq) : (struct evidence){0};
}

void findings_free(struct findings *findings)
{
    table_clear(&findings->hosts, free);
    table_clear(&findings->domains, free);
}
