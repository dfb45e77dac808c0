/* The usage that a model's reply reports, in one form for all providers. */
#pragma once

#include "tls-mitm/content/json_scanner.h"
#include "tls-mitm/llm/name.h"

enum llm_count {
    COUNT_PROMPT, /* all of the input, cached or not */
    COUNT_INPUT,
    COUNT_CACHE_WRITE, /* this and the next are input that Anthropic's COUNT_INPUT leaves out */
    COUNT_CACHE_READ,
    COUNT_CACHED_WITHIN, /* the part of OpenAI's COUNT_INPUT that was cached */
    COUNT_TOOL_INPUT,
    COUNT_OUTPUT,
    COUNT_TOTAL,
    COUNT_STEPS_INPUT, /* sums over Anthropic's iterations, which alone include compaction */
    COUNT_STEPS_OUTPUT,
    COUNT_KINDS
};

/* The events of OpenAI's Responses API that start or end a call. */
enum llm_milestone {
    MILESTONE_NONE,
    MILESTONE_STARTED,
    MILESTONE_ENDED,
    MILESTONE_ERROR,
};

/* It starts zeroed. */
struct llm_report {
    struct llm_name model;
    struct llm_name tools[EVENT_TOOLS_MAX]; /* without duplicates */
    size_t tool_count;
    uint64_t counts[COUNT_KINDS];
    uint64_t text_tokens; /* an estimate of the output so far */
    bool has_object;
    bool has_running_counts; /* such counts are final only if the reply ends after them */
    bool has_final_counts;
    bool has_gap; /* something after the last counts could not be read */
    enum llm_milestone milestone;
    /* The state of the JSON object that is being read. */
    struct {
        uint64_t counts[COUNT_KINDS];
        bool is_running;
        bool is_final;
        bool has_output;
    } object;
};

/* A visitor for the JSON scanner. `context` is the report. */
void llm_report_visit(const struct scanned_value *value, void *context);

uint64_t llm_report_input(const struct llm_report *report);
uint64_t llm_report_output(const struct llm_report *report);
