#include "commands/govern/policy_state.h"

enum { GAP_INTERVALS = 3, REACTION_INTERVALS = 2, MOST_KEPT_APPS = 16 };

static const double INTERVAL_WEIGHT = 0.25;

unsigned policy_below(const ObservedApp *app, unsigned x)
{
    for (unsigned lower = MIN(x, GOVERN_MAX_X + 1); lower-- > 1;)
        if (policy_has_bit(app->allowed, lower))
            return lower;
    return 0;
}

unsigned policy_above(const ObservedApp *app, unsigned x)
{
    for (unsigned higher = x + 1; higher <= GOVERN_MAX_X; higher++)
        if (policy_has_bit(app->allowed, higher))
            return higher;
    return 0;
}

double policy_round_s(const Policy *policy, const Pace *pace)
{
    return MAX(policy->goal->patience_s, pace->length_s);
}

double policy_reaction_s(const Policy *policy)
{
    return REACTION_INTERVALS * policy->interval_s + POLICY_CLIENT_LAG_S;
}

void policy_order(PolicyOrder *order, unsigned x, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    order->x = x;
    g_vsnprintf(order->reason, sizeof order->reason, format, arguments);
    va_end(arguments);
}

static void free_pace(gpointer data)
{
    Pace *pace = data;
    throughput_free(pace->throughput);
    g_free(pace->name);
    g_free(pace);
}

static Pace *add_pace(Policy *policy, const char *name, const json_t *laps)
{
    Pace *pace = g_new(Pace, 1);
    *pace = (Pace){.name = g_strdup(name),
                   .throughput = throughput_new(laps),
                   .failed_s = -INFINITY,
                   .retry_s = -INFINITY};
    g_ptr_array_add(policy->all_paces, pace);
    return pace;
}

Policy *policy_new(const json_t *learnt)
{
    Policy *policy = g_new0(Policy, 1);
    policy->peaks = peaks_new(json_object_get(learnt, "peaks"));
    policy->all_paces = g_ptr_array_new_with_free_func(free_pace);
    policy->tracks = g_ptr_array_new_with_free_func(policy_free_track);
    policy->tracks_by_name = g_hash_table_new(g_str_hash, g_str_equal);
    policy->paces = g_ptr_array_new();
    policy->running = g_ptr_array_new();
    policy->lines = g_array_new(FALSE, FALSE, sizeof(Line));
    policy->items = policy_new_items();
    policy->restarted_s = policy->unsure_s = -INFINITY;
    for (size_t i = 0; i < GOVERN_MAX_CARDS; i++)
        policy->rooms[i] = (Room){.limit_mib = NAN,
                                  .least_others_mib = NAN,
                                  .least_since_s = -INFINITY,
                                  .thinned_s = -INFINITY,
                                  .gtt_base_mib = NAN,
                                  .spilt_at_s = NAN,
                                  .energy_j = NAN};
    const json_t *apps = json_object_get(learnt, "apps");
    for (size_t i = 0; i < json_array_size(apps); i++) {
        const json_t *app = json_array_get(apps, i);
        const char *name = json_string_value(json_object_get(app, "name"));
        if (name)
            add_pace(policy, name, json_object_get(app, "tasks"));
    }
    return policy;
}

void policy_free(Policy *policy)
{
    if (!policy)
        return;
    g_array_unref(policy->items);
    g_array_unref(policy->lines);
    g_ptr_array_unref(policy->running);
    g_ptr_array_unref(policy->paces);
    g_hash_table_unref(policy->tracks_by_name);
    g_ptr_array_unref(policy->tracks);
    g_ptr_array_unref(policy->all_paces);
    peaks_free(policy->peaks);
    g_free(policy);
}

static int latest_first(gconstpointer one, gconstpointer other)
{
    const Pace *a = *(const Pace *const *)one, *b = *(const Pace *const *)other;
    return (a->seen_at < b->seen_at) - (a->seen_at > b->seen_at);
}

json_t *policy_learnt(const Policy *policy)
{
    g_autoptr(GPtrArray) paces = g_ptr_array_new();
    for (size_t i = 0; i < policy->all_paces->len; i++)
        g_ptr_array_add(paces, policy->all_paces->pdata[i]);
    g_ptr_array_sort(paces, latest_first);
    json_t *apps = json_array();
    for (size_t i = 0; i < MIN(paces->len, MOST_KEPT_APPS); i++) {
        const Pace *pace = paces->pdata[i];
        json_array_append_new(apps, json_pack("{s:o, s:o}", "name", json_text(pace->name), "tasks",
                                              throughput_learnt(pace->throughput)));
    }
    return json_pack("{s:o, s:o}", "peaks", peaks_learnt(policy->peaks), "apps", apps);
}

