/* A rule is built as a struct, checked against `block` and the ceilings, and only then written out.
 * Of what the sandbox chose, only words of plain characters get into it. */
#include "supervisor/refusal_advice.h"

#include "base/text.h"
#include "policy/binding.h"
#include "policy/compiled.h"
#include "policy/coverage.h"
#include "policy/files/rule_reader.h"
#include "policy/path.h"
#include "supervisor/preset_advice.h"

#define CAPITALS "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789._-"
#define PATH_CHARACTERS NAME_CHARACTERS CAPITALS "/~%@+=:"
#define BEYOND_CEILING "the host's ceiling allows no rule for it"

enum {
    ADVISED_RULES_MAX = 4
};

struct adviser {
    const struct refusal *refusal;
    const struct spec *spec;
    struct arena *arena;
    struct destination destination;
    struct advice advice;
};

static bool is_made_of(const char *text, const char *characters)
{
    return text[0] && !text[strspn(text, characters)];
}

/* The ceiling that limits `allow` and does not grant the rule, or NULL. */
static const struct ceiling *ceiling_against(const struct adviser *adviser, const struct rule *rule)
{
    const struct spec *spec = adviser->spec;
    const struct host_config *config = spec->config;
    const char *tenant = spec->launch->request.tenant;

    for (size_t i = 0; i < config->ceiling_count + (tenant != NULL); i++) {
        bool is_tenants = i == config->ceiling_count;
        const struct ceiling *ceiling =
            is_tenants ? &host_config_tenant(config, tenant)->ceiling : &config->ceilings[i];

        if (is_tenants && !ceiling->limits_allow &&
            (rule_reaches_private(rule) || strcmp(rule->name, HOST_INTERNAL) == 0))
            return ceiling;
        for (size_t j = 0; ceiling->limits_allow && j < rule->service_count; j++)
            if (!rules_grant(&ceiling->allow, spec->policy, rule, &rule->services[j]))
                return ceiling;
    }
    return NULL;
}

static bool is_usual_service(const struct service *service, uint16_t port, enum protocol protocol)
{
    return service->first_port == port && service->last_port == port &&
           service->protocol == protocol;
}

/* As a host alone gives them. */
static bool has_usual_services(const struct rule *rule)
{
    return rule->service_count == 2 &&
           is_usual_service(&rule->services[0], PORT_HTTPS, PROTOCOL_TLS) &&
           is_usual_service(&rule->services[1], PORT_HTTP, PROTOCOL_HTTP);
}

/* `service` is NULL for the usual ones. */
static void print_target(struct buffer *out, const struct adviser *adviser, const struct rule *rule,
                         const struct service *service)
{
    static const char *const schemes[] = {[PROTOCOL_NONE] = "",
                                          [PROTOCOL_TLS] = "https://",
                                          [PROTOCOL_HTTP] = "http://",
                                          [PROTOCOL_TCP] = "",
                                          [PROTOCOL_UDP] = "udp://"};
    bool must_say_tcp = service && (is_usual_service(service, PORT_HTTPS, PROTOCOL_TCP) ||
                                    is_usual_service(service, PORT_HTTP, PROTOCOL_TCP));

    if (service && !(rule->repository && service->protocol == PROTOCOL_TLS))
        buffer_add(out, span_of(must_say_tcp ? "tcp://" : schemes[service->protocol]));
    text_as_host(out, destination_host(&adviser->destination).text);
    if (!service || is_usual_service(service, PORT_HTTPS, PROTOCOL_TLS) ||
        is_usual_service(service, PORT_HTTP, PROTOCOL_HTTP))
        return;
    buffer_printf(out, ":%u", service->first_port);
    if (service->last_port != service->first_port)
        buffer_printf(out, "-%u", service->last_port);
}

static const char *rule_as_text(const struct adviser *adviser, const struct rule *rule,
                                const struct service *service)
{
    CLEANUP(buffer_free) struct buffer out = {0};
    /* A single word alone may be taken for the name of a preset. */
    bool is_one_word = !service && rule->name[0] && !strchr(rule->name, '.');
    bool needs_braces = rule->repository || rule->methods || rule->is_private || is_one_word;

    if (needs_braces)
        buffer_printf(&out, "{%s: \"", rule->repository ? "git" : "host");
    print_target(&out, adviser, rule, service);
    if (rule->repository)
        buffer_printf(&out, "/%s", rule->repository);
    if (needs_braces)
        buffer_printf(&out, "\"");
    if (rule->push)
        buffer_printf(&out, ", push: [\"%s\"]", rule->push[0]);
    if (rule->methods)
        buffer_printf(&out, ", methods: [%s], paths: [\"%s\"]", rule->methods[0], rule->paths[0]);
    if (needs_braces)
        buffer_printf(&out, "%s}", rule->is_private ? ", private: true" : "");
    adviser->arena->failed |= out.failed;
    return arena_printf(adviser->arena, "%s", buffer_text(&out));
}

