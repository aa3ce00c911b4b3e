/* What an inference server says of its work. */
#pragma once

#include <stdbool.h>

typedef enum {
    SERVER_TOKENS, /* that it has generated */
    SERVER_PROMPT_TOKENS,
    SERVER_REQUESTS,     /* that it has finished */
    SERVER_TIMED_TOKENS, /* those whose time is in the next */
    SERVER_TOKEN_S,      /* for which requests have waited from one token to the next */
    SERVER_PROMPT_S,     /* for which their prompts were worked on */
    SERVER_FIRST_TOKENS, /* those whose time is in the next */
    SERVER_FIRST_S,      /* from arrival to the first token */
    SERVER_REQUEST_S,    /* from arrival to the end */
    SERVER_COUNTERS,
    /* Numbers of requests, now. */
    SERVER_RUNNING = SERVER_COUNTERS,
    SERVER_WAITING,
    SERVER_FIGURES,
} ServerFigure;

typedef struct {
    double at_s;
    double value[SERVER_FIGURES]; /* a counter's is its rise since the last page; or unknown */
    bool is_after_break;          /* some of the work since the last page may be left out */
} ServerCounts;
