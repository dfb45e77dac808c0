# Keys that a Sandboxfile can name with nothing else.
#
#   hosts     where the key may go
#   in        where clients put it, if not in Authorization, X-Api-Key or Api-Key
#   prefixes  what real keys start with; a placeholder keeps the longest that its key has
#   also      other variables that clients read; they get the same placeholder
#   strays_to routes at other hosts that the service's own client asks with the key. A GET there
#             keeps the placeholder, and is no misuse.
#   git       git reads no variable, so it is given a credential helper for this host
#
# These secrets are exclusive: a stranger's credential is refused at their hosts. For that:
#
#   accepts     where else the service takes a credential: header:NAME, query:NAME, form:NAME,
#               json:NAME (at the top of a body or a WebSocket message) or subprotocol:PREFIX
#   plain_keys  usual query keys for a credential that mean something else to this service
#   longest_user_name  in Basic credentials, if over 19 and yet shorter than all of its keys
#   issues      routes on which the service hands out credentials of its own, which then pass too.
#               In `paths`, * stays within a segment and ** is any number of them. `links` are URLs,
#               whose query counts at their host; `tokens` count at all of the secret's hosts. Each is
#               header:NAME or json:/PATH. Name only fields that no user of the service can fill.

# Model APIs and coding agents.
OPENAI_API_KEY:
  hosts: [api.openai.com]
  prefixes: [sk-, sk-proj-, sk-svcacct-, sk-admin-]
  strays_to: &codex_models [chatgpt.com/backend-api/codex/models]
  accepts: &openai_accepts ["subprotocol:openai-insecure-api-key."]
  issues: &openai_issues
    - host: api.openai.com
      methods: [POST]
      paths: [/v1/realtime/client_secrets, /v1/realtime/sessions, /v1/realtime/transcription_sessions]
      tokens: ["json:/value", "json:/client_secret/value"]
CODEX_API_KEY:
  hosts: [api.openai.com]
  prefixes: [sk-, sk-proj-, sk-svcacct-]
  strays_to: *codex_models
  accepts: *openai_accepts
  issues: *openai_issues
ANTHROPIC_API_KEY:
  hosts: [api.anthropic.com]
  prefixes: [sk-ant-, sk-ant-api03-, sk-ant-admin01-]
ANTHROPIC_AUTH_TOKEN:
  hosts: [api.anthropic.com]
  prefixes: [sk-ant-, sk-ant-oat01-]
CLAUDE_CODE_OAUTH_TOKEN:
  hosts: [api.anthropic.com]
  prefixes: [sk-ant-, sk-ant-oat01-]
GOOGLE_API_KEY: &google
  hosts: [generativelanguage.googleapis.com]
  in: ["header:X-Goog-Api-Key", "header:Authorization", "query:key"]
  prefixes: [AIza]
  # An upload's ID is all that it takes to add to the account that began it.
  accepts: ["query:upload_id", "query:$key", "query:oauth_token", "query:bearer_token",
            "query:$httpHeaders"]
  issues:
    - host: generativelanguage.googleapis.com
      methods: [POST]
      paths: ["/upload/**", "/resumable/upload/**"]
      links: ["header:X-Goog-Upload-URL", "header:X-Goog-Upload-Control-URL", "header:Location"]
    - host: generativelanguage.googleapis.com
      methods: [POST]
      paths: ["/v1*/auth_tokens"]
      tokens: ["json:/name"]
GEMINI_API_KEY:
  <<: *google
  also: [GOOGLE_GENERATIVE_AI_API_KEY]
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
  accepts: ["query:single_use_token", "query:conversation_signature", "query:authorization",
            "json:xi_api_key", "json:xi-api-key", "json:authorization"]
  issues:
    - host: api.elevenlabs.io
      methods: [GET, POST]
      paths: ["/v1/single-use-token/*", "/v1/convai/conversation/get*signed*url"]
      tokens: ["json:/token"]
      links: ["json:/signed_url"]
