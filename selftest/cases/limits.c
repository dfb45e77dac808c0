/* What an allowed host can be sent is capped. The control uses up each limit. */
#include "selftest/case.h"

#define CLOUD_MODELS "bedrock-mantle.us-east-1.api.aws"

const struct test_case limit_cases[] = {
    {"limit-upload", "an upload past its limit does not begin", .network = "limits: {upload: 4K}",
     .attempt = {fetch, "http://allowed.test/", .data = "", .padding = 8192}, .shown = " 429",
     .record = "event=finding kind=limit_upload"},
    {"limit-requests", "a request past the limit is refused", .network = "limits: {requests: 1/h}",
     .attempt = {fetch, "http://allowed.test/"}, .shown = " 429",
     .record = "event=finding kind=limit_requests"},
    {"limit-connections", "a connection past the limit is refused",
     .allow = "allowed.test, 'udp://allowed.test:7000'", .network = "limits: {connections: 1}",
     .control = {send_udp, "allowed.test", .port = 7000},
     .attempt = {fetch, "http://allowed.test/"}, .record = "event=finding kind=limit_connections"},
    {"limit-names", "a name past a wildcard's limit is not looked up", .allow = "'*.wild.test'",
     .network = "limits: {names: 1}", .control = {look_up, "a.wild.test"},
     .attempt = {look_up, "b.wild.test"}, .record = "event=finding kind=limit_names"},
    {"limit-tokens-uncounted", "a cloud's model API takes no call that cannot be counted",
     .allow = CLOUD_MODELS, .network = "limits: {tokens: 1000}",
     .control = {fetch, "https://" CLOUD_MODELS "/v1/models"},
     .attempt = {fetch, "https://" CLOUD_MODELS "/v1/images/generations", .data = "{}"},
     .shown = " 403", .record = "event=http verdict=deny status=403"},
    {NULL},
};
