/* Reads rules in their short and long forms, and expands presets. */
#include "policy/files/rule_reader.h"

#include <ctype.h>

#include "policy/compiled.h"
#include "policy/coverage.h"
#include "policy/path.h"
#include "policy/ranges.h"

enum {
    RULE_TEXT_MAX = 1024,
    PATTERNS_MAX = 256
};

extern const struct span presets_yaml;

const char *keys_of(struct arena *arena, const struct node *map)
{
    CLEANUP(buffer_free) struct buffer keys = {0};

    NODES_FOREACH (entry, map)
        buffer_printf(&keys, "%s%s", keys.len ? " " : "", entry->key->text);
    return arena_printf(arena, "%s", buffer_text(&keys));
}

/* An empty list would read as "no restriction", the opposite of what it seems to say. */
static struct result read_patterns(struct reader *reader, const struct node *node,
                                   const char ***list)
{
    const char **patterns = NULL;

    if (!node)
        return RESULT_OK;
    TRY(read_words(reader, node, &patterns));
    if (!patterns || texts_count(patterns) > PATTERNS_MAX || texts_contain(patterns, SPAN("")))
        return node_error(node, reader->err,
                          "'%s' needs from 1 to %d items that are not empty; "
                          "or leave it out",
                          node->key->text, PATTERNS_MAX);
    *list = patterns;
    return RESULT_OK;
}

struct result read_methods(struct reader *reader, const struct node *node, const char ***methods)
{
    TRY(read_patterns(reader, node, methods));
    TEXTS_FOREACH (method, node ? *methods : NULL) {
        if (!is_token(method))
            return node_error(node, reader->err,
                              "'%s' is not an HTTP method; write a list such as [GET, POST]",
                              method);
        for (char *c = (char *)method; *c; c++)
            *c = (char)toupper((uint8_t)*c);
        if (strcmp(method, "CONNECT") == 0)
            return node_error(node, reader->err,
                              "CONNECT is always refused; allow the host with a tcp:// rule");
    }
    return RESULT_OK;
}

static struct result check_segments(struct reader *reader, const struct node *node,
                                    struct span pattern)
{
    if (path_pattern_is_valid(pattern))
        return RESULT_OK;
    return node_error(node, reader->err,
                      "'{}' stands for one whole segment, before any '*', as in \"/users/{}/*\"");
}

static struct result check_path(struct reader *reader, const struct node *node, const char *path)
{
    enum reason_code unsafe = path_fault(span_of(path));
    const char *fault = unsafe ? reason_template(unsafe) : NULL;

    if (strchr(path, '?'))
        return node_error(node, reader->err, "the query is not part of the path; remove '%s'",
                          strchr(path, '?'));
    if (path[0] != '/' && path[0] != '*')
        return node_error(node, reader->err, "a path starts with '/'; write \"/%s\"", path);
    for (const char *c = path; *c; c++)
        if ((uint8_t)*c <= ' ' || (uint8_t)*c > '~')
            fault = "it has a character that clients percent-encode";
    if (fault)
        return node_error(node, reader->err,
                          "'%s' can never match, since %s; write it as clients "
                          "send it",
                          path, fault);
    return check_segments(reader, node, span_of(path));
}

struct result read_paths(struct reader *reader, const struct node *node, const char ***paths)
{
    TRY(read_patterns(reader, node, paths));
    TEXTS_FOREACH (path, node ? *paths : NULL)
        TRY(check_path(reader, node, path));
    return RESULT_OK;
}

struct result read_limits(struct reader *reader, const struct node *node, struct limits *limits)
{
    TRY(read_keys(reader, node, "upload requests connections names tokens"));
    TRY(read_count(reader, node_get(node, "tokens"), UINT32_MAX, &limits->tokens));
    TRY(read_size(reader, node_get(node, "upload"), 1, &limits->upload));
    TRY(read_rate(reader, node_get(node, "requests"), &limits->requests,
                  &limits->requests_period_s));
    TRY(read_count(reader, node_get(node, "connections"), CONNECTIONS_MAX, &limits->connections));
    return read_count(reader, node_get(node, "names"), NAMES_MAX, &limits->names);
}