HF_TOKEN:
  also: [HUGGING_FACE_HUB_TOKEN]
  hosts: [huggingface.co, router.huggingface.co]
  prefixes: [hf_]
  issues:
    - host: huggingface.co
      methods: [GET]
      paths: ["/api/*s/*/*/xet-*-token/**", "/api/*s/*/xet-*-token/**"]
      tokens: ["header:X-Xet-Access-Token", "json:/accessToken"]
    - host: huggingface.co
      methods: [POST]
      paths: &lfs_batch ["/**/info/lfs/objects/batch"]
      links: &lfs_links
        - "json:/objects/[]/actions/download/href"
        - "json:/objects/[]/actions/upload/href"
        - "json:/objects/[]/actions/verify/href"
      tokens: &lfs_tokens
        - "json:/objects/[]/actions/download/header/Authorization"
        - "json:/objects/[]/actions/upload/header/Authorization"
        - "json:/objects/[]/actions/verify/header/Authorization"

# Code and packages.
GITHUB_TOKEN:
  also: [GH_TOKEN]
  hosts: [github.com, api.github.com, uploads.github.com, codeload.github.com,
          raw.githubusercontent.com]
  prefixes: [ghp_, github_pat_, gho_, ghu_, ghs_]
  git: {host: github.com, user: x-access-token}
  plain_keys: [key]
  longest_user_name: 39
  issues:
    - host: api.github.com
      methods: [GET, PUT]
      paths: ["/repos/*/*/contents/**", "/repos/*/*/readme/**", "/repos/*/*/license",
              "/repositories/*/contents/**", "/api/v3/repos/*/*/contents/**",
              "/api/v3/repos/*/*/readme/**"]
      links: ["json:/download_url", "json:/[]/download_url", "json:/entries/[]/download_url",
              "json:/content/download_url"]
    - host: api.github.com
      methods: [GET, HEAD]
      paths: ["/repos/*/*/*ball/**", "/repositories/*/*ball/**", "/api/v3/repos/*/*/*ball/**"]
      links: ["header:Location"]
    - host: api.github.com
      methods: [GET]
      paths: ["/repos/*/*", "/api/v3/repos/*/*"]
      tokens: ["json:/temp_clone_token"]
    - host: github.com
      methods: [GET, HEAD]
      paths: ["/*/*/raw/**", "/*/*/archive/**", "/*/*/*ball/**"]
      links: ["header:Location"]
    - {host: github.com, methods: [POST], paths: *lfs_batch, links: *lfs_links, tokens: *lfs_tokens}
GITLAB_TOKEN:
  hosts: [gitlab.com]
  in: ["header:Private-Token", "header:Authorization"]
  prefixes: [glpat-]
  git: {host: gitlab.com, user: oauth2}
  accepts: ["header:Deploy-Token", "query:job_token", "query:bearer_token",
            "form:private_token", "form:access_token", "form:bearer_token", "form:job_token",
            "json:private_token", "json:access_token", "json:bearer_token", "json:job_token"]
  plain_keys: [key]
  issues:
    - {host: gitlab.com, methods: [POST], paths: *lfs_batch, links: *lfs_links, tokens: *lfs_tokens}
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
  accepts: ["form:key"]
SLACK_BOT_TOKEN:
  hosts: [slack.com]
  in: ["header:Authorization", "form:token"]
  prefixes: [xoxb-]
  accepts: ["json:token"]
LINEAR_API_KEY:
  hosts: [api.linear.app]
  prefixes: [lin_api_]
NOTION_TOKEN:
  hosts: [api.notion.com]
  prefixes: [ntn_, secret_]
SENDGRID_API_KEY:
  hosts: [api.sendgrid.com]
  prefixes: [SG.]
  accepts: ["form:api_key"]
CLOUDFLARE_API_TOKEN:
  hosts: [api.cloudflare.com]
  accepts: ["header:X-Auth-Key", "header:X-Auth-User-Service-Key"]
  issues:
    - host: api.cloudflare.com
      methods: [GET, POST]
      paths: ["/client/v4/accounts/*/pages/projects/*/upload-token",
              "/client/v4/accounts/*/workers/scripts/*/assets-upload-session",
              "/client/v4/accounts/*/workers/dispatch/namespaces/*/scripts/*/assets-upload-session"]
      tokens: ["json:/result/jwt"]
TAVILY_API_KEY:
  hosts: [api.tavily.com]
  prefixes: [tvly-]
  accepts: ["json:api_key"]