/* `rule` gets the refusal's host. Returns the ceiling that forbids it, or NULL. */
static const struct ceiling *propose(struct adviser *adviser, struct rule rule)
{
    const struct policy *policy = adviser->spec->policy;
    struct advice *advice = &adviser->advice;

    rule.name = adviser->destination.name;
    rule.kind = rule.name[0] ? HOST_EXACT : HOST_ADDRESS;
    rule.prefix = (struct prefix){.address = adviser->destination.address, .bits = ADDRESS_BITS};

    const struct ceiling *ceiling = ceiling_against(adviser, &rule);

    if (ceiling)
        advice->remark = BEYOND_CEILING;
    if (ceiling || rules_cover(&policy->block, &rule))
        return ceiling;
    advice->is_lifted = true;
    for (size_t i = 0; i < rule.service_count; i++)
        advice->is_lifted &= rules_grant(&policy->allow, policy, &rule, &rule.services[i]);
    for (size_t i = 0; i < (has_usual_services(&rule) ? 1 : rule.service_count); i++) {
        const char *text =
            rule_as_text(adviser, &rule, has_usual_services(&rule) ? NULL : &rule.services[i]);

        if (texts_count(advice->rules) < ADVISED_RULES_MAX &&
            !texts_contain(advice->rules, span_of(text)))
            texts_add(adviser->arena, &advice->rules, text);
    }
    return NULL;
}

static struct rule with_services_of(const struct rule *other, bool is_private)
{
    return (struct rule){.services = other->services,
                         .service_count = other->service_count,
                         .is_private = is_private};
}

/* A rule with only its hosts and ports would allow more than this one. */
static bool has_restrictions(const struct rule *rule)
{
    return rule_is_about_requests(rule) || !limits_cover(&rule->limits, &(struct limits){0});
}

static bool is_known_as_private(const struct adviser *adviser)
{
    RULES_FOREACH (rule, &adviser->spec->policy->allow, &adviser->destination)
        if (adviser->destination.name[0] && rule->is_private)
            return true;
    return false;
}

/* Whether the sandbox could take all of the preset's rules. They need to see the requests. */
static bool preset_fits(const struct adviser *adviser, const struct policy *presets,
                        const char *preset)
{
    for (const struct rule *rule = presets->allow.first; rule; rule = rule->next) {
        if (strcmp(rule->text, preset) != 0)
            continue;
        if (ceiling_against(adviser, rule))
            return false;
        for (const struct rule *pinned = adviser->spec->policy->passthrough.first; pinned;
             pinned = pinned->next)
            if (rules_overlap(pinned, rule))
                return false;
    }
    return true;
}

/* The host alone would allow writes too, and leave the service's other hosts refused. */
static void prefer_preset(struct adviser *adviser)
{
    CLEANUP(sandbox_free) struct sandbox presets = {0};
    const struct policy *policy = adviser->spec->policy;
    const struct rule *rule =
        preset_rule_for(&adviser->destination, adviser->spec->config, &presets);

    if (!rule || is_known_as_private(adviser) || rules_cover(&policy->block, rule) ||
        !preset_fits(adviser, presets.policy, rule->text))
        return;
    adviser->advice =
        (struct advice){.is_lifted = rules_grant(&policy->allow, policy, rule, &rule->services[0])};
    texts_add(adviser->arena, &adviser->advice.rules,
              arena_printf(adviser->arena, "%s", rule->text));
}

/* If a ceiling grants the host only on other ports, those are proposed. */
static void propose_web_host(struct adviser *adviser)
{
    struct service usual[] = {
        {.first_port = PORT_HTTPS, .last_port = PORT_HTTPS, .protocol = PROTOCOL_TLS},
        {.first_port = PORT_HTTP, .last_port = PORT_HTTP, .protocol = PROTOCOL_HTTP}};
    const struct ceiling *ceiling =
        propose(adviser, (struct rule){.services = usual,
                                       .service_count = COUNT_OF(usual),
                                       .is_private = is_known_as_private(adviser)});

    if (!ceiling)
        return;
    RULES_FOREACH (granted, &ceiling->allow, &adviser->destination)
        if (!adviser->advice.rules && !has_restrictions(granted) &&
            rule_service(granted, adviser->destination.port, false))
            propose(adviser, with_services_of(granted, granted->is_private));
    RULES_FOREACH (granted, &ceiling->allow, &adviser->destination)
        if (has_restrictions(granted))
            adviser->advice.remark = "the host's ceiling allows only some requests to it";
}

