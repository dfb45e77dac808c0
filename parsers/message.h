/* Sends and receives the requests and replies of keyweir-parse. These calls block. */
#pragma once

#include "base/buffer.h"

MUST_USE struct result parser_message_send(int socket, struct span message);
/* Adds the message to `message`. Fails at the end of the stream, and above PARSER_MESSAGE_MAX. */
MUST_USE struct result parser_message_receive(int socket, struct buffer *message);
