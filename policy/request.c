/* Decides HTTP requests, and the refs of a git push. */
#include <ctype.h>

#include "policy/compiled.h"
#include "policy/path.h"

enum {
    OBJECT_ID_LEN = 64
};

enum git_action {
    GIT_NONE,
    GIT_FETCH,
    GIT_LFS_BATCH,     /* asks where large files are */
    GIT_ANNOUNCE_PUSH, /* the request for refs that comes before a push */
    GIT_PUSH,
};

struct git_request {
    enum git_action action;
    struct span repository;
};

/* Some forges serve Git LFS's files themselves, under a file's SHA-256. */
static struct span without_object_id(struct span target)
{
    size_t digits = 0;

    while (digits < target.len && isxdigit((uint8_t)target.data[target.len - 1 - digits]))
        digits++;
    return span_first(target, target.len - (digits == OBJECT_ID_LEN ? digits : 0));
}

/* Recognises the requests of git's smart HTTP and of Git LFS's downloads, exactly as clients spell
 * them. */
static struct git_request read_git_request(struct span method, struct span target)
{
    static const struct {
        const char *method;
        const char *ending;
        enum git_action action;
        bool has_object_id;
    } forms[] = {
        {.method = "GET", .ending = "/info/refs?service=git-upload-pack", .action = GIT_FETCH},
        {.method = "POST", .ending = "/git-upload-pack", .action = GIT_FETCH},
        {.method = "GET",
         .ending = "/info/refs?service=git-receive-pack",
         .action = GIT_ANNOUNCE_PUSH},
        {.method = "POST", .ending = "/git-receive-pack", .action = GIT_PUSH},
        {.method = "POST", .ending = "/info/lfs/objects/batch", .action = GIT_LFS_BATCH},
        {.method = "GET",
         .ending = "/info/lfs/objects/",
         .action = GIT_FETCH,
         .has_object_id = true},
        {.method = "GET",
         .ending = "/gitlab-lfs/objects/",
         .action = GIT_FETCH,
         .has_object_id = true},
    };

    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        struct span ending = span_of(forms[i].ending);
        struct span fixed = forms[i].has_object_id ? without_object_id(target) : target;

        if (!span_is(method, forms[i].method) || !span_ends_with(fixed, ending) ||
            (forms[i].has_object_id && fixed.len == target.len))
            continue;

        struct span repository = span_first(fixed, fixed.len - ending.len);

        if (!path_is_plain(path_of(target)) || span_find(repository, SPAN("?")) ||
            path_fault(repository))
            break;
        if (span_ends_with(repository, SPAN(".git")))
            repository.len -= strlen(".git");
        return (struct git_request){.action = forms[i].action,
                                    .repository = span_after(repository, 1)};
    }
    return (struct git_request){.action = GIT_NONE};
}

/* Some origin might read this target as a push. */
static bool resembles_push(struct span target)
{
    static const char *const push[] = {"*/git-receive-pack", "*/git-receive-pack/*", NULL};

    return path_may_match(push, path_of(target));
}

static bool applies(const struct rule *rule, const struct destination *destination)
{
    return rule_tcp_service(rule, destination->port);
}

static bool git_rule_allows(const struct rule *rule, struct git_request git)
{
    return git.action != GIT_NONE &&
           path_pattern_matches(span_of(rule->repository), git.repository) &&
           (git.action == GIT_FETCH || git.action == GIT_LFS_BATCH || rule->push);
}

static uint64_t body_max_under(const struct rule *rule, struct span method, struct git_request git)
{
    if (rule->repository && git.action == GIT_PUSH)
        return BODY_UNLIMITED;
    return rule->repository && !span_is(method, "POST") ? 0 : rule_body_max(rule);
}

static struct decision check_blocks(const struct policy *policy,
                                    const struct destination *destination, struct span method,
                                    struct span path)
{
    RULES_FOREACH (rule, &policy->block, destination) {
        if (!applies(rule, destination) ||
            (rule->methods && !texts_contain_nocase(rule->methods, method)))
            continue;
        if (rule->paths && path_fault(path))
            return decision_deny(rule, path_fault(path));
        if (!rule->paths || path_may_match(rule->paths, path))
            return decision_deny(rule, REASON_BLOCKED_REQUEST);
    }
    return (struct decision){.verdict = VERDICT_ALLOW};
}

