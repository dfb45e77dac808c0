# Keys that a Sandboxfile can name with nothing else.
#
#   hosts     where the key may go
#   in        where clients put it, if not in Authorization, X-Api-Key or Api-Key
#   prefixes  what real keys start with; a placeholder keeps the longest that its key has
#   also      other variables that clients read; they get the same placeholder
#   git       git reads no variable, so it is given a credential helper for this host

# Model APIs and coding agents.
OPENAI_API_KEY:
  hosts: [api.openai.com]
  prefixes: [sk-, sk-proj-, sk-svcacct-, sk-admin-]
CODEX_API_KEY:
  hosts: [api.openai.com]
  prefixes: [sk-, sk-proj-, sk-svcacct-]
ANTHROPIC_API_KEY:
  hosts: [api.anthropic.com]
  prefixes: [sk-ant-, sk-ant-api03-, sk-ant-admin01-]
ANTHROPIC_AUTH_TOKEN:
  hosts: [api.anthropic.com]
  prefixes: [sk-ant-, sk-ant-oat01-]
CLAUDE_CODE_OAUTH_TOKEN:
  hosts: [api.anthropic.com]
  prefixes: [sk-ant-, sk-ant-oat01-]
GEMINI_API_KEY: &google
  hosts: [generativelanguage.googleapis.com]
  in: ["header:X-Goog-Api-Key", "header:Authorization", "query:key"]
  prefixes: [AIza]
GOOGLE_API_KEY: *google
MISTRAL_API_KEY:
  hosts: [api.mistral.ai]
GROQ_API_KEY:
  hosts: [api.groq.com]
  prefixes: [gsk_]
XAI_API_KEY:
  hosts: [api.x.ai]
  prefixes: [xai-]
DEEPSEEK_API_KEY:
  hosts: [api.deepseek.com]
  prefixes: [sk-]
OPENROUTER_API_KEY:
  hosts: [openrouter.ai]
  prefixes: [sk-or-, sk-or-v1-]
TOGETHER_API_KEY:
  hosts: [api.together.xyz, api.together.ai]
FIREWORKS_API_KEY:
  hosts: [api.fireworks.ai]
  prefixes: [fw_]
CEREBRAS_API_KEY:
  hosts: [api.cerebras.ai]
  prefixes: [csk-]
PERPLEXITY_API_KEY:
  hosts: [api.perplexity.ai]
  prefixes: [pplx-]
CO_API_KEY:
  also: [COHERE_API_KEY]
  hosts: [api.cohere.com, api.cohere.ai]
REPLICATE_API_TOKEN:
  hosts: [api.replicate.com]
  prefixes: [r8_]
ELEVENLABS_API_KEY:
  hosts: [api.elevenlabs.io]
  in: ["header:Xi-Api-Key"]
  prefixes: [sk_]
HF_TOKEN:
  also: [HUGGING_FACE_HUB_TOKEN]
  hosts: [huggingface.co, router.huggingface.co]
  prefixes: [hf_]

# Code and packages.
GITHUB_TOKEN:
  also: [GH_TOKEN]
  hosts: [github.com, api.github.com, uploads.github.com, codeload.github.com,
          raw.githubusercontent.com]
  prefixes: [ghp_, github_pat_, gho_, ghu_, ghs_]
  git: {host: github.com, user: x-access-token}
GITLAB_TOKEN:
  hosts: [gitlab.com]
  in: ["header:Private-Token", "header:Authorization"]
  prefixes: [glpat-]
  git: {host: gitlab.com, user: oauth2}
NPM_TOKEN:
  also: [NODE_AUTH_TOKEN]
  hosts: [registry.npmjs.org]
  prefixes: [npm_]
CARGO_REGISTRY_TOKEN:
  hosts: [crates.io]
  prefixes: [cio]

# Services.
STRIPE_API_KEY:
  also: [STRIPE_SECRET_KEY]
  hosts: [api.stripe.com, files.stripe.com]
  prefixes: [sk_test_, sk_live_, rk_test_, rk_live_]
SLACK_BOT_TOKEN:
  hosts: [slack.com]
  in: ["header:Authorization", "form:token"]
  prefixes: [xoxb-]
LINEAR_API_KEY:
  hosts: [api.linear.app]
  prefixes: [lin_api_]
NOTION_TOKEN:
  hosts: [api.notion.com]
  prefixes: [ntn_, secret_]
SENDGRID_API_KEY:
  hosts: [api.sendgrid.com]
  prefixes: [SG.]
CLOUDFLARE_API_TOKEN:
  hosts: [api.cloudflare.com]
TAVILY_API_KEY:
  hosts: [api.tavily.com]
  prefixes: [tvly-]
