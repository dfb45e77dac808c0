/* The routes that describe the daemon itself. */
#include "api/daemon/common/request.h"
#include "api/daemon/routes/table.h"

extern const struct span openapi_json;

struct result health_get(struct daemon_request *request, struct error *err)
{
    (void)err;
    request_answer(request, HTTP_OK,
                   json_pack("{s:s, s:s}", "status", "ok", "version", KEYWEIR_VERSION));
    return RESULT_OK;
}

struct result openapi_get(struct daemon_request *request, struct error *err)
{
    (void)err;
    exchange_answer(request->exchange, HTTP_OK, "application/json", openapi_json);
    return RESULT_OK;
}
