#include "commands/collect/cases.h"

#include "commands/collect/case_list.h"
#include "commands/collect/yaml_settings.h"

static const char *const KEYS[] = {
    "cases",          "device-id",      "exclusive-mode",   "upload-to-server", "repeat-times",
    "profiler",       "clock",          "persistence-mode", "timeout",          "tracer",
    "post-processor", "max-trace-size", "profile-collect",  "trace-collect",    NULL};
static const char *const PROFILE_KEYS[] = {"enable", "repeat-times", NULL};
static const char *const TRACE_KEYS[] = {"enable", NULL};

static const double DEFAULT_TRACE_BYTES = 100 * 1024 * BYTES_PER_MIB;

void cases_free(Cases *cases)
{
    g_clear_pointer(&cases->all, g_ptr_array_unref);
    g_clear_pointer(&cases->root, yaml_tree_free);
    g_free(cases);
}

static bool parse_profiler(const char *name, Cases *cases, GError **error)
{
    if (!name)
        return true;
    cases->profiler = g_ascii_strcasecmp(name, "ncu") ? &NSYS_PROFILER : &NCU_PROFILER;
    return !g_ascii_strcasecmp(name, cases->profiler->name) ||
           error_usage(error, "'%s' is no profiler; give nsys or ncu", name);
}

static bool read_profiler(Cases *cases, const Request *request, GError **error)
{
    const char *name = NULL;
    g_autoptr(GError) cause = NULL;
    return yaml_get_text(cases->root, "profiler", &name, error) &&
           (parse_profiler(name, cases, &cause) ||
            yaml_fail(yaml_get(cases->root, "profiler"), error, "%s", cause->message)) &&
           parse_profiler(request->profiler, cases, error);
}

static bool read_settings(Cases *cases, const Request *request, GError **error)
{
    const YamlNode *root = cases->root;
    const char *clock = NULL;
    bool exclusive = false, persistent = false;
    if (!yaml_get_flag(root, "exclusive-mode", &exclusive, error) ||
        !yaml_get_flag(root, "persistence-mode", &persistent, error) ||
        !yaml_get_text(root, "clock", &clock, error))
        return false;
    if (clock && !known(settings_parse_number(KNOB_CLOCK, clock)))
        return yaml_fail(yaml_get(root, "clock"), error, "'clock' must be a number of MHz");
    SettingFlags flags = request->settings;
    flags.value[KNOB_CLOCK] = flags.value[KNOB_CLOCK] ?: (char *)clock;
    if (exclusive && !flags.value[KNOB_COMPUTE_MODE])
        flags.value[KNOB_COMPUTE_MODE] = "exclusive";
    if (persistent && !flags.value[KNOB_PERSISTENCE])
        flags.value[KNOB_PERSISTENCE] = "on";
    return settings_parse(&flags, &cases->settings, &cases->terms, error);
}

static bool read_limits(Cases *cases, const Request *request, GError **error)
{
    return yaml_get_quantity(cases->root, "timeout", units_parse_duration, &cases->timeout_s,
                             error) &&
           units_parse_duration("--timeout", request->timeout, &cases->timeout_s, error) &&
           yaml_get_quantity(cases->root, "max-trace-size", units_parse_bytes,
                             &cases->most_trace_bytes, error) &&
           units_parse_bytes("--max-trace-size", request->max_trace_size, &cases->most_trace_bytes,
                             error);
}

/* "enable" has never had an effect, and files rely on that. */
static bool read_all(Cases *cases, const Request *request, GError **error)
{
    const YamlNode *root = cases->root, *profiling = yaml_get(root, "profile-collect");
    if (yaml_get(root, "experiment"))
        return yaml_fail(root, error, "this file is for 'gpugauge collect simulations'");
    bool read = yaml_check_keys(root, KEYS, error) &&
                yaml_check_keys(profiling, PROFILE_KEYS, error) &&
                yaml_check_keys(yaml_get(root, "trace-collect"), TRACE_KEYS, error) &&
                yaml_get_count(root, "device-id", 0, &cases->device_id, error) &&
                yaml_get_count(profiling, "repeat-times", 0, &cases->repeats, error) &&
                yaml_get_count(root, "repeat-times", 0, &cases->repeats, error) &&
                yaml_get_flag(root, "upload-to-server", &cases->uploads, error) &&
                yaml_get_text(root, "tracer", &cases->tracer, error) &&
                yaml_get_text(root, "post-processor", &cases->post_processor, error) &&
                read_profiler(cases, request, error) && read_settings(cases, request, error) &&
                read_limits(cases, request, error) && (cases->all = case_list_read(root, error));
    cases->uploads &= !request->local;
    cases->tracer = request->tracer ?: cases->tracer;
    cases->post_processor = request->post_processor ?: cases->post_processor;
    return read;
}

Cases *cases_load(const char *path, const Request *request, GError **error)
{
    g_autoptr(Cases) cases = g_new(Cases, 1);
    *cases = (Cases){.root = yaml_load(path, error),
                     .profiler = &NSYS_PROFILER,
                     .tracer = CASES_DEFAULT_TRACER,
                     .post_processor = CASES_DEFAULT_POST_PROCESSOR,
                     .timeout_s = NAN,
                     .most_trace_bytes = DEFAULT_TRACE_BYTES};
    return cases->root && read_all(cases, request, error) ? g_steal_pointer(&cases) : NULL;
}
