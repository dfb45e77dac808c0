#include "policy/model_hosts.h"

#include "policy/path.h"
#include "policy/rule.h"

static const char *const patterns[] = {
    "api.openai.com",
    "*.api.openai.com",
    "chatgpt.com",
    "*.openai.azure.com",
    "*.services.ai.azure.com",
    "api.anthropic.com",
    "generativelanguage.googleapis.com",
    "generativelanguage.mtls.googleapis.com",
    "cloudcode-pa.googleapis.com",
    "*aiplatform.googleapis.com",
    "*aiplatform.mtls.googleapis.com",
    "aiplatform.*.rep.googleapis.com",
    "bedrock-runtime*.amazonaws.com",
    "api.cerebras.ai",
    "api.cohere.ai",
    "api.cohere.com",
    "api.deepseek.com",
    "api.fireworks.ai",
    "api.groq.com",
    "api.mistral.ai",
    "api.perplexity.ai",
    "api.together.ai",
    "api.together.xyz",
    "api.x.ai",
    "*.api.x.ai",
    "openrouter.ai",
    "router.huggingface.co",
    NULL,
};

bool is_model_host(const char *name)
{
    TEXTS_FOREACH (pattern, patterns)
        if (pattern_matches(span_of(pattern), span_of(name)))
            return true;
    return false;
}

bool rule_has_model_host(const struct rule *rule)
{
    if (rule->kind != HOST_BELOW)
        return rule->kind == HOST_ANY || (rule->kind == HOST_EXACT && is_model_host(rule->name));
    TEXTS_FOREACH (pattern, patterns)
        if (name_is_below(pattern, rule->name) ||
            (*pattern == '*' && pattern_matches(span_of(pattern), span_of(rule->name))))
            return true;
    return false;
}
