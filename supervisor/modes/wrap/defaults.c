#include "supervisor/modes/wrap/defaults.h"

#include <ctype.h>
#include <glob.h>
#include <pwd.h>
#include <sys/stat.h>

#include "policy/files/key_shapes.h"
#include "supervisor/repository.h"

/* `places` are separated by spaces. Each starts at "~", at a variable, or at the root, and then it
 * is a pattern. Those in XDG's default folders are also looked for where its variables point. */
static const struct usual_places {
    const char *places;
    enum treatment treatment;
    enum reservation reservation;
    const char *agent; /* whose login this is */
} usual_places[] = {
    /* Reserved, since sshd and ssh run what authorized_keys, rc and config say. */
    {"~/.ssh", TREAT_HIDE, RESERVE_FOLDER},
    {"~/.ssh/known_hosts ~/.ssh/known_hosts2", TREAT_KEEP},

    /* Git and forges */
    {"~/.netrc $NETRC ~/.authinfo ~/.git-credentials ~/.config/git/credentials ~/.config/gh "
     "$GH_CONFIG_DIR/hosts.yml ~/.config/hub ~/.config/glab-cli $GLAB_CONFIG_DIR/config.yml"},
    {"~/.gitconfig ~/.config/git/config $GIT_CONFIG_GLOBAL", TREAT_SETTINGS},

    /* Package registries */
    {"~/.npmrc $NPM_CONFIG_USERCONFIG $npm_config_userconfig ~/.config/pnpm/rc "
     "~/.config/pnpm/auth.ini",
     TREAT_NPMRC},
    {"~/.yarnrc.yml ~/.config/pip/pip.conf ~/.pip/pip.conf $PIP_CONFIG_FILE ~/.config/uv/uv.toml "
     "~/.condarc ~/.gradle/gradle.properties $GRADLE_USER_HOME/gradle.properties ~/.curlrc "
     "~/.wgetrc ~/.bundle/config $BUNDLE_USER_CONFIG $BUNDLE_USER_HOME/config ~/.gemrc ~/.yarnrc "
     "~/.bunfig.toml ~/.cargo/config.toml $CARGO_HOME/config.toml ~/.config/go/env",
     TREAT_SETTINGS},
    {"~/.m2/settings.xml", TREAT_XML},
    {"~/.sbt/.credentials ~/.ivy2/.credentials ~/.config/dart/pub-credentials.json "
     "~/.pypirc ~/.config/pypoetry/auth.toml ~/.local/share/uv/credentials ~/.cargo/credentials "
     "~/.cargo/credentials.toml $CARGO_HOME/credentials $CARGO_HOME/credentials.toml "
     "~/.gem/credentials ~/.local/share/gem/credentials ~/.m2/settings-security.xml "
     "~/.composer/auth.json ~/.config/composer/auth.json $COMPOSER_HOME/auth.json "
     "~/.cache/huggingface/token ~/.cache/huggingface/stored_tokens ~/.huggingface/token "
     "$HF_HOME/token $HF_HOME/stored_tokens ~/.kaggle/kaggle.json"},

    /* Containers and clouds */
    {"~/.docker ~/.dockercfg $DOCKER_CONFIG/config.json $DOCKER_CERT_PATH/key.pem "
     "~/.config/containers/auth.json $REGISTRY_AUTH_FILE ~/.kube $KUBECONFIG "
     "~/.config/helm/registry ~/.aws $AWS_SHARED_CREDENTIALS_FILE $AWS_CONFIG_FILE ~/.s3cfg "
     "~/.boto "
     "~/.azure $AZURE_CONFIG_DIR ~/.config/gcloud $CLOUDSDK_CONFIG ~/.oci ~/.config/doctl "
     "~/.config/hcloud ~/.config/rclone $RCLONE_CONFIG ~/.fly/config.yml "
     "~/.config/.wrangler/config "
     "~/.wrangler/config ~/.config/netlify ~/.local/share/com.vercel.cli ~/.databrickscfg "
     "~/.config/configstore/firebase-tools.json ~/.terraform.d/credentials.tfrc.json "
     "~/.pulumi/credentials.json"},
    {"~/.terraformrc $TF_CLI_CONFIG_FILE", TREAT_SETTINGS},

    /* Databases, and stores of passwords and keys */
    {"~/.pgpass $PGPASSFILE ~/.my.cnf ~/.mylogin.cnf ~/.vault-token ~/.gnupg $GNUPGHOME "
     "~/.password-store $PASSWORD_STORE_DIR ~/.local/share/keyrings ~/.local/share/kwalletd "
     "~/.local/share/python_keyring ~/.config/op ~/.config/sops/age ~/.secrets"},
    {"~/.env ~/.env.local", TREAT_HIDE_FILE},

    /* Histories, which have every key that was ever typed */
    {"~/.bash_history ~/.zsh_history ~/.zhistory ~/.histfile ~/.sh_history ~/.history $HISTFILE "
     "$ZDOTDIR/.zsh_history ~/.bash_sessions ~/.zsh_sessions ~/.local/share/fish/fish_history "
     "~/.local/share/atuin ~/.python_history ~/.node_repl_history ~/.irb_history ~/.psql_history "
     "~/.mysql_history ~/.sqlite_history ~/.rediscli_history",
     TREAT_SHADOW},

    /* Sockets that lend credentials, or run commands outside. Most others lie in /run. */
    {"$SSH_AUTH_SOCK /tmp/ssh-*/agent.* ~/.1password ~/.git-credential-cache "
     "~/.cache/git/credential $DOCKER_HOST $CONTAINER_HOST $DBUS_SESSION_BUS_ADDRESS "
     "$VSCODE_GIT_IPC_HANDLE $VSCODE_IPC_HOOK_CLI $NVIM $KITTY_LISTEN_ON"},
    {"/tmp/tmux-*", TREAT_SHADOW},
    {"$TMUX"},

    /* Agents */
    {"~/.claude/.credentials.json $CLAUDE_CONFIG_DIR/.credentials.json ~/.claude/backups "
     "~/.claude.json.backup",
     .agent = "claude"},
    {"~/.claude.json $CLAUDE_CONFIG_DIR/.claude.json", TREAT_SHADOW, .agent = "claude"},
    {"~/.codex/auth.json ~/.codex/.credentials.json $CODEX_HOME/auth.json "
     "$CODEX_HOME/.credentials.json",
     .agent = "codex"},
    {"~/.gemini/oauth_creds.json ~/.gemini/mcp-oauth-tokens.json ~/.gemini/.env "
     "$GEMINI_CLI_HOME/.gemini/oauth_creds.json",
     .agent = "gemini"},
    {"~/.local/share/opencode/auth.json ~/.local/share/opencode/mcp-auth.json",
     .agent = "opencode"},
    {"~/.config/github-copilot ~/.copilot/config.json", .agent = "copilot"},
    {"~/.config/cursor/auth.json", .agent = "cursor"},
    {"~/.qwen/oauth_creds.json", .agent = "qwen"},

    /* Start-up files */
    {"~/.profile ~/.bashrc ~/.bash_profile ~/.bash_login ~/.bash_logout ~/.bash_aliases "
     "~/.bash_completion ~/.zshenv ~/.zprofile ~/.zshrc ~/.zlogin ~/.zlogout $ZDOTDIR/.zshenv "
     "$ZDOTDIR/.zprofile $ZDOTDIR/.zshrc $ZDOTDIR/.zlogin $ZDOTDIR/.zlogout $BASH_ENV ~/.xprofile "
     "~/.xsessionrc",
     TREAT_START_UP, RESERVE_FILE},
    {"~/.bashrc.d ~/.config/fish ~/.config/environment.d ~/.config/autostart ~/.config/systemd",
     TREAT_START_UP, RESERVE_FOLDER},
    {"~/.zshrc.local ~/.zshenv.local ~/.zprofile.local ~/.bashrc.local ~/.bash_profile.local "
     "~/.profile.local ~/.localrc ~/.envrc "
     "$ENV ~/.cshrc ~/.tcshrc ~/.login ~/.logout ~/.kshrc ~/.mkshrc ~/.xonshrc ~/.config/nushell "
     "~/.config/powershell ~/.pam_environment ~/.xinitrc ~/.xsession ~/.inputrc ~/.cargo/env "
     "~/.local/bin/env ~/.nvm/nvm.sh $NVM_DIR/nvm.sh ~/.oh-my-zsh/oh-my-zsh.sh ~/.oh-my-zsh/custom",
     TREAT_START_UP},
};

