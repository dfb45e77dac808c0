/* A client of HTTP/2 and its origins, through every filter. */
#include "tests/fuzz/rig/conversation.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    converse(span_bytes(data, size), HTTP_VERSION_2);
    return 0;
}
