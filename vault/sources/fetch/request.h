/* What the supervisor asks of keyweir-fetch, and its answer. Both are name-value lists. */
#pragma once

/* The fields on its standard input. */
#define FETCH_METHOD "method"
#define FETCH_URL "url"
#define FETCH_HEADER "header" /* one line without its end; may repeat */
#define FETCH_BODY "body"
#define FETCH_PROXY "proxy"                         /* HOST:PORT; optional */
#define FETCH_PROXY_CREDENTIALS "proxy_credentials" /* USER:PASSWORD; optional */
#define FETCH_ADDRESSES "addresses"                 /* in the form of curl's --resolve */
#define FETCH_MARK "mark"                           /* a number for its sockets, or 0 */
#define FETCH_ROOTS "roots"                         /* the trusted certificates, in PEM */

/* The fields on its standard output. */
#define FETCH_STATUS "status" /* a number; 0 if no reply came */
#define FETCH_REPLY "reply"   /* the reply's body, or why none came */

enum {
    FETCH_STATUS_MAX = 999
};
