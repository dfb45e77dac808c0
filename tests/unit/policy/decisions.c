/* The policy's decisions, mostly compared with simple models on seeded random rules. */
#include <fnmatch.h>
#include <stdio.h>

#include "policy/compiled.h"
#include "policy/coverage.h"
#include "policy/files/rule_reader.h"
#include "policy/path.h"
#include "policy/ranges.h"
#include "tests/unit/unit.h"

/* Returns the policy as the gate gets it: encoded and decoded again. */
static struct policy *policy_of(const char *yaml)
{
    OWNED(policy_free) struct policy *read = policy_new();
    CLEANUP(buffer_free) struct buffer encoded = {0};
    struct error err;
    struct reader reader = {.arena = &read->arena, .folder = ".", .err = &err};
    const struct node *root;
    struct policy *decoded = NULL;

    prefix_parse(SPAN("198.18.0.0/15"), &read->stand_ins[0]);
    read->stand_ins[1] = read->stand_ins[0];
    assert_ok(document_parse("test", span_of(yaml), &read->arena, &root, &err));
    assert_ok(read_rules(&reader, node_get(root, "allow"), USE_ALLOW, &read->allow));
    assert_ok(read_rules(&reader, node_get(root, "block"), USE_BLOCK, &read->block));
    policy_encode(read, &encoded);
    assert_ok(policy_decode(&(struct cursor){.rest = buffer_span(&encoded)}, &decoded, &err));
    return decoded;
}

static bool may_dial(const struct policy *policy, const char *text)
{
    struct address address;

    assert_true(address_parse(span_of(text), &address));
    return decision_passes(policy_screen(
        policy, &(struct destination){.name = "a.example", .port = 443}, address, NULL, 0));
}

TEST(metadata_and_loopback_stay_out_of_reach_in_every_spelling_and_under_any_rule)
{
    static const char *const never[] = {"169.254.169.254",
                                        "::ffff:169.254.169.254",
                                        "64:ff9b::a9fe:a9fe",
                                        "2002:a9fe:a9fe::1",
                                        "::a9fe:a9fe",
                                        "64:ff9b:1::a9fe:a9fe",
                                        "168.63.129.16",
                                        "100.100.100.200",
                                        "192.0.0.192",
                                        "fd00:ec2::254",
                                        "fd20:ce::254",
                                        "fe80::1",
                                        "127.0.0.1",
                                        "::1",
                                        "0.0.0.0",
                                        "::",
                                        "224.0.0.1",
                                        "ff02::1",
                                        "255.255.255.255",
                                        "198.18.0.16",
                                        NULL};
    OWNED(policy_free)
    struct policy *policy = policy_of(
        "allow: [{host: '*', private: true}, 0.0.0.0/0, '::/0', 100.64.0.0/10, 'fc00::/7']");

    TEXTS_FOREACH (address, never)
        if (may_dial(policy, address))
            fail_msg("%s may be dialled", address);
    assert_true(may_dial(policy, "10.0.0.1"));
}

TEST(private_space_takes_a_rule_that_lies_within_it)
{
    OWNED(policy_free)
    struct policy *policy =
        policy_of("{allow: [a.example, 0.0.0.0/0, '::/0', 10.1.0.0/16], block: [8.8.4.0/24]}");
    static const char *const refused[] = {
        "10.2.0.1",         "172.31.255.255", "192.168.0.1",      "fd12::1", "2001:db8::1",
        "2002:0a02:0001::", "8.8.4.4",        "64:ff9b::808:404", NULL};
    static const char *const allowed[] = {"10.1.0.1",     "172.32.0.0",       "8.8.8.8",
                                          "2606:4700::1", "64:ff9b::808:808", NULL};

    TEXTS_FOREACH (address, refused)
        assert_false(may_dial(policy, address));
    TEXTS_FOREACH (address, allowed)
        assert_true(may_dial(policy, address));
}