static void advise_on_web_host(struct adviser *adviser)
{
    propose_web_host(adviser);
    prefer_preset(adviser);
}

static void advise_on_lookup(struct adviser *adviser)
{
    static const char *const names_of_host[] = {HOST_INTERNAL, "host.docker.internal",
                                                "host.containers.internal", NULL};
    const char *name = adviser->destination.name;

    if (texts_contain(names_of_host, span_of(name)))
        adviser->advice.remark = "the host's loopback is " HOST_INTERNAL
                                 ", and needs a rule with its port, as in " HOST_INTERNAL ":8080";
    else if (strcmp(name, "localhost") != 0)
        advise_on_web_host(adviser);
    adviser->advice.is_lifted = decision_passes(policy_decide_name(adviser->spec->policy, name));
}

static void advise_on_connection(struct adviser *adviser)
{
    const struct destination *destination = &adviser->destination;
    struct service service = {.first_port = destination->port,
                              .last_port = destination->port,
                              .protocol = destination->udp ? PROTOCOL_UDP : PROTOCOL_TCP};

    if (!destination->udp && (destination->port == PORT_HTTPS || destination->port == PORT_HTTP)) {
        service.protocol = destination->port == PORT_HTTPS ? PROTOCOL_TLS : PROTOCOL_HTTP;
        /* A rule for the host alone would also lift what another one restricts on its own port. */
        if (adviser->refusal->reason != REASON_NO_RULE_FOR_PORT) {
            advise_on_web_host(adviser);
            return;
        }
    }
    propose(adviser, (struct rule){.services = &service,
                                   .service_count = 1,
                                   .is_private = is_known_as_private(adviser)});
}

/* A lookup has no port, so the ports are those of the name's own rules. */
static void advise_on_private_name(struct adviser *adviser)
{
    const struct destination *destination = &adviser->destination;
    bool is_lifted = false;

    RULES_FOREACH (rule, &adviser->spec->policy->allow, destination) {
        if (!rule_service(rule, destination->port, destination->udp))
            continue;
        is_lifted |= rule->is_private;

        struct rule wanted = with_services_of(rule, true);

        if (!has_restrictions(rule))
            propose(adviser, wanted);
        else if (!adviser->advice.remark)
            adviser->advice.remark =
                "add 'private: true' to its rule in the Sandboxfile, and reload";
    }
    adviser->advice.is_lifted = is_lifted;
}

static struct service service_of_request(const struct refusal *refusal)
{
    return (struct service){.first_port = refusal->port,
                            .last_port = refusal->port,
                            .protocol =
                                refusal->traits & REFUSAL_IS_TLS ? PROTOCOL_TLS : PROTOCOL_HTTP};
}

static void advise_on_request(struct adviser *adviser)
{
    const struct refusal *refusal = adviser->refusal;
    struct service service = service_of_request(refusal);

    /* YAML reads NULL as no value. */
    if (is_made_of(refusal->method, CAPITALS) && strcmp(refusal->method, "NULL") != 0 &&
        is_made_of(refusal->path, PATH_CHARACTERS) && refusal->path[0] == '/' &&
        !path_fault(span_of(refusal->path)))
        propose(adviser, (struct rule){.services = &service,
                                       .service_count = 1,
                                       .methods = (const char *[]){refusal->method, NULL},
                                       .paths = (const char *[]){refusal->path, NULL}});
}

/* Only the rule for "*" allows the name, and the upstream proxy needs one that names it. */
static void advise_on_unlisted_name(struct adviser *adviser)
{
    const struct policy *policy = adviser->spec->policy;
    const struct rule *deciding = policy_decide_name(policy, adviser->destination.name).rule;

    if (adviser->refusal->traits & REFUSAL_IS_REQUEST)
        advise_on_request(adviser);
    else if (deciding && has_restrictions(deciding))
        adviser->advice.remark = "copy the rule for '*' in the Sandboxfile with this name as its "
                                 "host, and reload";
    else
        advise_on_connection(adviser);
    adviser->advice.is_lifted = deciding && deciding->kind != HOST_ANY;
}

/* Whether a git rule reads this as the same repository. After an address, "8:22/app" would be a
 * range's length and a port. */
static bool is_plain_repository(struct span repository)
{
    return repository.len && path_is_plain(repository) && !span_find(repository, SPAN(":")) &&
           !span_ends_with(repository, SPAN(".git")) && !span_ends_with(repository, SPAN("/"));
}

