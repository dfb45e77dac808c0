/* The device's side of virtio-fs: takes the guest's memory and rings from the engine, by
 * vhost-user, and passes requests from the rings to the server. */
#pragma once

#include "base/error.h"
#include "vm-launcher/files/requests/server.h"

/* Returns when the engine has closed `socket`. */
MUST_USE struct result transport_serve(int socket, struct file_server *server, struct error *err);