struct listing {
    struct arena *arena;
    const char *home;
    const struct usual_places *row;
    struct default_cover *first;
    struct default_cover **end;
};

static struct default_cover *add(struct listing *listing, const char *path, const char *variable)
{
    struct default_cover *cover = arena_alloc(listing->arena, sizeof *cover);

    if (cover) {
        *cover = (struct default_cover){.path = path,
                                        .treatment = listing->row->treatment,
                                        .reservation = listing->row->reservation,
                                        .variable = variable};
        *listing->end = cover;
        listing->end = &cover->next;
    }
    return cover;
}

static void add_below_home(struct listing *listing, const char *place)
{
    static const char *const xdg_folders[][2] = {{"~/.config/", "XDG_CONFIG_HOME"},
                                                 {"~/.local/share/", "XDG_DATA_HOME"},
                                                 {"~/.cache/", "XDG_CACHE_HOME"}};

    if (listing->home)
        add(listing, arena_printf(listing->arena, "%s%s", listing->home, place + 1), NULL);
    for (size_t i = 0; i < COUNT_OF(xdg_folders); i++) {
        const char *moved = getenv(xdg_folders[i][1]);

        if (moved && moved[0] == '/' &&
            span_starts_with(span_of(place), span_of(xdg_folders[i][0])))
            add(listing,
                arena_printf(listing->arena, "%s/%s", moved, place + strlen(xdg_folders[i][0])),
                NULL);
    }
}

