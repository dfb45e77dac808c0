/* The parsers that answer requests. Each adds its fields to `reply`, and a failure marks `reply`.
 */
#pragma once

#include "base/error.h"
#include "base/nvlist.h"

typedef struct result parser_handler(struct nv_reader *request, struct buffer *reply,
                                     struct error *err);

parser_handler git_index_handle;
parser_handler package_sources_handle;
parser_handler settings_handle;
parser_handler start_up_file_handle;
