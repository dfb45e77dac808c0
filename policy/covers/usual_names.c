/* The tables of usual names. To cover another tool's files in volumes, add their names here. */
#include "policy/covers/usual_names.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>

#include "base/texts.h"

#define ALNUM "[a-z0-9]"
#define GLOBS(...) ((const char *const[]){__VA_ARGS__, NULL})

struct usual_name {
    const char *folder; /* or NULL for any */
    const char *const *globs;
    enum content_kind content;
};

/* Editors save through such drafts, which may hold any file's text. */
static const char *const draft_names[] = {"sed" ALNUM ALNUM ALNUM ALNUM ALNUM ALNUM,
                                          ".goutputstream-*", NULL};

/* The first row that matches counts. Globs are in lower case. */
static const struct usual_name usual_names[] = {
    {.globs = GLOBS(".env", ".env[-._~ (0-9]*", "*.env", "*.env~", "*.env.local", "*.env.bak",
                    "*.env copy*", "*.env - copy*", "*.env (*)", "env.local", "env.*.local",
                    "..env*", "#.env*", ".envrc*", ".dev.vars*", ".flaskenv", ".secrets"),
     .content = CONTENT_DOTENV},
    {.globs = draft_names, .content = CONTENT_DOTENV},
    {.globs = GLOBS(".npmrc", ".yarnrc", ".yarnrc.yml", "pip.conf", "gradle.properties", ".curlrc",
                    ".wgetrc", ".gemrc", ".condarc", ".terraformrc", "*.tfvars", "secrets.toml",
                    ".sentryclirc"),
     .content = CONTENT_SETTINGS},
    {.folder = ".bundle", .globs = GLOBS("config"), .content = CONTENT_SETTINGS},
    {.globs = GLOBS(".gitconfig", ".gitconfig.lock"), .content = CONTENT_GIT_CONFIG},
    {.globs =
         GLOBS(".netrc", "_netrc", ".authinfo", ".git-credentials", ".pypirc", ".pgpass", ".my.cnf",
               ".mylogin.cnf", ".vault-token", ".dockercfg", ".s3cfg", ".boto", ".databrickscfg",
               ".credentials.json", "credentials.tfrc.json", "application_default_credentials.json",
               "client_secret*.json", "kaggle.json", "kubeconfig", "*.kubeconfig", "*.tfstate",
               "*.tfstate.backup", "master.key", "*.p12", "*.pfx", "*.jks", "*.keystore", "*.kdbx",
               "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", ".bash_history", ".zsh_history"),
     .content = CONTENT_CREDENTIALS},
    {.folder = ".docker", .globs = GLOBS("config.json"), .content = CONTENT_CREDENTIALS},
    {.folder = ".cargo", .globs = GLOBS("credentials*"), .content = CONTENT_CREDENTIALS},
    {.folder = ".gem", .globs = GLOBS("credentials"), .content = CONTENT_CREDENTIALS},
    {.folder = ".codex", .globs = GLOBS("auth.json"), .content = CONTENT_CREDENTIALS},
    {.folder = ".composer", .globs = GLOBS("auth.json"), .content = CONTENT_CREDENTIALS},
    {.folder = ".gemini", .globs = GLOBS("oauth_creds.json"), .content = CONTENT_CREDENTIALS},
    {.folder = "gh", .globs = GLOBS("hosts.yml"), .content = CONTENT_CREDENTIALS},
    {.globs = GLOBS("*.pem", "*.key", "*.p8", "*.ppk", "*.priv", "*.asc", "*[-_]key", "*_rsa",
                    "*_ecdsa", "*_ed25519", "*_sk", "*key.json", "*credentials.json",
                    "*service*account*.json", "*-adminsdk-*.json"),
     .content = CONTENT_MAYBE_KEY},
};

static bool is_wildcard_end(char c)
{
    return c == '*' || c == '?' || c == ']';
}

/* Few names get as far as fnmatch(), which matters in a folder of many files. */
static bool glob_matches(const char *glob, struct span name)
{
    char text[NAME_MAX + 1];

    if (!name.len || (glob[0] != '*' && glob[0] != ascii_lower(name.data[0])))
        return false;
    for (size_t end = strlen(glob), left = name.len; end && !is_wildcard_end(glob[end - 1]);)
        if (!left || glob[--end] != ascii_lower(name.data[--left]))
            return false;
    return span_to_string(name, text, sizeof text) && fnmatch(glob, text, FNM_CASEFOLD) == 0;
}