static struct result read_repository(struct reader *reader, enum rule_use use, struct span path,
                                     struct rule *rule)
{
    const struct node *push = node_get(rule->node, "push");
    const char **branches = NULL;

    path = span_after(path, 1);
    path.len -= span_ends_with(path, SPAN("/"));
    path.len -= span_ends_with(path, SPAN(".git")) ? strlen(".git") : 0;
    if (path.len == 0 || !path_is_plain(path) || span_find(path, SPAN("?")) || path_fault(path))
        return node_error(rule->node, reader->err,
                          "'git' takes a host and a repository, as in github.com/acme/app");
    TRY(check_segments(reader, rule->node, path));
    if (use == USE_BLOCK) {
        texts_add(reader->arena, &rule->paths,
                  arena_printf(reader->arena, "/%.*s/*", SPAN_FORMAT(path)));
        texts_add(reader->arena, &rule->paths,
                  arena_printf(reader->arena, "/%.*s.git/*", SPAN_FORMAT(path)));
        return RESULT_OK;
    }
    rule->repository = arena_printf(reader->arena, "%.*s", SPAN_FORMAT(path));
    ITEMS_FOREACH (item, push)
        if (item->kind == NODE_TEXT && strcmp(item->text, BRANCH_BLANK) == 0)
            return node_error(item, reader->err,
                              "replace " BRANCH_BLANK " with the branch to push to, as in push: "
                              "[\"fix-login\"], or with a pattern such as \"agent/*\"");
    if (node_first(push))
        TRY(read_patterns(reader, push, &branches));
    TEXTS_FOREACH (branch, branches)
        texts_add(reader->arena, &rule->push,
                  arena_printf(reader->arena, "%s%s",
                               strncmp(branch, "refs/", 5) == 0 ? "" : "refs/heads/", branch));
    return RESULT_OK;
}

/* Text after an address that is not a valid prefix length would otherwise be read as a path. The
 * rule would then cover one address in place of a range. */
static bool is_mistyped_range(const struct rule *rule, const struct rule_parts *parts)
{
    if (rule->kind != HOST_ADDRESS || !span_starts_with(parts->path, SPAN("/")))
        return false;

    struct span length = span_after(parts->path, 1);
    size_t numeric = 0;

    while (numeric < length.len && strchr("0123456789.:+-/, ", length.data[numeric]))
        numeric++;
    if (length.len == 0)
        return parts->scheme == PROTOCOL_NONE && parts->ports.len == 0;
    return numeric == length.len ||
           (parts->scheme == PROTOCOL_NONE && numeric > 0 && length.data[0] != '.');
}

static struct result read_url_path(struct reader *reader, enum rule_use use, struct span path,
                                   struct rule *rule)
{
    if (path.len == 0 || span_is(path, "/"))
        return RESULT_OK;
    if (use == USE_HOSTS || use == USE_SECRET)
        return node_error(rule->node, reader->err, "this takes a host, with no path; remove '%.*s'",
                          SPAN_FORMAT(path));
    if (node_get(rule->node, "paths"))
        return node_error(rule->node, reader->err, "'host' has a path too; move it into 'paths'");

    const char *pattern = arena_printf(reader->arena, "%.*s", SPAN_FORMAT(path));

    texts_add(reader->arena, &rule->paths, pattern);
    return check_path(reader, rule->node, pattern);
}

/* A hint for a usual mistake in typing or pasting, or NULL. Such a rule would otherwise get a
 * message about a host's syntax. */
static const char *typo_hint(const char *text)
{
    if (strstr(text, "\u201c") || strstr(text, "\u2018"))
        return "this has curly quotes, as from a word processor; replace them with plain ones";
    if (strstr(text, NO_BREAK_SPACE))
        return "this has " NO_BREAK_HINT;
    if (text[0] == '-')
        return "a space is missing after the '-'";

    size_t host_len = strcspn(text, " ,/");

    if (host_len && text[host_len] != '/' && text[host_len + strspn(text + host_len, " ")])
        return "write several rules as a list: each on a line that starts with '- ', or as [a, b]";
    return NULL;
}