/* NULL unless the path is that of a fetch or a push. */
static const char *repository_in(const char *path, struct arena *arena)
{
    static const char *const endings[] = {"/info/refs", "/git-upload-pack", "/git-receive-pack",
                                          "/info/lfs/objects/batch", NULL};

    TEXTS_FOREACH (ending, is_made_of(path, PATH_CHARACTERS) ? endings : NULL) {
        struct span repository = span_after(span_of(path), 1);

        if (!span_ends_with(repository, span_of(ending)))
            continue;
        repository.len -= strlen(ending);
        repository.len -= span_ends_with(repository, SPAN(".git")) ? strlen(".git") : 0;
        return is_plain_repository(repository)
                   ? arena_printf(arena, "%.*s", SPAN_FORMAT(repository))
                   : NULL;
    }
    return NULL;
}

static void advise_on_git(struct adviser *adviser)
{
    const struct refusal *refusal = adviser->refusal;
    struct service service = service_of_request(refusal);
    struct rule rule = {.services = &service,
                        .service_count = 1,
                        .repository = repository_in(refusal->path, adviser->arena)};
    const char *refs[] = {refusal->git_ref, NULL};

    /* git names no branch in its first request. */
    if (refusal->reason == REASON_NO_RULE_FOR_PUSH)
        refs[0] = adviser->advice.blank = BRANCH_BLANK;
    else if (refusal->reason == REASON_NO_RULE_FOR_REF &&
             !span_starts_with(span_of(refs[0]), SPAN("refs/")))
        return;
    if (refusal->reason != REASON_NO_RULE_FOR_REPOSITORY)
        rule.push = refs;
    if (!rule.repository ||
        (rule.push && !adviser->advice.blank && !is_made_of(refs[0], PATH_CHARACTERS)))
        return;
    /* The ceiling may well grant the real branch. */
    if (propose(adviser, rule) && adviser->advice.blank)
        adviser->advice.remark = NULL;
}

/* An agent gets a forge's token unasked, but only for the paths of its remotes. */
static void advise_on_secret(struct adviser *adviser)
{
    const struct agent_spec *agent = adviser->spec->sandbox->agent;
    struct arena *arena = adviser->arena;

    for (const struct binding *binding = policy_bindings(adviser->spec->policy); agent && binding;
         binding = binding->next) {
        const char *name = binding->name;

        if (texts_contain(agent->extras.forge_tokens, span_of(name)) &&
            rules_find(&binding->hosts, &adviser->destination) &&
            strstr(adviser->refusal->text, arena_printf(arena, "the secret %s ", name)))
            adviser->advice.remark = arena_printf(
                arena,
                "the agent has %s only for this repository's remotes; for all that the token can "
                "do, start the agent with --secret %s",
                name, name);
    }
}

struct advice advice_for(const struct refusal *refusal, const struct spec *spec,
                         struct arena *arena)
{
    struct adviser adviser = {.refusal = refusal,
                              .spec = spec,
                              .arena = arena,
                              .destination = {.address = refusal->address,
                                              .port = refusal->port,
                                              .udp = refusal->traits & REFUSAL_IS_UDP}};
    enum reason_code reason = refusal->reason;
    bool has_plain_host =
        refusal->name[0] ? is_made_of(refusal->name, NAME_CHARACTERS) && refusal->name[0] != '-'
                         : !address_is_unset(refusal->address);

    if (!has_plain_host || refusal->traits & (REFUSAL_IS_NOISE | REFUSAL_IS_METADATA))
        return adviser.advice;
    memcpy(adviser.destination.name, refusal->name, sizeof refusal->name);
    if (reason == REASON_PRIVATE_NAME)
        advise_on_private_name(&adviser);
    else if (reason == REASON_NO_RULE_FOR_REPOSITORY || reason == REASON_NO_RULE_FOR_PUSH ||
             reason == REASON_NO_RULE_FOR_REF)
        advise_on_git(&adviser);
    else if (reason == REASON_PROXY_UNLISTED_NAME)
        advise_on_unlisted_name(&adviser);
    else if (reason == REASON_SECRET_MISUSED)
        advise_on_secret(&adviser);
    else if (!reason_is_missing_rule(reason))
        return adviser.advice;
    else if (refusal->traits & REFUSAL_IS_REQUEST)
        advise_on_request(&adviser);
    else if (refusal->traits & REFUSAL_IS_LOOKUP)
        advise_on_lookup(&adviser);
    else if (refusal->port)
        advise_on_connection(&adviser);
    return adviser.advice;
}