TEST(patterns_match_across_slashes_and_at_both_ends)
{
    assert_true(pattern_matches(SPAN("/a/*/c*"), SPAN("/a/b/b/c")));
    assert_true(pattern_matches(SPAN("*"), SPAN("")));
    assert_false(pattern_matches(SPAN("/ab*ba"), SPAN("/aba")));
    assert_false(pattern_matches(SPAN("/a"), SPAN("/a/")));
    assert_false(path_always_matches((const char *[]){"/a/*.txt", NULL}, SPAN("/a/key;.txt")));
    assert_true(path_pattern_matches(SPAN("/a/{}/{}/c*"), SPAN("/a/b/b/c/d")));
    assert_false(path_pattern_matches(SPAN("/a/{}/c"), SPAN("/a/b/b/c")));
    assert_false(path_pattern_matches(SPAN("/a/{}/c"), SPAN("/a//c")));
    assert_true(path_may_match((const char *[]){"/a/b", NULL}, SPAN("/A%5cb/")));
}

/* Adds the start of the next of six rules, of which the last two block. */
static void begin_rule(struct buffer *yaml, size_t number)
{
    buffer_printf(yaml, "%s- ", number == 0 ? "allow:\n" : number == 4 ? "block:\n" : "");
}

struct model_rule {
    const char *host;
    unsigned port; /* 0 for none */
};

static bool model_matches(struct model_rule rule, const char *name, unsigned port, bool is_block)
{
    bool host_matches = rule.host[0] == '*' ? span_ends_with(span_of(name), span_of(rule.host + 1))
                                            : strcmp(name, rule.host) == 0;

    return host_matches && (rule.port ? port == rule.port : is_block || port == 80 || port == 443);
}

TEST(a_rule_set_decides_as_a_simple_model_does)
{
    static const char *const hosts[] = {"x", "a.x", "b.a.x", "ba.x",   "c.b.a.x",
                                        "*", "*.x", "*.a.x", "*.b.a.x"};
    static const unsigned ports[] = {0, 0, 22, 80, 443};
    uint32_t seed = 1;

    for (int round = 0; round < 300; round++) {
        struct model_rule rules[6];
        CLEANUP(buffer_free) struct buffer yaml = {0};

        for (size_t i = 0; i < COUNT_OF(rules); i++) {
            rules[i].host = hosts[next_random(&seed) % COUNT_OF(hosts)];
            rules[i].port = ports[next_random(&seed) % COUNT_OF(ports)];
            begin_rule(&yaml, i);
            buffer_printf(&yaml, "'%s", rules[i].host);
            buffer_printf(&yaml, rules[i].port ? ":%u'\n" : "'\n", rules[i].port);
        }

        OWNED(policy_free) struct policy *policy = policy_of(buffer_text(&yaml));

        for (size_t host = 0; hosts[host][0] != '*'; host++) {
            bool some_port_passes = false;

            for (size_t port = 2; port < COUNT_OF(ports); port++) {
                struct destination destination = {.port = (uint16_t)ports[port]};
                bool matched[2] = {false};

                snprintf(destination.name, sizeof destination.name, "%s", hosts[host]);
                for (size_t i = 0; i < COUNT_OF(rules); i++)
                    matched[i >= 4] |= model_matches(rules[i], hosts[host], ports[port], i >= 4);
                assert_int_equal(decision_passes(policy_decide_connection(policy, &destination)),
                                 matched[0] && !matched[1]);
                some_port_passes |= matched[0] && !matched[1];
            }
            assert_int_equal(decision_passes(policy_decide_name(policy, hosts[host])),
                             some_port_passes);
        }
    }
}

/* One to three of `labels`, chosen by `number`, before a fixed domain. */
static struct host_pattern host_numbered(const char *const *labels, unsigned number)
{
    struct host_pattern host = {.text = ""};
    char *end = host.text;
    unsigned base = (unsigned)texts_count(labels);

