# Agents' OAuth logins, which `logins:` in a Sandboxfile turns on. docs/logins.md explains them.
# A route is HOST/PATH, in which * is any text.
#
#   source         what the flow was checked against
#   token_route    where the agent redeems a code, and refreshes. Every flow, also one with a device
#                  code, ends there. The tokens are the reply's access_token, refresh_token, id_token.
#   hosts, paths   where the access token may go; without `paths`, to any path
#   guards         the service's other hosts, which get no token and take no stranger's credential
#   accepts        where else the service takes a credential, as in catalogue.yaml
#   key_routes     refused: they hand out API keys, or tokens that the gate would not capture
#   unneeded_key   the `requested_token` of a token exchange that the agent tries after each login,
#                  and can do without. The gate declines it without a denial for the user to read.
#   logout_routes  refused: they would end the login for every sandbox
#   prefixes       what real tokens start with; a placeholder keeps the longest that its token has
#   keeps          the members of the reply that the agent gets, besides the tokens and their lifetime
#   claims         the claims that a JWT's placeholder keeps
#   account, organization, account_id
#                  where to find each: the keys that lead to it from `reply`, or from the claims of
#                  `id_token` or `access_token`. The user is shown the first two.
#   callback_port  where the agent waits for the browser. Without one, the user pastes a code.
#   file           where the agent keeps its login, from the home folder on
#   content        of that file. Each $NAME becomes a JSON value; supervisor/logins/agent_file.c
#                  lists the names.

claude:
  source: https://code.claude.com/docs/en/authentication
  token_route: platform.claude.com/v1/oauth/token
  hosts: [api.anthropic.com, mcp-proxy.anthropic.com]
  guards: [claude.ai, console.anthropic.com]
  key_routes:
    - api.anthropic.com/api/oauth/*create_api_key*
    - api.anthropic.com/v1/organizations/*api_keys*
    - api.anthropic.com/v1/oauth/*
    # Remote Control and synced memory have tokens of their own.
    - api.anthropic.com/api/auth/trusted_devices*
    - api.anthropic.com/v1/code/*/bridge
    - api.anthropic.com/v1/code/*/credential
    - api.anthropic.com/v1/environments/bridge
    - claude.ai/v1/oauth/*
    - console.anthropic.com/v1/oauth/*
  logout_routes: [platform.claude.com/v1/oauth/*revoke*]
  prefixes: [sk-ant-oat01-, sk-ant-ort01-]
  keeps: [account, organization, token_uuid, refresh_token_expires_in]
  account: [reply, account, email_address]
  organization: [reply, organization, name]
  file: .claude/.credentials.json
  content: |
    {"claudeAiOauth": {"accessToken": $access_token, "refreshToken": $refresh_token,
      "expiresAt": $expires_ms, "scopes": $scope_list}}

codex: &chatgpt
  source: https://github.com/openai/codex/tree/main/codex-rs/login
  token_route: auth.openai.com/oauth/token
  hosts: [chatgpt.com]
  guards: [api.openai.com]
  accepts: ["subprotocol:openai-insecure-api-key."]
  key_routes:
    - auth.openai.com/*oauth/token*
    - auth.openai.com/*agent/register*
    - chatgpt.com/api/auth/*
    - chatgpt.com/backend-api/*auth-credentials*
    - chatgpt.com/backend-api/*remote/control/*
  unneeded_key: openai-api-key
  logout_routes: [auth.openai.com/*oauth/revoke*, chatgpt.com/backend-api/accounts/logout*]
  prefixes: [rt_, rt.]
  claims: [iss, aud, sub, iat, nbf, exp, email, email_verified, scp, chatgpt_account_id,
           "https://api.openai.com/auth", "https://api.openai.com/profile"]
  account: [id_token, email]
  organization: [id_token, "https://api.openai.com/auth", chatgpt_account_id]
  account_id: [id_token, "https://api.openai.com/auth", chatgpt_account_id]
  callback_port: 1455
  file: .codex/auth.json
  content: |
    {"auth_mode": "chatgpt", "OPENAI_API_KEY": null, "last_refresh": $obtained,
      "tokens": {"id_token": $id_token, "access_token": $access_token,
        "refresh_token": $refresh_token, "account_id": $account_id}}

gemini:
  source: https://github.com/google-gemini/gemini-cli/blob/main/packages/core/src/code_assist/oauth2.ts
  token_route: oauth2.googleapis.com/token
  # The token's scope is all of Google Cloud, so it goes only to the routes that the agent calls.
  hosts: [cloudcode-pa.googleapis.com, oauth2.googleapis.com, www.googleapis.com]
  paths: ["/v1internal:*", "/v1internal/*", /tokeninfo, /oauth2/v2/userinfo]
  guards: [generativelanguage.googleapis.com]
  accepts: ["query:upload_id", "query:$key", "query:oauth_token", "query:bearer_token",
            "query:$httpHeaders"]
  key_routes: [oauth2.googleapis.com/*/token, www.googleapis.com/*oauth2/*/token]
  logout_routes: [oauth2.googleapis.com/*revoke*]
  prefixes: [ya29., 1//]
  claims: [iss, aud, sub, iat, exp, email, email_verified, hd]
  account: [id_token, email]
  file: .gemini/oauth_creds.json
  content: |
    {"access_token": $access_token, "refresh_token": $refresh_token, "id_token": $id_token,
      "token_type": "Bearer", "scope": $scope, "expiry_date": $expires_ms}

# opencode's login with a ChatGPT subscription.
opencode:
  <<: *chatgpt
  source: https://github.com/anomalyco/opencode
  file: .local/share/opencode/auth.json
  content: |
    {"openai": {"type": "oauth", "access": $access_token, "refresh": $refresh_token,
      "expires": $expires_ms, "accountId": $account_id}}
