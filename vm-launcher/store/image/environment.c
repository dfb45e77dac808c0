/* Chooses the variables that skopeo, podman and docker get. The others are withheld, because they
 * may hold a sandbox's secrets. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/texts.h"
#include "vm-launcher/store/image/image.h"

/* These say where logins, settings and the network are. */
static const char *const settings[] = {
    "PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "TMPDIR", "TERM", "XDG_CACHE_HOME",
    "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_RUNTIME_DIR",
    /* Proxies and certificates for reaching a registry. */
    "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy",
    "SSL_CERT_FILE", "SSL_CERT_DIR",
    /* skopeo's own. */
    "REGISTRY_AUTH_FILE", "DOCKER_CONFIG", "CONTAINERS_CONF", "CONTAINERS_REGISTRIES_CONF",
    "CONTAINERS_STORAGE_CONF", "REGISTRIES_CONFIG_PATH",
    /* Credential helpers: a desktop's key ring, pass, Docker Desktop under WSL, and the clouds'. */
    "DBUS_SESSION_BUS_ADDRESS", "DISPLAY", "WAYLAND_DISPLAY", "GNUPGHOME", "GPG_TTY",
    "PASSWORD_STORE_DIR", "WSL_INTEROP", "AZURE_CONFIG_DIR", "CLOUDSDK_CONFIG",
    "CLOUDSDK_ACTIVE_CONFIG_NAME", "CLOUDSDK_PYTHON", "GOOGLE_APPLICATION_CREDENTIALS",
    "AWS_PROFILE", "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "AWS_REGION",
    "AWS_DEFAULT_REGION", NULL};

/* The credential helper for Amazon's registry reads the AWS credentials from variables, which is
 * how CI jobs provide them. */
static bool is_amazon_registry(const char *name)
{
    struct span registry = span_bytes(name, strcspn(name, "/"));

    return span_find(registry, SPAN(".dkr.ecr")) &&
           (span_ends_with(registry, SPAN(".amazonaws.com")) ||
            span_ends_with(registry, SPAN(".amazonaws.com.cn")));
}

static const char **common_variables(const char *name, struct arena *arena)
{
    const char **env = NULL;

    TEXTS_FOREACH (variable, environ)
        if (texts_contain(settings, span_bytes(variable, strcspn(variable, "="))) ||
            (is_amazon_registry(name) && span_starts_with(span_of(variable), SPAN("AWS_"))))
            texts_add(arena, &env, variable);
    return env;
}

const char **image_pull_environment(const char *name, struct arena *arena)
{
    const char **env = common_variables(name, arena);

    /* Without a runtime folder, as under cron or sudo -u, skopeo looks for logins in this one, and
     * gives up if root's podman has closed it to others. Any other folder will do. */
    if (!getenv("XDG_RUNTIME_DIR") && access("/run/containers", X_OK) < 0 && errno == EACCES)
        texts_add(arena, &env, "XDG_RUNTIME_DIR=/");
    return env;
}

const char **image_engine_environment(struct arena *arena)
{
    /* These say which store or daemon is the user's. */
    static const char *const places[] = {"DOCKER_HOST",
                                         "DOCKER_CONTEXT",
                                         "DOCKER_TLS",
                                         "DOCKER_TLS_VERIFY",
                                         "DOCKER_CERT_PATH",
                                         "DOCKER_API_VERSION",
                                         "CONTAINER_HOST",
                                         "CONTAINER_CONNECTION",
                                         "CONTAINER_SSHKEY",
                                         "STORAGE_DRIVER",
                                         "STORAGE_OPTS",
                                         "SSH_AUTH_SOCK",
                                         NULL};
    const char **env = common_variables("", arena);

    TEXTS_FOREACH (variable, environ)
        if (texts_contain(places, span_bytes(variable, strcspn(variable, "="))))
            texts_add(arena, &env, variable);
    return env;
}
