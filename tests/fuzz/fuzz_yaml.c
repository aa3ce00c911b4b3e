/* A YAML file, as a list of benchmarks, a list of simulations and the secrets file. */
#include "commands/collect/cases.h"
#include "commands/collect/row.h"
#include "commands/collect/secrets.h"
#include "commands/collect/simulations.h"
#include "fuzz.h"

static void check_cases(const char *path)
{
    GError *error = NULL;
    g_autoptr(Cases) cases = cases_load(path, &(Request){0}, &error);
    if (!fuzz_outcome(cases, &error))
        return;
    g_assert_true(cases->all->len > 0 && cases->all->len <= CASE_LIST_MOST);
    const Case *last = cases->all->pdata[cases->all->len - 1];
    g_assert_nonnull(last->argv[0]);
    fuzz_check_json(json_incref(last->names));
}

static void check_model(const char *path)
{
    GError *error = NULL;
    g_autoptr(Simulator) model = simulator_load(path, &(Request){0}, &error);
    if (!fuzz_outcome(model, &error))
        return;
    for (guint i = 0; i < model->traces->len; i++)
        g_assert_true(row_is_id(model->traces->pdata[i]) ||
                      g_path_is_absolute(model->traces->pdata[i]));
    g_auto(GStrv) words = simulator_command_line(model, "trace");
    g_assert_cmpuint(g_strv_length(words), ==, model->args->len + 3);
}

/* These go into HTTP headers, where a line end would begin another. */
static void check_secrets(const char *path)
{
    GError *error = NULL;
    g_autoptr(Secrets) secrets = secrets_load(path, &error);
    if (!fuzz_outcome(secrets, &error))
        return;
    const char *words[] = {secrets->token, secrets->account.key_id, secrets->account.session_token,
                           secrets->backend ? secrets->backend->text : NULL,
                           secrets->bucket ? secrets->bucket->text : NULL};
    for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
        g_assert_null(strpbrk(words[i] ?: "", " \r\n"));
}

void fuzz_one(Slice input)
{
    const char *path = fuzz_file("settings.yaml", input);
    check_cases(path);
    check_model(path);
    check_secrets(path);
}