/* HOME may be set to another folder than the account's, whose files are as easy to read. */
static void add_below_account(struct listing *listing, const char *place, const char *folder)
{
    struct default_cover *cover =
        add(listing, arena_printf(listing->arena, "%s%s", folder, place + 1), NULL);

    if (cover) {
        cover->reservation = RESERVE_NOTHING;
        cover->is_unannounced = true;
    }
}

static void add_from_variable(struct listing *listing, const char *place)
{
    static const char *const socket_schemes[] = {"unix://", "unix:path=", "unix:", NULL};
    const char *below = strchrnul(place, '/');
    const char *name = arena_printf(listing->arena, "%.*s", (int)(below - place - 1), place + 1);
    struct span value = span_of(getenv(name));
    bool has_parameters = strcmp(name, "TMUX") == 0;

    TEXTS_FOREACH (scheme, socket_schemes)
        if (span_starts_with(value, span_of(scheme))) {
            value = span_after(value, strlen(scheme));
            has_parameters = true;
        }
    if (has_parameters)
        value = span_split(&value, ',');
    /* ENV=production is not the shell's. */
    if (strcmp(name, "ENV") == 0 && !span_find(value, SPAN("/")))
        return;
    while (value.len) {
        struct span path = span_split(&value, strcmp(name, "KUBECONFIG") == 0 ? ':' : '\0');
        bool is_below_home = listing->home && span_starts_with(path, SPAN("~/"));

        if (path.len)
            add(listing,
                arena_printf(listing->arena, "%s%.*s%s", is_below_home ? listing->home : "",
                             SPAN_FORMAT(span_after(path, is_below_home)), below),
                name);
    }
}

static void add_own_matches(struct listing *listing, const char *pattern)
{
    glob_t found = {0};
    struct stat status;

    listing->arena->failed |= glob(pattern, 0, NULL, &found) == GLOB_NOSPACE;
    for (size_t i = 0; i < found.gl_pathc; i++)
        if (lstat(found.gl_pathv[i], &status) == 0 && status.st_uid == geteuid() &&
            !S_ISLNK(status.st_mode))
            add(listing, arena_printf(listing->arena, "%s", found.gl_pathv[i]), NULL);
    globfree(&found);
}

