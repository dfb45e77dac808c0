/* Stands in for keyweir-parse, so that its callers and its parsers run in the fuzzer's process. */
#pragma once

#include "parsers/program/handlers.h"
#include "tests/fuzz/fuzz.h"

/* From now on, this parser answers each request. */
void parser_answer_by(parser_handler *handle);
/* From now on, each request gets this reply, as from a parser that was taken over. */
void parser_answer_with(struct span reply);