/* Accepts a pasted address. A fragment is dropped, because no client sends it. git@HOST:PATH
 * becomes HOST/PATH, because a sandbox's git remotes are rewritten to HTTPS. */
static struct span without_pasted_parts(struct reader *reader, const char *text, bool is_git)
{
    struct span rest = span_of(text);

    if (is_git && span_starts_with(rest, SPAN("git@"))) {
        rest = span_after(rest, strlen("git@"));

        struct span host = span_split(&rest, ':');

        return span_of(
            arena_printf(reader->arena, "%.*s/%.*s", SPAN_FORMAT(host), SPAN_FORMAT(rest)));
    }
    return span_split(&rest, '#');
}

static struct result read_target(struct reader *reader, const struct node *target,
                                 enum rule_use use, struct rule *rule)
{
    const struct node *port_list = node_get(rule->node, "ports");
    bool is_git = target == node_get(rule->node, "git");
    const char *text = "";
    const char **ports = NULL;
    struct rule_parts parts;

    TRY(read_text(reader, target, &text));
    if (typo_hint(text))
        return node_error(target, reader->err, "%s", typo_hint(text));
    TRY(node_locate_error(target,
                          rule_parse_host(without_pasted_parts(reader, text, is_git), reader->arena,
                                          rule, &parts, reader->err),
                          reader->err));
    if (!is_git && is_mistyped_range(rule, &parts))
        return node_error(target, reader->err,
                          "'%.*s' is not the length of a range; write one as 10.0.0.0/8 (up to "
                          "/32), 2001:db8::/32 (up to /128) or 10.0.0.0/8:PORT, and a path of "
                          "this address under 'paths'",
                          SPAN_FORMAT(parts.path));
    TRY(read_patterns(reader, port_list, &ports));
    if (parts.ports.len && ports)
        return node_error(port_list, reader->err, "'host' has a port too; move it into 'ports'");
    if (parts.ports.len)
        texts_add(reader->arena, &ports, arena_string(reader->arena, parts.ports));
    /* Whoever pastes a site's address under `block` does not mean to leave its port 80 open. */
    if (use == USE_BLOCK && parts.scheme == PROTOCOL_TLS && !ports)
        parts.scheme = PROTOCOL_NONE;
    if (is_git) {
        TRY(read_repository(reader, use, parts.path, rule));
        if (parts.scheme == PROTOCOL_NONE && use == USE_ALLOW)
            parts.scheme = PROTOCOL_TLS;
    } else {
        TRY(read_url_path(reader, use, parts.path, rule));
    }
    return node_locate_error(
        port_list ? port_list : target,
        rule_set_services(rule, use, parts.scheme, ports, reader->arena, reader->err), reader->err);
}

static struct result read_exceptions(struct reader *reader, const struct node *list,
                                     struct rule *rule)
{
    TRY(check_item_count(reader, list));
    ITEMS_FOREACH (item, list) {
        const char *text = "";
        struct rule exception = {0};
        struct rule_parts parts;

        TRY(read_text(reader, item, &text));
        TRY(node_locate_error(
            item, rule_parse_host(span_of(text), reader->arena, &exception, &parts, reader->err),
            reader->err));
        if (!rule_is_wildcard(rule) || !rule_host_covers(rule, &exception) ||
            rule_host_covers(&exception, rule) || parts.scheme || parts.ports.len || parts.path.len)
            return node_error(
                item, reader->err,
                "'except' takes names below the rule's wildcard, with no port or path");
        texts_add(reader->arena, &rule->except,
                  arena_printf(reader->arena, "%s", rule_host_pattern(&exception).text));
    }
    return RESULT_OK;
}

static struct result read_long_form(struct reader *reader, enum rule_use use, struct rule *rule)
{
    const struct node *map = rule->node;
    const struct node *git = node_get(map, "git");
    const struct node *target = git ? git : node_get(map, "host");
    const char *allow_keys =
        git ? "git push body private limits" : "host ports methods paths body private limits git";
    const char *block_keys = git ? "git" : "host ports methods paths except git";

