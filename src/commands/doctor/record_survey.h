/* Makes a device's calls one by one, and notes each answer and its time. A call that hangs is left
 * behind on its thread. */
#pragma once

#include "render/json.h"

#include <stdbool.h>

typedef struct {
    int code;          /* 0, an NVML status or an errno */
    const char *error; /* the code in words; static text */
    json_t *value;     /* NULL if there is none */
} Answer;

typedef struct Call Call;
struct Call {
    char *name;
    Answer (*ask)(const Call *call); /* it may run on several threads at once */
    void *device;
    const void *detail;
    double timeout_s; /* 0 for that of a GPU */
    bool is_once;     /* it must not be repeated for a better time */
    bool is_needed;   /* if it fails, the calls after it cannot be made */
    _Atomic bool has_hung;
};

/* A list of Call, which owns them. */
GPtrArray *survey_new(void);

/* Takes `call.name`. */
void survey_add(GPtrArray *calls, Call call);

/* An object with an entry for each call. One that has hung is never made again, and after three
 * hangs in a row the rest are skipped. Only one thread may use the worker pool meanwhile. */
json_t *survey_run(GPtrArray *calls);

/* The answer of a call in that object, or NULL if it gave none. */
json_t *survey_answer(const json_t *entries, const char *name);

/* One number of such an answer, which is a number or a list of them; unknown if there is none. */
double survey_number(const json_t *entries, const char *name, size_t index);