static const struct rule *first_git_rule(const struct policy *policy,
                                         const struct destination *destination)
{
    RULES_FOREACH (rule, &policy->allow, destination)
        if (rule->repository && applies(rule, destination))
            return rule;
    return NULL;
}

struct decision policy_decide_upload(const struct policy *policy,
                                     const struct destination *destination, struct span method,
                                     struct span target, uint64_t body_size)
{
    struct span path = path_of(target);
    struct decision decision = check_blocks(policy, destination, method, path);
    struct decision lfs_download = {0};
    const struct rule *nearest = first_git_rule(policy, destination);
    struct git_request git = {.action = GIT_NONE};
    enum reason_code reason = REASON_NO_RULE_FOR_REQUEST;
    bool git_rules_alone = false;

    if (!decision_passes(decision))
        return decision;
    if (nearest) {
        git = read_git_request(method, target);
        git_rules_alone = git.action == GIT_ANNOUNCE_PUSH || resembles_push(target);
        if (path_fault(path))
            return decision_deny(nearest, path_fault(path));
        if (git_rules_alone)
            reason = REASON_NO_RULE_FOR_PUSH;
        else if (git.action != GIT_NONE)
            reason = REASON_NO_RULE_FOR_REPOSITORY;
    }
    RULES_FOREACH (rule, &policy->allow, destination) {
        if (!applies(rule, destination) || (git_rules_alone && !rule->repository))
            continue;
        nearest = nearest ? nearest : rule;
        if (rule->repository ? !git_rule_allows(rule, git)
                             : rule->methods && !texts_contain(rule->methods, method))
            continue;
        if (rule->paths && path_fault(path)) {
            reason = path_fault(path);
            continue;
        }
        if (rule->paths && !path_always_matches(rule->paths, path))
            continue;
        decision.rule = rule;
        decision.is_push = rule->repository && git.action == GIT_PUSH;
        decision.is_lfs_download = rule->repository && git.action == GIT_LFS_BATCH;
        decision.body_max = body_max_under(rule, method, git);
        if (body_size > decision.body_max) {
            nearest = rule;
            reason = decision.body_max ? REASON_BODY_TOO_LARGE : REASON_RULE_ONLY_READS;
        } else if (!decision.is_lfs_download) {
            return decision;
        } else if (!lfs_download.rule) {
            lfs_download = decision; /* unless a later rule also allows uploads */
        }
    }
    if (lfs_download.rule)
        return lfs_download;
    decision = decision_unmatched(policy, destination, reason);
    decision.rule = nearest;
    return decision;
}

struct decision policy_decide_request(const struct policy *policy,
                                      const struct destination *destination, struct span method,
                                      struct span target)
{
    return policy_decide_upload(policy, destination, method, target, 0);
}

struct decision policy_decide_lfs_upload(const struct policy *policy,
                                         const struct destination *destination,
                                         const struct rule *git_rule)
{
    struct decision decision = decision_unmatched(policy, destination, REASON_LFS_UPLOAD);

    decision.rule = git_rule;
    return decision;
}

struct decision policy_decide_push(const struct policy *policy,
                                   const struct destination *destination, struct span target,
                                   struct span ref)
{
    struct git_request git = read_git_request(SPAN("POST"), target);
    struct decision decision = decision_unmatched(policy, destination, REASON_NO_RULE_FOR_BRANCH);

    RULES_FOREACH (rule, &policy->allow, destination) {
        if (!rule->repository || !applies(rule, destination) || !git_rule_allows(rule, git))
            continue;
        decision.rule = rule;
        TEXTS_FOREACH (pattern, rule->push)
            if (pattern_matches(span_of(pattern), ref) && !span_find(ref, SPAN("..")))
                return (struct decision){.verdict = VERDICT_ALLOW, .rule = rule};
    }
    return decision;
}

bool rule_has_method(const struct rule *rule, const char *method)
{
    return !rule->methods || texts_contain(rule->methods, span_of(method));
}

uint64_t rule_body_max(const struct rule *rule)
{
    static const char *const reads[] = {"GET", "HEAD", "OPTIONS", "TRACE", NULL};

    if (rule->body_max)
        return rule->body_max;
    if (rule->repository)
        return GIT_FETCH_BODY_DEFAULT;
    TEXTS_FOREACH (method, rule->methods)
        if (!texts_contain(reads, span_of(method)))
            return BODY_UNLIMITED;
    return rule->methods ? 0 : BODY_UNLIMITED;
}
