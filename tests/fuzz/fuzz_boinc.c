/* The BOINC client's replies to get_state and get_results. */
#include "commands/govern/boinc/host.h"
#include "commands/govern/boinc/rpc.h"
#include "commands/govern/task_name.h"
#include "fuzz.h"

static Slice take_reply(Slice *input)
{
    Slice reply = fuzz_part(input), body;
    if (!rpc_unwrap(reply, &body))
        return reply;
    g_assert_true(body.at >= reply.at && slice_end(body) <= slice_end(reply));
    return body;
}

static void check_task(const BoincTask *task, const Catalog *catalog)
{
    g_assert_true(g_ptr_array_find(catalog->apps, task->app, NULL));
    g_assert_true(task->pid == 0 || (task->pid > 0 && task->state == BOINC_RUNNING));
    int df = task_name_df(task->name, "h1_");
    g_assert_true(df == TASK_NAME_NO_DF || df >= 0);
    g_assert_false(task_name_guess_mib(task_name_series(task->name).text, df, NAN) <= 0);
    FILE *terminal = fuzz_terminal_open();
    fprintf(terminal, "%s %s %s %s %s", task->name, task->plan_class, task->app->name,
            task->app->project_name, task_name_df_label(df).text);
    fuzz_terminal_close(terminal);
}

void fuzz_one(Slice input)
{
    GError *error = NULL;
    g_autoptr(Catalog) catalog = catalog_parse(take_reply(&input), &error);
    if (!fuzz_outcome(catalog, &error))
        return;
    unsigned unknown_tasks;
    g_autoptr(GPtrArray) tasks =
        boinc_tasks_parse(take_reply(&input), catalog, &unknown_tasks, &error);
    if (fuzz_outcome(tasks, &error))
        for (guint i = 0; i < tasks->len; i++)
            check_task(tasks->pdata[i], catalog);
}