static bool any_matches(const char *const *globs, struct span name)
{
    TEXTS_FOREACH (glob, globs)
        if (glob_matches(glob, name))
            return true;
    return false;
}

enum content_kind usual_content(struct span folder, struct span name)
{
    for (size_t i = 0; i < COUNT_OF(usual_names); i++) {
        const struct usual_name *row = &usual_names[i];

        if ((!row->folder || span_is_nocase(folder, row->folder)) && any_matches(row->globs, name))
            return row->content;
    }
    return CONTENT_UNCHECKED;
}

bool is_local_dotenv(struct span name)
{
    return any_matches(GLOBS(".env", ".env*.local"), name);
}

bool is_editors_draft(struct span name)
{
    return any_matches(draft_names, name);
}

bool is_credentials_folder(struct span name)
{
    return any_matches(GLOBS(".ssh", ".aws", ".azure", ".kube", ".gnupg", ".password-store"), name);
}

bool is_public_credential(struct span name)
{
    return any_matches(GLOBS("known_hosts*", "*.pub"), name);
}

bool is_telling_folder(struct span name)
{
    for (size_t i = 0; i < COUNT_OF(usual_names); i++)
        if (usual_names[i].folder && span_is_nocase(name, usual_names[i].folder))
            return true;
    return false;
}

/* Each is matched against the end of the path, and `*` may cross a slash. */
static const char *const run_by_tools[] = {"*/.env",
                                           "*/.env.local",
                                           "*/.envrc*",
                                           "*/.tool-versions",
                                           "*/mise.toml",
                                           "*/.mise*.toml",
                                           "*/.mise/*",
                                           "*/.vscode/tasks.json",
                                           "*/.vscode/settings.json",
                                           "*/.vscode/launch.json",
                                           "*/.vscode/mcp.json",
                                           "*.code-workspace",
                                           "*/.devcontainer/*",
                                           "*/.devcontainer.json",
                                           "*/.idea/workspace.xml",
                                           "*/.idea/*tasks.xml",
                                           "*/.idea/runconfigurations/*",
                                           "*/.zed/*.json",
                                           "*/.dir-locals.el",
                                           "*/.exrc",
                                           "*/.nvim.lua",
                                           "*/.vimrc",
                                           "*/.lazy.lua",
                                           "*/.gdbinit",
                                           "*/.husky/*",
                                           "*/.githooks/*",
                                           "*/.pre-commit-config.yaml",
                                           "*/lefthook*.yml",
                                           "*/.lefthook*",
                                           "*/.lintstagedrc*",
                                           "*/lint-staged.config.*",
                                           "*/.gitattributes",
                                           "*/.gitmodules",
                                           "*/.lfsconfig",
                                           "*/.mcp.json",
                                           "*/.claude/settings*.json",
                                           "*/.claude/hooks/*",
                                           "*/.cursor/*.json",
                                           "*/.gemini/settings.json",
                                           "*/.codex/config.toml",
                                           "*/opencode.json",
                                           "*/.github/workflows/*",
                                           "*/.gitlab-ci.yml",
                                           "*/.npmrc",
                                           "*/.yarnrc.yml",
                                           "*/.pnpmfile.cjs",
                                           "*/.cargo/config.toml",
                                           "*/.bashrc",
                                           "*/.zshrc",
                                           "*/.zshenv",
                                           "*/.profile",
                                           "*/.bash_profile",
                                           NULL};

bool lies_in_package(const char *path)
{
    return strstr(path, "/node_modules/") || strstr(path, "/site-packages/");
}

bool is_run_by_tools(const char *path)
{
    TEXTS_FOREACH (ending, lies_in_package(path) ? NULL : run_by_tools)
        if (fnmatch(ending, path, FNM_CASEFOLD) == 0)
            return true;
    return false;
}

bool may_hold_tools_files(const char *path)
{
    char name[NAME_MAX + sizeof "//"];

    snprintf(name, sizeof name, "%s/", strrchr(path, '/'));
    TEXTS_FOREACH (ending, lies_in_package(path) ? NULL : run_by_tools)
        if (strcasestr(ending, name))
            return true;
    return false;
}

bool starts_like_key(struct span start)
{
    return (span_starts_with(start, SPAN("-----BEGIN ")) &&
            span_find(start, SPAN("PRIVATE KEY"))) ||
           span_starts_with(start, SPAN("PuTTY-User-Key-File")) ||
           (span_starts_with(start, SPAN("{")) && span_find(start, SPAN("\"service_account\"")));
}
