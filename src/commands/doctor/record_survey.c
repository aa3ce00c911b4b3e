#include "commands/doctor/record_survey.h"

#include "base/worker_pool.h"
#include "device/gpus.h"
#include "optimize/stats.h"

#include <time.h>

enum { MOST_REPEATS = 7, MOST_HANGS = 3 };

/* A call is repeated for its usual time until it has taken this long in all. */
static const double REPEAT_FOR_S = 0.01;

typedef struct {
    Task task;
    const Call *call;
    Answer answer;
    double times_s[MOST_REPEATS];
    unsigned count;
} Attempt;

static void call_free(void *data)
{
    Call *call = data;
    /* A worker is still inside one that has hung. */
    if (call->has_hung)
        return;
    g_free(call->name);
    g_free(call);
}

GPtrArray *survey_new(void)
{
    return g_ptr_array_new_with_free_func(call_free);
}

void survey_add(GPtrArray *calls, Call call)
{
    Call *copy = g_new(Call, 1);
    *copy = call;
    g_ptr_array_add(calls, copy);
}

/* The program's clock counts microseconds, and a quick call takes less than one. */
static gint64 now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (gint64)now.tv_sec * 1000000000 + now.tv_nsec;
}

static void make_call(void *data)
{
    Attempt *attempt = data;
    unsigned repeats = attempt->call->is_once ? 1 : MOST_REPEATS;
    for (double spent_s = 0; attempt->count < repeats && spent_s < REPEAT_FOR_S;) {
        json_decref(attempt->answer.value);
        gint64 began_ns = now_ns();
        attempt->answer = attempt->call->ask(attempt->call);
        spent_s += attempt->times_s[attempt->count++] = (double)(now_ns() - began_ns) / 1e9;
    }
}

static json_t *run_call(Call *call)
{
    Attempt *attempt = g_new(Attempt, 1);
    *attempt = (Attempt){{.work = make_call, .data = attempt}, .call = call};
    double timeout_s = call->timeout_s > 0 ? call->timeout_s : GPU_TIMEOUT_S;
    call->has_hung = !worker_pool_call(&attempt->task, timeout_s);
    if (call->has_hung)
        return json_pack("{ss so}", "status", "hung", "waited_s", json_quantity(timeout_s));
    Answer answer = attempt->answer;
    json_t *entry = json_pack("{ss}", "status", answer.code ? "failed" : "ok");
    if (answer.code) {
        json_put(entry, "code", answer.code);
        json_put_text(entry, "error", answer.error);
    }
    if (answer.value)
        json_object_set_new(entry, "answer", answer.value);
    json_put(entry, "first_time_s", attempt->times_s[0]);
    json_put(entry, "time_s", stats_median(attempt->times_s, attempt->count));
    g_free(attempt);
    return entry;
}

json_t *survey_run(GPtrArray *calls)
{
    json_t *entries = json_object();
    unsigned hangs = 0;
    bool is_blocked = false;
    for (guint i = 0; i < calls->len; i++) {
        Call *call = calls->pdata[i];
        bool is_skipped = call->has_hung || is_blocked;
        json_t *entry = is_skipped ? json_pack("{ss}", "status", "skipped") : run_call(call);
        json_object_set_new(entries, call->name, entry);
        hangs = call->has_hung ? hangs + 1 : 0;
        is_blocked |= hangs == MOST_HANGS ||
                      (call->is_needed && (call->has_hung || json_object_get(entry, "code")));
    }
    return entries;
}

json_t *survey_answer(const json_t *entries, const char *name)
{
    return json_object_get(json_object_get(entries, name), "answer");
}

double survey_number(const json_t *entries, const char *name, size_t index)
{
    const json_t *answer = survey_answer(entries, name);
    return json_to_quantity(json_is_array(answer) ? json_array_get(answer, index) : answer);
}
