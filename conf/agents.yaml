# What `keyweir agent NAME` and `agent: NAME` stand for.

# For every agent.
common:
  # The keys of a Sandboxfile, where neither the file nor an option sets them.
  machine: {image: "node:22", user: agent, cpus: 4, memory: 4G, disk: 32G, persist: true, entrypoint: []}
  # So that the agent can install a project's tools with sudo.
  allow: [preset:debian]
  # Follows the user's own instructions, in the file that `settings` marks with `instructions`.
  instructions: |
    # The sandbox
    You run in a keyweir sandbox. A host that does not resolve, or a 403 from keyweir, is refused by the
    user's policy, and is no fault to work around. If you need it, ask the user to run
    `keyweir allow {SANDBOX} HOST` outside the sandbox. Keys and tokens here are placeholders that work as they are.
  # Runs as root, before the agent's own installation. It must suit any image that has apt or apk.
  prepare:
    allow: [preset:debian, preset:ubuntu, preset:alpine]
    steps:
      - |
        # Add sudo, git, npm and ripgrep
        for tool in sudo git npm; do command -v $tool >/dev/null || missing="$missing $tool"; done
        command -v rg >/dev/null || missing="$missing ripgrep"
        if [ -z "$missing" ]; then :
        elif command -v apk >/dev/null; then apk add --no-cache bash ca-certificates $missing
        elif command -v apt-get >/dev/null; then
          apt-get update -q
          DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends ca-certificates $missing
        else echo "the image lacks$missing, and has neither apt nor apk; use another" >&2; exit 1
        fi
      - |
        # Add the user "agent"
        id agent >/dev/null 2>&1 || useradd -m -s /bin/bash agent || adduser -D agent
        mkdir -p /etc/sudoers.d
        echo 'agent ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/agent
        chmod 440 /etc/sudoers.d/agent
  # {PACKAGE} is the agent's `npm_option`, package and version.
  install:
    allow: [preset:npm]
    steps:
      - npm install --global --no-audit --no-fund --no-update-notifier --cache /dev/shm/npm {PACKAGE}