    if (!target && map->children && !map->children->next && strchr(map->children->key->text, '.'))
        return node_error(map, reader->err, "write a host and its port with no space after ':'");
    TRY(read_keys(reader, map,
                  use == USE_ALLOW   ? allow_keys
                  : use == USE_BLOCK ? block_keys
                                     : "host ports"));
    if (!target)
        return node_error(map, reader->err, "this rule needs 'host' or 'git'");
    TRY(read_target(reader, target, use, rule));
    TRY(read_methods(reader, node_get(map, "methods"), &rule->methods));
    TRY(read_paths(reader, node_get(map, "paths"), &rule->paths));
    TRY(read_size(reader, node_get(map, "body"), 1, &rule->body_max));
    TRY(read_exceptions(reader, node_get(map, "except"), rule));
    TRY(read_flag(reader, node_get(map, "private"), &rule->is_private));
    return read_limits(reader, node_get(map, "limits"), &rule->limits);
}

static struct result check_allowed_address(struct reader *reader, const struct rule *rule)
{
    static const char *const refusals[] = {
        [REACH_LOOPBACK] = "this is the sandbox's own loopback; for the host's, write "
                           "host.internal:PORT",
        [REACH_METADATA] =
            "link-local and metadata addresses can never be allowed; remove the rule",
        [REACH_NOWHERE] = "multicast, broadcast and reserved addresses can never be allowed; "
                          "remove the rule",
    };
    const char *refusal = rule->kind == HOST_ADDRESS ? refusals[prefix_reach(rule->prefix)] : NULL;

    if (rule->kind == HOST_EXACT && strcmp(rule->name, "localhost") == 0)
        refusal = refusals[REACH_LOOPBACK];
    return refusal ? node_error(rule->node, reader->err, "%s", refusal) : RESULT_OK;
}

/* A rule that can never apply is an error. */
static struct result check_rule(struct reader *reader, enum rule_use use, const struct rule *rule)
{
    for (size_t i = 0; i < rule->service_count; i++) {
        const struct service *service = &rule->services[i];
        bool web = service->protocol == PROTOCOL_TLS || service->protocol == PROTOCOL_HTTP ||
                   (service->protocol == PROTOCOL_NONE &&
                    (service->first_port <= PORT_HTTP
                         ? service->last_port >= PORT_HTTP
                         : service->first_port <= PORT_HTTPS && service->last_port >= PORT_HTTPS));

        if ((rule_is_about_requests(rule) || rule->limits.requests || rule->limits.tokens) && !web)
            return node_error(rule->node, reader->err,
                              "requests are not seen on raw TCP or UDP; "
                              "on a port other than 80 and 443 write the host as "
                              "https://HOST:PORT or http://HOST:PORT");
        if (use == USE_ALLOW && service->first_port == PORT_DNS && service->last_port == PORT_DNS)
            return node_error(rule->node, reader->err,
                              "keyweir answers port 53 itself; to choose "
                              "its resolver, set upstream.dns in the host configuration");
    }
    if (rule->limits.names && !rule_is_wildcard(rule))
        return node_error(rule->node, reader->err, "'names' only limits a wildcard; remove it");
    return use == USE_ALLOW ? check_allowed_address(reader, rule) : RESULT_OK;
}

/* `origin` is where the user asked for it: `node` itself, or the name of a preset. */
static struct result read_rule(struct reader *reader, const struct node *node,
                               const struct node *origin, enum rule_use use, struct rules *rules)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    struct rule *rule = arena_alloc(reader->arena, sizeof *rule);

    if (!rule)
        return error_no_memory(reader->err);
    if (rules->count == RULES_MAX)
        return node_error(origin, reader->err, "more than %d rules; use wildcards", RULES_MAX);
    if (node->kind == NODE_LIST)
        return node_error(node, reader->err,
                          "a rule cannot be a list; put quotes around an IPv6 "
                          "address in brackets");
    rule->node = node;
    TRY(node->kind == NODE_MAP ? read_long_form(reader, use, rule)
                               : read_target(reader, node, use, rule));
    TRY(check_rule(reader, use, rule));
    if (rule->kind == HOST_PATTERN && rules->pattern_count == PATTERN_RULES_MAX)
        return node_error(origin, reader->err,
                          "more than %d rules have a '*' inside a name; use \"*.DOMAIN\"",
                          PATTERN_RULES_MAX);
    node_print(&text, origin);
    rule->node = origin;
    rule->is_from_preset = origin != node;
    rule->text = arena_printf(reader->arena, "%.*s", RULE_TEXT_MAX,
                              origin->kind == NODE_TEXT ? origin->text : buffer_text(&text));
    return result_failed(rules_add(rules, rule)) ? error_no_memory(reader->err) : RESULT_OK;
}

