/* The name of a model or a tool, cut to the length that a record keeps. */
#pragma once

#include "ipc/event.h"

struct llm_name {
    char text[EVENT_LLM_NAME_MAX + 1];
};

static inline struct llm_name llm_name_from(struct span text)
{
    struct llm_name name = {0};

    for (size_t i = 0; i < text.len && i < EVENT_LLM_NAME_MAX; i++)
        name.text[i] = text.data[i] ? text.data[i] : '?';
    return name;
}