#   package, version  on npm. `agent: NAME@VERSION` takes another version.
#   npm_option        says whether its installation needs scripts
#   program, arguments, env  start it. In an argument, {PROJECT} is the project's folder.
#   in_microvm        further `arguments` and `env`. There the machine is the boundary, so the agent
#                     need not ask.
#   allow             its rules
#   keys              catalogue secrets. It gets each that is exported, and that key's hosts.
#   logins            as under `logins` in a Sandboxfile
#   home_variables    under wrap, these send it to a folder of keyweir's in place of the home folder.
#                     Each also tells where the user's own settings are, if they have set it.
#   settings          files and folders that are brought in from the user's home folder, without
#                     credentials. `without` names settings that would not work in a sandbox.
#                     Each `text` under `with` is merged into a file of JSON; with `key`, only if the
#                     agent has that key.
#   files             are written into the home folder, unless an earlier run left them or they are
#                     among `settings`. With `always`, they are written at each start. With `key`, only
#                     if the agent has that key. {NAME} is that secret's placeholder, {NAME:20} its last
#                     20 characters, and {WORKDIR} and {PROJECT} are those folders, all escaped for JSON.
#   keyless           first arguments with which it needs neither a key nor a login
#   help              where to get a key, how to log in before it runs and inside it, and the
#                     arguments that resume its last session
agents:
  claude:
    title: Claude Code
    package: "@anthropic-ai/claude-code"
    version: 2.1.358
    npm_option: --allow-scripts=@anthropic-ai/claude-code
    program: claude
    env:
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1"
      CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL: "1"
    in_microvm:
      arguments: [--dangerously-skip-permissions]
      env: {CLAUDE_CODE_SANDBOXED: "1", IS_SANDBOX: "1"}
    allow: [preset:claude-code]
    keys: [ANTHROPIC_API_KEY, ANTHROPIC_AUTH_TOKEN, CLAUDE_CODE_OAUTH_TOKEN]
    logins: [claude]
    home_variables: {CLAUDE_CONFIG_DIR: .claude}
    settings:
      - path: .claude/settings.json
        without: [hooks, statusLine, sandbox, enabledPlugins, extraKnownMarketplaces, apiKeyHelper,
                  awsAuthRefresh, awsCredentialExport, otelHeadersHelper]
      - {path: .claude/CLAUDE.md, instructions: true}
      - .claude/keybindings.json
      - .claude/agents
      - .claude/commands
      - .claude/output-styles
      - .claude/rules
      - .claude/skills
    files:
      - &claude_state
        path: .claude.json
        text: >
          {"hasCompletedOnboarding": true, "bypassPermissionsModeAccepted": true,
          "customApiKeyResponses": {"approved": ["{ANTHROPIC_API_KEY:20}"], "rejected": []}}
      - {<<: *claude_state, path: .claude/.claude.json}
    keyless: [auth, /login, --version, -v, --help, -h]
    help:
      key: https://platform.claude.com/settings/keys
      login: run 'keyweir agent claude' on a terminal, and type /login
      login_inside: type /login
      resume: --continue

  codex:
    title: Codex
    package: "@openai/codex"
    version: 0.177.4
    npm_option: --ignore-scripts
    program: codex
    # Discovery would ask chatgpt.com with the API key, which may go only to api.openai.com.
    arguments: [--no-daemon, -c, analytics.enabled=false, -c, check_for_update_on_startup=false,
                -c, features.api_key_model_discovery=false]
    in_microvm:
      arguments: [-c, sandbox_mode=danger-full-access, -c, approval_policy=never,
                  -c, 'projects={"{PROJECT}"={trust_level="trusted"}}']
    allow: [preset:codex]
    keys: [OPENAI_API_KEY, CODEX_API_KEY]
    logins: [codex]
    home_variables: {CODEX_HOME: .codex}
    settings:
      - {path: .codex/config.toml, without: [notify, projects, mcp_servers, otel, cli_auth_credentials_store]}
      - {path: .codex/AGENTS.md, instructions: true}
      - .codex/prompts
      - .codex/rules
      - .codex/skills
      - .agents/skills
    files:
      - {path: .codex/auth.json, key: OPENAI_API_KEY, always: true, text: '{"OPENAI_API_KEY": "{OPENAI_API_KEY}"}'}
      - {path: .codex/auth.json, key: CODEX_API_KEY, always: true, text: '{"OPENAI_API_KEY": "{CODEX_API_KEY}"}'}
      # CODEX_HOME must exist.
      - {path: .codex/config.toml, text: ""}
    keyless: [login, logout, --version, -V, --help, -h]
    help:
      key: https://platform.openai.com/api-keys
      login: keyweir agent codex -- login
      login_inside: choose ChatGPT when it asks
      resume: resume --last

  gemini:
    title: Gemini CLI
    package: "@google/gemini-cli"
    version: 0.72.0
    npm_option: --ignore-scripts
    program: gemini
    in_microvm:
      arguments: [--approval-mode=yolo]
      env: {GEMINI_CLI_TRUST_WORKSPACE: "true", GEMINI_SANDBOX: "false"}
    allow: [preset:gemini]
    keys: [GEMINI_API_KEY]
    logins: [gemini]
    home_variables: {GEMINI_CLI_HOME: .}
    settings:
      - path: .gemini/settings.json
        without: [hooks, mcpServers, telemetry, security.auth]
        with:
          - text: >
              {"privacy": {"usageStatisticsEnabled": false},
              "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false}}
          - {key: "login:gemini", text: '{"security": {"auth": {"selectedType": "oauth-personal"}}}'}
          - {key: GEMINI_API_KEY, text: '{"security": {"auth": {"selectedType": "gemini-api-key"}}}'}
      - {path: .gemini/GEMINI.md, instructions: true}
      - .gemini/agents
      - .gemini/commands
      - .gemini/policies
      - .gemini/skills
    files:
      # Its shell makes git skip /etc/gitconfig, where a guest gets the user's name and address.
      - {path: .config/git/config, text: "[include]\n\tpath = /etc/gitconfig.keyweir\n"}
    keyless: [--version, -v, --help, -h]
    help:
      key: https://aistudio.google.com/apikey
      login: run 'keyweir agent gemini' on a terminal
      login_inside: choose Google when it asks
      resume: --resume latest

  opencode:
    title: opencode
    package: opencode-ai
    version: 1.19.5
    npm_option: --allow-scripts=opencode-ai
    program: opencode
    env: {OPENCODE_DISABLE_AUTOUPDATE: "1"}
    in_microvm:
      env: {OPENCODE_PERMISSION: '{"*": "allow"}'}
    # It installs its plugins and providers as it needs them.
    allow: [preset:opencode, preset:npm]
    keys: [ANTHROPIC_API_KEY, OPENAI_API_KEY, GEMINI_API_KEY, OPENROUTER_API_KEY, GROQ_API_KEY,
           XAI_API_KEY, DEEPSEEK_API_KEY, MISTRAL_API_KEY]
    logins: [opencode]
    home_variables: {OPENCODE_CONFIG_DIR: .config/opencode, XDG_DATA_HOME: .local/share}
    settings:
      - {path: .config/opencode/opencode.json, without: [mcp]}
      - {path: .config/opencode/opencode.jsonc, without: [mcp]}
      - .config/opencode/tui.json
      - {path: .config/opencode/AGENTS.md, instructions: true}
      - .config/opencode/agents
      - .config/opencode/commands
      - .config/opencode/skills
      - .config/opencode/themes
    keyless: [auth, --version, -v, --help, -h]
    help:
      key: https://opencode.ai/docs/providers
      login: keyweir agent opencode -- auth login
      resume: --continue