/* Such as GOOGLE_APPLICATION_CREDENTIALS and AWS_WEB_IDENTITY_TOKEN_FILE. */
static void add_files_named_as_credentials(struct listing *listing)
{
    static const struct usual_places row = {.treatment = TREAT_HIDE};
    struct stat status;

    listing->row = &row;
    TEXTS_FOREACH (variable, environ) {
        struct span path = span_of(variable);
        struct span name = span_split(&path, '=');
        bool has_ending =
            span_ends_with(name, SPAN("_FILE")) || span_ends_with(name, SPAN("_PATH"));

        if (path.len &&
            names_credential(span_first(name, name.len - (has_ending ? strlen("_FILE") : 0))) &&
            stat(path.data, &status) == 0 && S_ISREG(status.st_mode))
            add(listing, path.data, arena_printf(listing->arena, "%.*s", SPAN_FORMAT(name)));
    }
}

/* A remote's URL may have a token in it. */
static void add_repository_settings(struct listing *listing)
{
    static const struct usual_places row = {.treatment = TREAT_SETTINGS};
    AUTO_FREE char *here = getcwd(NULL, 0);
    struct repository repository;

    listing->row = &row;
    if (here && repository_find(listing->arena, here, &repository))
        add(listing, arena_printf(listing->arena, "%s/config", repository.common_folder), NULL);
}

/* The program that a command is about: `claude` in `env A=1 npx -y @anthropic-ai/claude-code`. */
static struct span main_program(const char *const *command)
{
    static const char *const launchers[] = {"env",  "exec", "nice", "timeout", "sh",  "bash",
                                            "zsh",  "node", "npm",  "npx",     "bun", "bunx",
                                            "pnpm", "yarn", "dlx",  "x",       NULL};

    TEXTS_FOREACH (argument, command)
        for (struct span rest = span_of(argument); rest.len;) {
            struct span word = span_split(&rest, ' ');
            const char *slash = memrchr(word.data, '/', word.len);
            struct span program = span_after(word, slash ? (size_t)(slash + 1 - word.data) : 0);

            if (word.len && word.data[0] != '-' && !isdigit((uint8_t)word.data[0]) &&
                !span_find(word, SPAN("=")) && !texts_contain(launchers, program))
                return span_split(&program, '@');
        }
    return SPAN("");
}

static bool is_agent(struct span program, const char *agent)
{
    static const char *const endings[] = {"", "-code", "-cli", "-ai", "-agent", ".js", NULL};

    return span_starts_with(program, span_of(agent)) &&
           texts_contain(endings, span_after(program, strlen(agent)));
}

const struct default_cover *default_covers(struct arena *arena, const char *home,
                                           const char *const *command)
{
    struct listing listing = {.arena = arena, .home = home, .end = &listing.first};
    const struct passwd *account = getpwuid(getuid());
    bool has_other_home = account && !span_is(span_of(home), account->pw_dir);
    struct span program = main_program(command);

    for (size_t i = 0; i < COUNT_OF(usual_places); i++) {
        listing.row = &usual_places[i];
        if (listing.row->agent && is_agent(program, listing.row->agent))
            continue;
        for (struct span rest = span_of(listing.row->places); rest.len;) {
            struct span word = span_split(&rest, ' ');
            const char *place = arena_printf(arena, "%.*s", SPAN_FORMAT(word));

            if (place[0] == '$')
                add_from_variable(&listing, place);
            else if (place[0] == '/')
                add_own_matches(&listing, place);
            else if (place[0] == '~')
                add_below_home(&listing, place);
            if (place[0] == '~' && has_other_home)
                add_below_account(&listing, place, account->pw_dir);
        }
    }
    add_files_named_as_credentials(&listing);
    add_repository_settings(&listing);
    return listing.first;
}
