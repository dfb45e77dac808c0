/* Sets the daemon up: its configuration, its certificate, its signals and its sockets. */
#include "api/daemon/daemon.h"

#include <event2/bufferevent_ssl.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <signal.h>
#include <sys/resource.h>

#include "api/daemon/admission.h"
#include "api/daemon/common/startup.h"
#include "api/listen.h"
#include "base/folders.h"
#include "base/helper.h"
#include "base/lockdown.h"
#include "base/readiness.h"
#include "base/streams.h"

DEFINE_OWNED(SSL_CTX, SSL_CTX_free)

static struct result load_tls(const struct daemon_settings *settings, SSL_CTX **loaded,
                              struct error *err)
{
    OWNED(SSL_CTX_free) SSL_CTX *tls = SSL_CTX_new(TLS_server_method());

    ERR_clear_error();
    if (!tls || !SSL_CTX_set_min_proto_version(tls, TLS1_2_VERSION))
        return error_no_memory(err);
    SSL_CTX_set_options(tls, SSL_OP_NO_RENEGOTIATION | SSL_OP_CLEANSE_PLAINTEXT);
    SSL_CTX_set_default_passwd_cb_userdata(tls, "");
    if (SSL_CTX_use_certificate_chain_file(tls, settings->certificate) != 1)
        return error_usage(err, "cannot read a certificate in PEM from %s", settings->certificate);
    if (SSL_CTX_use_PrivateKey_file(tls, settings->key, SSL_FILETYPE_PEM) != 1 ||
        SSL_CTX_check_private_key(tls) != 1)
        return error_usage(
            err, "cannot read that certificate's key, in PEM and with no password, from %s",
            settings->key);
    *loaded = MOVE(tls);
    return RESULT_OK;
}

static struct bufferevent *secure(struct event_base *loop, int fd, void *context)
{
    SSL *session = SSL_new(((struct daemon *)context)->tls);

    return session ? bufferevent_openssl_socket_new(loop, fd, session, BUFFEREVENT_SSL_ACCEPTING,
                                                    BEV_OPT_CLOSE_ON_FREE)
                   : NULL;
}

static struct result load(struct daemon *daemon, struct error *err)
{
    CLEANUP(host_config_free) struct host_config next = {0};
    struct host_config before = daemon->config;
    SSL_CTX *tls = NULL;

    TRY(host_config_load(daemon->settings->config, &next, err));
    if (daemon->settings->listen)
        TRY(load_tls(daemon->settings, &tls, err));
    SSL_CTX_free(daemon->tls);
    daemon->tls = tls;
    daemon->config = next;
    next = before; /* so that the old one is freed */
    return RESULT_OK;
}

static void on_signal(evutil_socket_t number, short what, void *context)
{
    struct daemon *daemon = context;
    struct error err;

    (void)what;
    if (number != SIGHUP)
        event_base_loopbreak(daemon->loop);
    else if (result_failed(load(daemon, &err)))
        notice("the configuration stays as it was: %s", err.text);
    else
        notice("the configuration was read again");
}

static struct result open_servers(struct daemon *daemon, struct error *err)
{
    const struct daemon_settings *settings = daemon->settings;
    struct server_handlers handlers = request_handlers;
    struct path socket;
    int listener;

    handlers.context = daemon;
    TRY(settings->socket ? path_format(&socket, err, "%s", settings->socket)
                         : path_format(&socket, err, "%s/daemon.sock", daemon->state.text));
    TRY(listen_on_path(socket.text, &listener, err));
    if (!(daemon->unix_server = server_new(daemon->loop, listener, SERVER_ON_UNIX, handlers)))
        return error_no_memory(err);
    if (settings->listen) {
        handlers.secure = secure;
        TRY(listen_on_tcp(settings->listen, &listener, err));
        if (!(daemon->tcp_server = server_new(daemon->loop, listener, SERVER_ON_TCP, handlers)))
            return error_no_memory(err);
    }
    notice("serving on %s%s%s", socket.text, settings->listen ? " and " : "",
           settings->listen ? settings->listen : "");
    return RESULT_OK;
}

static void daemon_free(struct daemon *daemon)
{
    server_free(daemon->unix_server);
    server_free(daemon->tcp_server);
    startups_free(daemon);
    for (size_t i = 0; i < COUNT_OF(daemon->signals); i++)
        if (daemon->signals[i])
            event_free(daemon->signals[i]);
    if (daemon->loop)
        event_base_free(daemon->loop);
    SSL_CTX_free(daemon->tls);
    host_config_free(&daemon->config);
}

struct result daemon_run(const struct daemon_settings *settings, struct error *err)
{
    static const int watched[] = {SIGHUP, SIGINT, SIGTERM};
    CLEANUP(daemon_free) struct daemon daemon = {.settings = settings};
    struct rlimit files;
    struct path state;

    if (!settings->listen != !settings->certificate || !settings->listen != !settings->key)
        return error_usage(err, "tokens and secrets cross TCP only under TLS; give all of "
                                "--listen, --tls-cert and --tls-key");
    prepare_streams();
    signal(SIGCHLD, SIG_DFL);
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE,
                  &(struct rlimit){.rlim_cur = files.rlim_max, .rlim_max = files.rlim_max});
    /* For keyweir-parse, which must be of our own version. */
    TRY(helpers_pin(err));
    TRY(lockdown_hide_memory(err));
    TRY(folder_ensure(FOLDER_STATE, "", &state, err));
    if (!realpath(state.text, daemon.state.text))
        return error_errno(err, "cannot open %s", state.text);
    TRY(load(&daemon, err));
    if (!(daemon.loop = event_base_new()))
        return error_no_memory(err);
    for (size_t i = 0; i < COUNT_OF(watched); i++)
        if (!(daemon.signals[i] = evsignal_new(daemon.loop, watched[i], on_signal, &daemon)) ||
            event_add(daemon.signals[i], NULL) < 0)
            return error_no_memory(err);
    TRY(open_servers(&daemon, err));
    announce_readiness();
    event_base_dispatch(daemon.loop);
    return RESULT_OK;
}
