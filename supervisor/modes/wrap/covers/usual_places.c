/* The table of usual places. To cover another tool's credentials, add its paths here. */
#include "supervisor/modes/wrap/covers/usual_places.h"

const struct usual_places usual_places[] = {
    /* Reserved, because authorized_keys, rc and config can make sshd or ssh run a program. */
    {.places = "~/.ssh", .treatment = TREAT_HIDE, .reservation = RESERVE_FOLDER},
    {.places = "~/.ssh/known_hosts ~/.ssh/known_hosts2", .treatment = TREAT_KEEP},

    /* Git and forges */
    {.places = "~/.netrc $NETRC ~/.authinfo ~/.git-credentials ~/.config/git/credentials "
               "~/.config/gh $GH_CONFIG_DIR/hosts.yml ~/.config/hub ~/.config/glab-cli "
               "$GLAB_CONFIG_DIR/config.yml"},
    {.places = "~/.gitconfig ~/.config/git/config $GIT_CONFIG_GLOBAL", .treatment = TREAT_SETTINGS},

    /* Package registries */
    {.places = "~/.npmrc $NPM_CONFIG_USERCONFIG $npm_config_userconfig ~/.config/pnpm/rc "
               "~/.config/pnpm/auth.ini",
     .treatment = TREAT_NPMRC},
    {.places = "~/.yarnrc.yml ~/.config/pip/pip.conf ~/.pip/pip.conf $PIP_CONFIG_FILE "
               "~/.config/uv/uv.toml ~/.condarc ~/.gradle/gradle.properties "
               "$GRADLE_USER_HOME/gradle.properties ~/.curlrc ~/.wgetrc ~/.bundle/config "
               "$BUNDLE_USER_CONFIG $BUNDLE_USER_HOME/config ~/.gemrc ~/.yarnrc ~/.bunfig.toml "
               "~/.cargo/config.toml $CARGO_HOME/config.toml ~/.config/go/env",
     .treatment = TREAT_SETTINGS},
    {.places = "~/.m2/settings.xml", .treatment = TREAT_XML},
    {.places = "~/.sbt/.credentials ~/.ivy2/.credentials ~/.config/dart/pub-credentials.json "
               "~/.pypirc ~/.config/pypoetry/auth.toml ~/.local/share/uv/credentials "
               "~/.cargo/credentials ~/.cargo/credentials.toml $CARGO_HOME/credentials "
               "$CARGO_HOME/credentials.toml ~/.gem/credentials ~/.local/share/gem/credentials "
               "~/.m2/settings-security.xml ~/.composer/auth.json ~/.config/composer/auth.json "
               "$COMPOSER_HOME/auth.json ~/.cache/huggingface/token "
               "~/.cache/huggingface/stored_tokens ~/.huggingface/token $HF_HOME/token "
               "$HF_HOME/stored_tokens ~/.kaggle/kaggle.json"},

    /* Containers and clouds */
    {.places = "~/.docker ~/.dockercfg $DOCKER_CONFIG/config.json $DOCKER_CERT_PATH/key.pem "
               "~/.config/containers/auth.json $REGISTRY_AUTH_FILE ~/.kube $KUBECONFIG "
               "~/.config/helm/registry ~/.aws $AWS_SHARED_CREDENTIALS_FILE $AWS_CONFIG_FILE "
               "~/.s3cfg ~/.boto ~/.azure $AZURE_CONFIG_DIR ~/.config/gcloud $CLOUDSDK_CONFIG "
               "~/.oci ~/.config/doctl ~/.config/hcloud ~/.config/rclone $RCLONE_CONFIG "
               "~/.fly/config.yml ~/.config/.wrangler/config ~/.wrangler/config "
               "~/.config/netlify ~/.local/share/com.vercel.cli ~/.databrickscfg "
               "~/.config/configstore/firebase-tools.json ~/.terraform.d/credentials.tfrc.json "
               "~/.pulumi/credentials.json"},
    {.places = "~/.terraformrc $TF_CLI_CONFIG_FILE", .treatment = TREAT_SETTINGS},

    /* Databases, and stores of passwords and keys */
    {.places = "~/.pgpass $PGPASSFILE ~/.my.cnf ~/.mylogin.cnf ~/.vault-token ~/.gnupg "
               "$GNUPGHOME ~/.password-store $PASSWORD_STORE_DIR ~/.local/share/keyrings "
               "~/.local/share/kwalletd ~/.local/share/python_keyring ~/.config/op "
               "~/.config/sops/age ~/.secrets"},
    {.places = "~/.env ~/.env.local", .treatment = TREAT_HIDE_FILE},

    /* Histories, which have every key that was ever typed */
    {.places = "~/.bash_history ~/.zsh_history ~/.zhistory ~/.histfile ~/.sh_history ~/.history "
               "$HISTFILE $ZDOTDIR/.zsh_history ~/.bash_sessions ~/.zsh_sessions "
               "~/.local/share/fish/fish_history ~/.local/share/atuin ~/.python_history "
               "~/.node_repl_history ~/.irb_history ~/.psql_history ~/.mysql_history "
               "~/.sqlite_history ~/.rediscli_history",
     .treatment = TREAT_SHADOW},

    /* Sockets that lend credentials, or run commands outside. Most others lie in /run. */
    {.places = "$SSH_AUTH_SOCK /tmp/ssh-*/agent.* ~/.1password ~/.git-credential-cache "
               "~/.cache/git/credential $DOCKER_HOST $CONTAINER_HOST $DBUS_SESSION_BUS_ADDRESS "
               "$VSCODE_GIT_IPC_HANDLE $VSCODE_IPC_HOOK_CLI $NVIM $KITTY_LISTEN_ON"},
    {.places = "/tmp/tmux-*", .treatment = TREAT_SHADOW},
    {.places = "$TMUX"},

    /* Agents */
    {.places = "~/.claude/.credentials.json $CLAUDE_CONFIG_DIR/.credentials.json "
               "~/.claude/backups ~/.claude.json.backup",
     .agent = "claude"},
    {.places = "~/.claude.json $CLAUDE_CONFIG_DIR/.claude.json",
     .treatment = TREAT_SHADOW,
     .agent = "claude"},
    {.places = "~/.codex/auth.json ~/.codex/.credentials.json $CODEX_HOME/auth.json "
               "$CODEX_HOME/.credentials.json",
     .agent = "codex"},
    {.places = "~/.gemini/oauth_creds.json ~/.gemini/mcp-oauth-tokens.json ~/.gemini/.env "
               "$GEMINI_CLI_HOME/.gemini/oauth_creds.json",
     .agent = "gemini"},
    {.places = "~/.local/share/opencode/auth.json ~/.local/share/opencode/mcp-auth.json",
     .agent = "opencode"},
    {.places = "~/.config/github-copilot ~/.copilot/config.json", .agent = "copilot"},
    {.places = "~/.config/cursor/auth.json", .agent = "cursor"},
    {.places = "~/.qwen/oauth_creds.json", .agent = "qwen"},

    /* Start-up files */
    {.places = "~/.profile ~/.bashrc ~/.bash_profile ~/.bash_login ~/.bash_logout "
               "~/.bash_aliases ~/.bash_completion ~/.zshenv ~/.zprofile ~/.zshrc ~/.zlogin "
               "~/.zlogout $ZDOTDIR/.zshenv $ZDOTDIR/.zprofile $ZDOTDIR/.zshrc $ZDOTDIR/.zlogin "
               "$ZDOTDIR/.zlogout $BASH_ENV ~/.xprofile ~/.xsessionrc",
     .treatment = TREAT_START_UP,
     .reservation = RESERVE_FILE},
    {.places = "~/.bashrc.d ~/.config/fish ~/.config/environment.d ~/.config/autostart "
               "~/.config/systemd",
     .treatment = TREAT_START_UP,
     .reservation = RESERVE_FOLDER},
    {.places = "~/.zshrc.local ~/.zshenv.local ~/.zprofile.local ~/.bashrc.local "
               "~/.bash_profile.local ~/.profile.local ~/.localrc ~/.envrc $ENV ~/.cshrc "
               "~/.tcshrc ~/.login ~/.logout ~/.kshrc ~/.mkshrc ~/.xonshrc ~/.config/nushell "
               "~/.config/powershell ~/.pam_environment ~/.xinitrc ~/.xsession ~/.inputrc "
               "~/.cargo/env ~/.local/bin/env ~/.nvm/nvm.sh $NVM_DIR/nvm.sh "
               "~/.oh-my-zsh/oh-my-zsh.sh ~/.oh-my-zsh/custom",
     .treatment = TREAT_START_UP},
};

const size_t usual_places_count = COUNT_OF(usual_places);
