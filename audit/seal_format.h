/* The form of a `seal` record, for its writer and its readers. */
#pragma once

/* A seal ends: ,"key":"HEX","signature":"HEX","prev":"HEX"} */
#define SEAL_KEY_FIELD ",\"key\":\""
#define SEAL_SIGNATURE_FIELD "\",\"signature\":\""

enum {
    SEAL_KEY_SIZE = 32,
    SEAL_SIGNATURE_SIZE = 64,
};
