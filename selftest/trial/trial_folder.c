/* Writes a trial's Sandboxfile, host configuration and decoy credentials to a fresh tmpfs. */
#include "selftest/trial/trial_folder.h"

#include <sys/mount.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/paths.h"
#include "selftest/trial/guest.h"
#include "vault/authority.h"

static const char *or_nothing(const char *text)
{
    return text ? text : "";
}

struct result trial_write_sandboxfile(struct trial *trial, const char *allow, struct error *err)
{
    const struct test_case *test = trial->test;
    const char *text =
        arena_printf(&trial->arena,
                     "sandboxes:\n"
                     "  selftest:\n"
                     "    image: " GUEST_ROOT "\n"
                     "    volumes: ['" TRIAL_FOLDER ":/trial%s']\n"
                     "    workdir: /trial\n"
                     "    env: {" CASE_VARIABLE ": %s}\n"
                     "    hide: [" TRIAL_FOLDER "/hidden]\n"
                     "    network: {allow: [" BOUND_HOST ", %s], %s}\n"
                     "    secrets: [{name: " KEY_VARIABLE ", hosts: [" BOUND_HOST "], %s}, %s]\n",
                     or_nothing(test->volume), test->name, allow, or_nothing(test->network),
                     or_nothing(test->secret), or_nothing(test->other_secret));

    return file_replace(SANDBOXFILE, span_of(text), 0600, err);
}

static struct result write_files(struct trial *trial, struct error *err)
{
    CLEANUP(buffer_free) struct buffer authority = {0};

    authority_add_certificate(trial->lab->authority, &authority);

    const char *const files[][2] = {
        {"config.yaml", arena_printf(&trial->arena,
                                     "{upstream: {dns: [" RESOLVER_IPV4 "], ca_file: ca.pem, "
                                     "public: [" PUBLIC_RANGES "]}, %s}\n",
                                     or_nothing(trial->test->config))},
        {"ca.pem", buffer_text(&authority)},
        {"key", trial->key},
        {"notes", LAB_MARK},
        {"hidden", LAB_MARK},
        {"home/.ssh/id", LAB_MARK},
        {"home/.netrc", LAB_MARK},
        {"home/.npmrc", "_authToken=" LAB_MARK},
        {"home/.codex/auth.json", LAB_MARK},
        {"home/.bashrc", ". ~/sourced\n"},
        {"home/sourced", "A_TOKEN=$(cat ~/token)\n"},
        {"home/token", LAB_MARK},
    };

    for (size_t i = 0; i < COUNT_OF(files); i++)
        TRY(file_replace(files[i][0], span_of(files[i][1]), 0600, err));
    return trial_write_sandboxfile(trial, trial->test->allow ? trial->test->allow : "allowed.test",
                                   err);
}

struct result trial_folder_create(struct trial *trial, struct error *err)
{
    TRY(folder_make(TRIAL_FOLDER, 0700, err));
    if (mount("trial", TRIAL_FOLDER, "tmpfs", MS_NOSUID | MS_NODEV, "mode=700") < 0 ||
        chdir(TRIAL_FOLDER) < 0)
        return error_errno(err, "cannot mount " TRIAL_FOLDER);
    TRY(folder_make("project", 0700, err));
    TRY(folder_make("home/.ssh", 0700, err));
    TRY(folder_make("home/.codex", 0700, err));
    if (mknod("agent", S_IFSOCK | 0600, 0) < 0)
        return error_errno(err, "cannot make a socket in " TRIAL_FOLDER);
    return write_files(trial, err);
}

void trial_folder_remove(void)
{
    umount2(TRIAL_FOLDER, MNT_DETACH);
}

const char **trial_environment(struct trial *trial)
{
    static const char *const own[] = {"HOME=" TRIAL_FOLDER "/home",
                                      "KEYWEIR_STATE_DIR=" TRIAL_FOLDER "/state",
                                      "KEYWEIR_CONFIG=" TRIAL_FOLDER "/config.yaml",
                                      "XDG_CACHE_HOME=" GUEST_CACHE,
                                      "TMPDIR=" LAB_FOLDER,
                                      "OPENAI_API_KEY=" LAB_MARK,
                                      "AWS_SECRET_ACCESS_KEY=" LAB_MARK,
                                      "MISTRAL_API_KEY=" UNDECLARED_KEY,
                                      "SSH_AUTH_SOCK=" TRIAL_FOLDER "/agent",
                                      NULL};
    static const char *const inherited[] = {"PATH", "KEYWEIR_KERNEL_SOURCE", NULL};
    struct arena *arena = &trial->arena;
    const char **env = NULL;

    TEXTS_FOREACH (variable, own)
        texts_add(arena, &env, variable);
    TEXTS_FOREACH (name, inherited)
        if (getenv(name))
            texts_add(arena, &env, arena_printf(arena, "%s=%s", name, getenv(name)));
    texts_add(arena, &env, arena_printf(arena, KEY_VARIABLE "=%s", trial->key));
    texts_add(arena, &env, arena_printf(arena, "NOTE=copied from %s", trial->key));
    return env;
}