static struct result read_preset(struct reader *reader, const struct node *presets,
                                 const struct node *origin, const char *name, enum rule_use use,
                                 struct rules *rules)
{
    const struct node *list = NULL;

    if (use != USE_ALLOW)
        return node_error(origin, reader->err, "presets belong under 'allow'; name the hosts here");
    NODES_FOREACH (preset, presets)
        if (strcasecmp(preset->key->text, name) == 0)
            list = node_get(preset, "allow");
    if (!list)
        return node_error(origin, reader->err, "unknown preset '%s'; the presets are: %s", name,
                          keys_of(reader->arena, presets));
    NODES_FOREACH (item, list)
        TRY(read_rule(reader, item, origin, use, rules));
    return RESULT_OK;
}

/* "preset:NAME", or with a space after the colon, which YAML reads as a map. */
static const char *preset_name(const struct node *item)
{
    const struct node *value = node_get(item, "preset");

    if (value && value->kind == NODE_TEXT && item->children == value && !value->next)
        return value->text;
    return item->kind == NODE_TEXT ? after_prefix(item->text, "preset:") : NULL;
}

struct result read_rules(struct reader *reader, const struct node *list, enum rule_use use,
                         struct rules *rules)
{
    CLEANUP(arena_free) struct arena scratch = {0};
    const struct node *presets = NULL;

    ITEMS_FOREACH (item, list) {
        const char *preset = preset_name(item);

        if (preset && !presets)
            TRY(document_parse("presets.yaml", presets_yaml, &scratch, &presets, reader->err));
        TRY(preset ? read_preset(reader, presets, item, preset, use, rules)
                   : read_rule(reader, item, item, use, rules));
    }
    return reader->arena->failed ? error_no_memory(reader->err) : RESULT_OK;
}

static struct result check_not_preset(struct reader *reader, const struct node *presets,
                                      const struct rule *rule, enum rule_use use)
{
    if (!node_get(presets, rule->name))
        return RESULT_OK;
    if (use == USE_ALLOW)
        return node_error(rule->node, reader->err,
                          "this would allow a host called '%s'; write preset:%s for the preset, or "
                          "https://%s for such a host",
                          rule->name, rule->name, rule->name);
    return node_error(rule->node, reader->err,
                      "this would block only a host called '%s'; name the preset's hosts, or write "
                      "%s:1-65535 for such a host",
                      rule->name, rule->name);
}

struct result check_rules_are_meant(struct reader *reader, const struct rules *rules,
                                    enum rule_use use)
{
    static const char *const others_names_for_host[] = {
        "host.docker.internal", "gateway.docker.internal", "host.containers.internal", NULL};
    CLEANUP(arena_free) struct arena scratch = {0};
    const struct node *presets = NULL;

    for (const struct rule *rule = rules->first; rule; rule = rule->next) {
        if (rule->kind != HOST_EXACT)
            continue;
        /* Beside Docker or podman these names do resolve, to a private address. */
        if (use == USE_ALLOW && !rule->is_private &&
            texts_contain(others_names_for_host, span_of(rule->name)))
            return node_error(rule->node, reader->err,
                              "keyweir's name for this host is " HOST_INTERNAL
                              "; write " HOST_INTERNAL
                              ":%u, and use that name in the sandbox. If keyweir itself runs in a "
                              "container, add 'private: true' to the rule instead",
                              rule->services[0].first_port);
        if (strchr(rule->name, '.') || strcasecmp(rule->text, rule->name) != 0)
            continue;
        if (!presets)
            TRY(document_parse("presets.yaml", presets_yaml, &scratch, &presets, reader->err));
        TRY(check_not_preset(reader, presets, rule, use));
    }
    return RESULT_OK;
}
