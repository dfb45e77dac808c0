/* The list of model APIs' hosts. */
#include "policy/model_hosts.h"

#include "policy/host_pattern.h"
#include "policy/rule.h"

static const char *const patterns[] = {
    "api.openai.com",
    "*.api.openai.com",
    "chatgpt.com",
    "*.openai.azure.com",
    "*.openai.azure.us",
    "*.services.ai.azure.com",
    "*.models.ai.azure.com",
    "*.cognitiveservices.azure.com",
    "*.cognitiveservices.azure.us",
    "*.api.cognitive.microsoft.com",
    "api.anthropic.com",
    "claude.googleapis.com",
    "claude.*.rep.googleapis.com",
    "generativelanguage.googleapis.com",
    "generativelanguage.mtls.googleapis.com",
    "*cloudcode-pa.googleapis.com",
    "*cloudcode-pa.sandbox.googleapis.com",
    "*aiplatform.googleapis.com",
    "*aiplatform.mtls.googleapis.com",
    "aiplatform.*.rep.googleapis.com",
    /* A region has a dash, which tells it from s3 in a bucket's name. */
    "bedrock-runtime*.*-*.amazonaws.com",
    "*.bedrock-runtime*.*.vpce.amazonaws.com",
    "bedrock-runtime*.*.api.aws",
    "bedrock-mantle*.*.api.aws",
    "aws-external-anthropic*.*.api.aws",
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
        if (host_pattern_covers(pattern, name))
            return true;
    return false;
}

bool rule_has_model_host(const struct rule *rule)
{
    struct host_pattern host = rule_host_pattern(rule);

    TEXTS_FOREACH (pattern, patterns)
        if (host_patterns_overlap(pattern, host.text))
            return true;
    return false;
}
