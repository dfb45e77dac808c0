/* All that the supervisor and netd can say to each other.
 *
 * A message is one byte, its type, and then named fields (base/nvlist.h), which the comments below
 * list. netd reads what the sandbox chose, so the supervisor does not trust it: netd's messages
 * hold only numbers, names that the supervisor looks up, and texts that it escapes and shows.
 *
 * The supervisor's requests and netd's notices travel on one channel (ipc/channel.h). netd also has
 * a socket on which it asks for services, and waits for each answer. */
#pragma once

#include "base/error.h"
#include "base/nvlist.h"

/* What netd finds when it starts. One that does not apply is /dev/null. */
enum netd_fd {
    NETD_FD_CHANNEL = 3,
    NETD_FD_SERVICES,       /* one datagram for each request, and one for its answer */
    NETD_FD_USER_NAMESPACE, /* the gate's, in which netd makes its empty root */
    NETD_FD_NFTABLES,
    NETD_FD_NFLOG,
    NETD_FD_LOG,
    NETD_FD_LOG_ECHO,
    NETD_FD_NAMES, /* these two are the identity folder's; see netd/stand_in_files.h */
    NETD_FD_REUSED_NAMES,
    NETD_FD_REDIRECTED_UDP, /* a sidecar's listener */
    NETD_FD_UDP_TO_GATE,    /* the other end of a sidecar's GATE_FD_UDP */
    NETD_FD_COUNT,
};

/* netd's one argument in a sidecar, where it stays in the sandbox's own namespaces. */
#define NETD_SHARES_NAMESPACE "--shared"

/* From the supervisor. netd carries them out in order. */
enum netd_request {
    /* These get no reply. */
    NETD_OPEN_LOG = 1,    /* common_fields, name, end, rotate_size, size_max, public_key, echoes */
    NETD_RECORD,          /* kind, fields */
    NETD_LEASE,           /* message, the gate's MESSAGE_LEASE; is_only_masked */
    NETD_NEW_GATE,        /* ack, authority, search_list; it brings the socket to the gate */
    NETD_SEND_POLICY,     /* ack: the gate gets the policy that is in force */
    NETD_STOP_GATE,       /* ack, waits_for_uploads */
    NETD_REFRESHED,       /* id, failure: answers NETD_SECRET_DUE */
    NETD_MISUSE_HANDLED,  /* id: answers NETD_SECRET_MISUSED */
    NETD_CUT_OFF,         /* from now on nothing is let out */
    NETD_REPEAT_REFUSALS, /* each refusal gets one more NETD_REFUSAL, if it happens again */
    NETD_VMM_LOG,         /* brings the pipe that NETD_WATCH_GUEST needs */
    /* Each of these is answered with NETD_REPLY. */
    NETD_FLUSH,
    NETD_OPEN_NETWORK, /* policy, upstream, stand_ins, identity_file; for a sidecar, mark */
    NETD_SET_POLICY,   /* policy; fields, of its record */
    NETD_SET_LINK,     /* lacks_ipv6 */
    NETD_OPEN_INBOUND,
    NETD_CLOSE_INBOUND,
    NETD_WATCH_GUEST, /* brings the vmm's socket */
    NETD_DRAIN_GUEST,
    NETD_COUNT,         /* the reply has `counts` */
    NETD_CLOSE_NETWORK, /* the gate has been killed, so netd records what is left */
    NETD_FINISH_LOG,    /* fields, of the `stop` record */
    NETD_SUMMARIZE,     /* the reply has each refusal, left_out, and each exposed */
    NETD_REQUEST_LIMIT,
    NETD_FIRST_WITH_REPLY = NETD_FLUSH,
};

/* From netd. An error is the fields `code` and `error`. */
enum netd_notice {
    NETD_REPLY = 1,  /* an error, if the request failed */
    NETD_FAILED,     /* an error: netd lets nothing out any more */
    NETD_DATA_LOST,  /* an error */
    NETD_MESSAGE,    /* text, for the user */
    NETD_TLS_ADVICE, /* text */
    NETD_REFUSAL,    /* refusal, a struct refusal */
    NETD_SEALED,     /* the log should go to the disk */
    NETD_GATE_ACK,   /* ack */
    NETD_GATE_DRAINING,
    NETD_GATE_LOST,      /* text */
    NETD_SECRET_DUE,     /* id, name */
    NETD_SECRET_MISUSED, /* id, name, must_kill */
    NETD_GUEST,          /* notice, a struct guest_notice */
    NETD_NOTICE_LIMIT,
};

/* What netd leaves to the supervisor, most of it for lack of files or the host's key.
 * An answer has only fields, or an error. */
enum netd_service {
    SERVICE_SIGN_SEAL = 1,   /* before, after; the answer has `signature` */
    SERVICE_ROTATE_LOG,      /* the answer brings the new file */
    SERVICE_STAT_RESOLVER,   /* the answer has `files`, a struct resolver_files */
    SERVICE_OPEN_HOST_FILE,  /* file, an enum host_file; it comes back, or `errno` */
    SERVICE_COMPILE_RULESET, /* part, side; the answer brings a file of netlink messages */
    SERVICE_LIMIT,
};

enum {
    SERVICE_MESSAGE_MAX = 4096
};

/* What c-ares reads. Everyone on a host may read them. */
enum host_file {
    HOST_FILE_RESOLV_CONF,
    HOST_FILE_HOSTS,
    HOST_FILE_RANDOM,
    HOST_FILE_COUNT,
};

static const char *const netd_host_files[HOST_FILE_COUNT] = {[HOST_FILE_RESOLV_CONF] =
                                                                 "/etc/resolv.conf",
                                                             [HOST_FILE_HOSTS] = "/etc/hosts",
                                                             [HOST_FILE_RANDOM] = "/dev/urandom"};

static inline struct buffer netd_message_begin(uint8_t type)
{
    struct buffer message = {0};

    buffer_add_number(&message, type, 1);
    return message;
}

/* 0 for an empty message. */
static inline uint8_t netd_message_type(struct span message)
{
    return message.len ? (uint8_t)message.data[0] : 0;
}

static inline struct nv_reader netd_message_fields(struct span message)
{
    return nv_read(span_after(message, 1));
}

static inline void netd_add_error(struct buffer *message, const struct error *err)
{
    nv_add_number(message, "code", err->code);
    nv_add_text(message, "error", err->text);
}

/* Fails, and fills `err`, if the fields have an error. */
static inline struct result netd_take_error(struct nv_reader *fields, struct error *err)
{
    const char *text = nv_optional_text(fields, "error");

    return text ? error_with_code(err, nv_number(fields, "code", ERROR_CODE_COUNT - 1), "%s", text)
                : RESULT_OK;
}
