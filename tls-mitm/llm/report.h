/* What a model's reply tells of its call, gathered from the JSON of any of the providers. */
#pragma once

#include "tls-mitm/llm/name.h"
#include "tls-mitm/llm/scanner.h"

enum llm_count {
    COUNT_PROMPT, /* all of the input, cached or not */
    COUNT_INPUT,
    COUNT_CACHE_WRITE, /* these two are input that Anthropic's COUNT_INPUT leaves out */
    COUNT_CACHE_READ,
    COUNT_CACHED_WITHIN, /* the part of OpenAI's COUNT_INPUT that was cached */
    COUNT_TOOL_INPUT,
    COUNT_OUTPUT,
    COUNT_TOTAL,
    COUNT_STEPS_INPUT, /* sums over Anthropic's iterations, which alone include compaction */
    COUNT_STEPS_OUTPUT,
    COUNT_KINDS
};

/* Of the Responses API. */
enum llm_milestone {
    MILESTONE_NONE,
    MILESTONE_STARTED,
    MILESTONE_ENDED,
    MILESTONE_ERROR,
};

/* Starts as zeros. */
struct llm_report {
    struct llm_name model;
    struct llm_name tools[EVENT_TOOLS_MAX]; /* each once */
    size_t tool_count;
    uint64_t counts[COUNT_KINDS];
    uint64_t text_tokens; /* an estimate of the output that has gone by */
    bool has_object;
    bool has_running_counts; /* they are final if the reply ends with them */
    bool has_final_counts;
    bool has_gap; /* something after the last counts could not be read */
    enum llm_milestone milestone;
    /* Of the object that is coming in. */
    struct {
        uint64_t counts[COUNT_KINDS];
        bool is_running;
        bool is_final;
        bool has_output;
    } object;
};

/* A scan_visitor. */
void llm_report_visit(const struct scanned *value, void *context);

uint64_t llm_report_input(const struct llm_report *report);
uint64_t llm_report_output(const struct llm_report *report);