    for (number++; number; number = (number - 1) / base)
        end = stpcpy(stpcpy(end, labels[(number - 1) % base]), ".");
    stpcpy(end, "x.y");
    return host;
}

/* With slashes for dots, fnmatch() keeps a `*` within one label. */
static bool model_pattern_matches(struct host_pattern pattern, struct host_pattern name)
{
    for (char *dot; (dot = strchr(pattern.text, '.')) || (dot = strchr(name.text, '.'));)
        *dot = '/';
    if (strncmp(pattern.text, "*/", 2) != 0)
        return fnmatch(pattern.text, name.text, FNM_PATHNAME) == 0;
    for (const char *rest = name.text; (rest = strchr(rest, '/'));)
        if (fnmatch(pattern.text + 2, ++rest, FNM_PATHNAME) == 0)
            return true;
    return false;
}

TEST(host_patterns_match_cover_and_overlap_as_their_sets_of_names_do)
{
    static const char *const pattern_labels[] = {"*", "a", "a*", "*b", "a*b", NULL};
    static const char *const name_labels[] = {"a", "b", "ab", "ac", "cb", "acb", NULL};
    enum {
        PATTERNS = 5 + 5 * 5,
        NAMES = 6 + 6 * 6 + 6 * 6 * 6
    };
    static bool matches[PATTERNS][NAMES];
    struct rule rules[PATTERNS];

    for (unsigned p = 0; p < PATTERNS; p++) {
        CLEANUP(buffer_free) struct buffer yaml = {0};
        struct host_pattern pattern = host_numbered(pattern_labels, p);

        buffer_printf(&yaml, "allow: ['%s']", pattern.text);

        OWNED(policy_free) struct policy *policy = policy_of(buffer_text(&yaml));

        for (unsigned n = 0; n < NAMES; n++) {
            struct host_pattern name = host_numbered(name_labels, n);

            matches[p][n] = model_pattern_matches(pattern, name);
            assert_int_equal(decision_passes(policy_decide_name(policy, name.text)), matches[p][n]);
        }
    }

    CLEANUP(arena_free) struct arena arena = {0};
    struct rule_parts parts;
    struct error err;

    for (unsigned p = 0; p < PATTERNS; p++)
        assert_ok(rule_parse_host(span_of(host_numbered(pattern_labels, p).text), &arena, &rules[p],
                                  &parts, &err));
    for (unsigned pair = 0; pair < PATTERNS * PATTERNS; pair++) {
        unsigned outer = pair / PATTERNS;
        unsigned inner = pair % PATTERNS;
        bool covers = true;
        bool overlaps = false;

        for (unsigned n = 0; n < NAMES; n++) {
            covers &= matches[outer][n] || !matches[inner][n];
            overlaps |= matches[outer][n] && matches[inner][n];
        }
        assert_int_equal(rule_host_covers(&rules[outer], &rules[inner]), covers);
        assert_int_equal(rule_hosts_overlap(&rules[outer], &rules[inner]), overlaps);
    }
}