static void keep_time(Policy *policy)
{
    const Observation *observation = policy->observation;
    double step_s = policy->steps > 1 ? observation->now_s - policy->last_s : NAN;
    double longest_s =
        POLICY_CLIENT_LAG_S +
        (policy->interval_s > 0 ? GAP_INTERVALS * policy->interval_s : policy->goal->patience_s);
    if (step_s > 0)
        policy->interval_s += (policy->interval_s > 0 ? INTERVAL_WEIGHT : 1) *
                              (MIN(step_s, longest_s) - policy->interval_s);
    policy->step_s = step_s >= 0 && step_s <= longest_s ? step_s : NAN;
    policy->last_s = observation->now_s;
    if (!known(policy->step_s) || observation->is_stale || observation->is_paused)
        policy->unsure_s = observation->now_s;
}

static Pace *find_pace(Policy *policy, const char *name)
{
    for (size_t i = 0; i < policy->all_paces->len; i++) {
        Pace *pace = policy->all_paces->pdata[i];
        if (pace->seen_at != policy->steps && g_str_equal(pace->name, name))
            return pace;
    }
    return add_pace(policy, name, NULL);
}

static void meet_apps(Policy *policy)
{
    const Observation *observation = policy->observation;
    g_ptr_array_set_size(policy->paces, (int)observation->app_count);
    for (size_t app = 0; app < observation->app_count; app++) {
        Pace *pace = policy->paces->pdata[app] = find_pace(policy, observation->apps[app].name);
        unsigned x = MAX(1, observation->apps[app].x);
        if (x != pace->x) {
            pace->earlier_x = pace->x;
            pace->was_raised = pace->x > 0 && x > pace->x;
            pace->x = x;
            pace->changed_s = pace->watched_since_s = observation->now_s;
            pace->tasks_at_x = pace->watched_s = pace->progress_s = 0;
        }
        pace->seen_at = policy->steps;
        pace->has_vacancy = pace->has_old_shares = false;
        pace->new_failures = 0;
    }
}

static void enter_allowed(const ObservedApp *app, PolicyOrder *order)
{
    if (app->x >= 1 && app->x <= GOVERN_MAX_X && policy_has_bit(app->allowed, app->x))
        return;
    unsigned x = policy_below(app, app->x) ? policy_below(app, app->x) : policy_above(app, app->x);
    if (x > 0)
        policy_order(order, x, "--min-x, --max-x or taskXDF.cfg rules out %u", app->x);
}

static void make_fit(Policy *policy, PolicyOrder *orders, Outlook outlook)
{
    for (Excess excess; (excess = policy_excess(policy, orders, outlook, -1)).app >= 0;) {
        if (outlook == OUTLOOK_SOON && !policy_can_preempt_cheaply(policy, excess.app))
            return;
        PolicyOrder *order = &orders[excess.app];
        double budget_mib = MAX(0, policy->rooms[excess.card].budget_mib);
        policy_order(order, policy_below(&policy->observation->apps[excess.app], order->x),
                     "%u of the running and next tasks could need %s, and GPU %d has %s for them",
                     excess.tasks, units_bytes(excess.need_mib * BYTES_PER_MIB).text,
                     policy->observation->gpu_index[excess.card],
                     units_bytes(budget_mib * BYTES_PER_MIB).text);
    }
}

static void steer(Policy *policy, size_t app, PolicyOrder *orders)
{
    policy_back_off(policy, app, &orders[app]);
    policy_choose_restart(policy, app, &orders[app]);
    if (orders[app].x != policy->observation->apps[app].x)
        policy_pace(policy, app)->on_trial = false;
    else if (orders[app].restart < 0)
        policy_climb(policy, app, orders);
}

void policy_step(Policy *policy, const PolicyGoal *goal, const Observation *observation,
                 PolicyOrder *orders)
{
    policy->goal = goal;
    policy->observation = observation;
    policy->card_count = MIN(observation->card_count, GOVERN_MAX_CARDS);
    policy->steps++;
    keep_time(policy);
    meet_apps(policy);
    policy_follow_tasks(policy);
    policy_survey_rooms(policy);
    policy_line_up(policy);

    bool is_cheap = false;
    for (size_t app = 0; app < observation->app_count; app++) {
        orders[app] = (PolicyOrder){.x = observation->apps[app].x, .restart = -1};
        enter_allowed(&observation->apps[app], &orders[app]);
        is_cheap |= policy_can_preempt_cheaply(policy, app);
    }
    make_fit(policy, orders, OUTLOOK_NOW);
    if (is_cheap)
        make_fit(policy, orders, OUTLOOK_SOON);
    for (size_t app = 0; app < observation->app_count; app++) {
        if (policy_above(&observation->apps[app], 0))
            steer(policy, app, orders);
        orders[app].safe_x = policy_safe_x(policy, app);
    }
}
