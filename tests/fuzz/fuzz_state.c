/* A governor's state: what it puts back, and what it has learnt. */
#include "commands/govern/boinc/app_config.h"
#include "commands/govern/boinc/share.h"
#include "commands/govern/policy.h"
#include "commands/govern/state.h"
#include "fuzz.h"

enum { MOST_X = 8, STEPS = 12, STEP_S = 400, TASKS = 4 };

static void check_memory(const json_t *json)
{
    GError *error = NULL;
    g_autoptr(SavedShare) memory = saved_share_from_json(json, &error);
    if (!fuzz_outcome(memory, &error))
        return;
    Slice original = slice_of_string(memory->file);
    g_autoptr(GString) pinned =
        app_config_pin_shares(original, memory->app, memory->versions, &error);
    fuzz_outcome(pinned, &error);
}

/* Whatever it has learnt, it orders only an X that is allowed. */
static void check_learnt(const json_t *learnt, bool least_energy)
{
    g_autoptr(Workload) policy = workload_new(learnt);
    PolicyGoal goal = {least_energy, NAN, NAN, POLICY_DEFAULT_PATIENCE_S};
    ObservedApp app = {"wave", 1, (2U << MOST_X) - 2, 1};
    for (unsigned step = 0; step < STEPS; step++) {
        double now_s = (double)step * STEP_S;
        unsigned running = MIN(app.x, TASKS);
        ObservedCard card = {"card", 8192, 200 + running * 1000.0, NAN, 100 * now_s};
        ObservedTask tasks[TASKS];
        for (unsigned i = 0; i < TASKS; i++)
            tasks[i] = (ObservedTask){.name = (const char *[]){"a", "b", "c", "d"}[i],
                                      .class_name = "small",
                                      .state = i < running ? PHASE_RUNNING : PHASE_READY,
                                      .card = i < running ? 0 : -1,
                                      .mem_mib = i < running ? 1000 : NAN,
                                      .guess_mib = NAN,
                                      .fraction_done = (double)step / STEPS,
                                      .elapsed_s = now_s,
                                      .work = 1};
        Observation observation = {
            now_s,           .cards = &card, .apps = &app,       .tasks = tasks,
            .card_count = 1, .app_count = 1, .task_count = TASKS};
        PolicyDecision order;
        policy_step(policy, &goal, &observation, &order);
        g_assert_true(order.x >= 1 && order.x <= MOST_X && order.safe_x >= 1);
        app.x = order.x;
    }
    fuzz_check_json(workload_learnt(policy));
}

void fuzz_one(Slice input)
{
    GError *error = NULL;
    g_autoptr(State) state = state_read(fuzz_file("govern.json", input), &error);
    if (!fuzz_outcome(state, &error))
        return;
    const char *key;
    json_t *record;
    json_object_foreach (state->shares, key, record)
        check_memory(json_object_get(record, "memory"));
    check_learnt(json_object_get(state->root, "learnt"), input.length % 2);
}