TEST(address_rules_decide_as_a_simple_model_does)
{
    uint32_t seed = 2;
    unsigned verdicts[2] = {0};

    for (int round = 0; round < 200; round++) {
        struct {
            unsigned start, size, first_port, last_port;
            bool udp;
        } rules[6];
        CLEANUP(buffer_free) struct buffer yaml = {0};

        for (size_t i = 0; i < COUNT_OF(rules); i++) {
            unsigned spare_bits = next_random(&seed) % 4;

            rules[i].size = 1U << spare_bits;
            rules[i].start = next_random(&seed) % 8 / rules[i].size * rules[i].size;
            rules[i].first_port = 1000 + next_random(&seed) % 3;
            rules[i].last_port = rules[i].first_port + next_random(&seed) % 3;
            rules[i].udp = next_random(&seed) % 2;
            begin_rule(&yaml, i);
            buffer_printf(&yaml, "%s://8.8.8.%u/%u:%u-%u\n", rules[i].udp ? "udp" : "tcp",
                          rules[i].start, 32 - spare_bits, rules[i].first_port, rules[i].last_port);
        }

        OWNED(policy_free) struct policy *policy = policy_of(buffer_text(&yaml));

        for (unsigned n = 0; n < 9 * 7 * 2; n++) {
            uint8_t last = n % 9;
            struct destination to = {.name = "",
                                     .address = address_from_ipv4((uint8_t[]){8, 8, 8, last}),
                                     .port = 999 + n / 9 % 7,
                                     .udp = n / 63};
            bool matched[2] = {false};

            for (size_t i = 0; i < COUNT_OF(rules); i++)
                matched[i >= 4] |= last - rules[i].start < rules[i].size &&
                                   to.port >= rules[i].first_port &&
                                   to.port <= rules[i].last_port && to.udp == rules[i].udp;
            assert_int_equal(decision_passes(policy_decide_connection(policy, &to)),
                             matched[0] && !matched[1]);
            verdicts[matched[1]] += matched[0];
        }
    }
    assert_true(verdicts[false] > 500 && verdicts[true] > 500);
}

TEST(request_rules_decide_as_a_simple_model_does)
{
    static const char *const hosts[] = {"a.x", "b.x", "*.x"};
    static const char *const methods[] = {"GET", "PUT"};
    static const char *const paths[] = {"/a", "/ab", "/a/b", "/b/a", "/*", "/a*", "/a/*", "/*/a"};
    uint32_t seed = 3;
    unsigned verdicts[2] = {0};

    for (int round = 0; round < 300; round++) {
        const char *rules[6][3];
        CLEANUP(buffer_free) struct buffer yaml = {0};

        for (size_t i = 0; i < COUNT_OF(rules); i++) {
            rules[i][0] = hosts[next_random(&seed) % COUNT_OF(hosts)];
            rules[i][1] = methods[next_random(&seed) % COUNT_OF(methods)];
            rules[i][2] = paths[next_random(&seed) % COUNT_OF(paths)];
            begin_rule(&yaml, i);
            buffer_printf(&yaml, "{host: '%s', methods: %s, paths: '%s'}\n", rules[i][0],
                          rules[i][1], rules[i][2]);
        }

        OWNED(policy_free) struct policy *policy = policy_of(buffer_text(&yaml));

        for (unsigned n = 0; n < 2 * 2 * 4; n++) {
            const char *request[] = {hosts[n % 2], methods[n / 2 % 2], paths[n / 4]};
            struct destination to = {.port = 443};
            bool matched[2] = {false};

            snprintf(to.name, sizeof to.name, "%s", request[0]);
            for (size_t i = 0; i < COUNT_OF(rules); i++)
                matched[i >= 4] |= fnmatch(rules[i][0], request[0], 0) == 0 &&
                                   fnmatch(rules[i][1], request[1], 0) == 0 &&
                                   fnmatch(rules[i][2], request[2], 0) == 0;
            assert_int_equal(decision_passes(policy_decide_request(policy, &to, span_of(request[1]),
                                                                   span_of(request[2]))),
                             matched[0] && !matched[1]);
            verdicts[matched[1]] += matched[0];
        }
    }
    assert_true(verdicts[false] > 200 && verdicts[true] > 200);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(
            metadata_and_loopback_stay_out_of_reach_in_every_spelling_and_under_any_rule),
        cmocka_unit_test(private_space_takes_a_rule_that_lies_within_it),
        cmocka_unit_test(patterns_match_across_slashes_and_at_both_ends),
        cmocka_unit_test(a_rule_set_decides_as_a_simple_model_does),
        cmocka_unit_test(host_patterns_match_cover_and_overlap_as_their_sets_of_names_do),
        cmocka_unit_test(address_rules_decide_as_a_simple_model_does),
        cmocka_unit_test(request_rules_decide_as_a_simple_model_does)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
