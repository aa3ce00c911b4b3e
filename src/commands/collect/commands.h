/* The commands of gpugauge collect, and the flags that they share. */
#pragma once

#include "cli/shared_flags.h"
#include "commands/collect/campaign.h"

extern const Command PROFILES_COMMAND, TRACES_COMMAND, SIMULATIONS_COMMAND, SCHEDULE_COMMAND,
    RESULTS_COMMAND, UPLOAD_COMMAND, DELETE_COMMAND, CHECKUP_COMMAND;

extern Request request;

#define OPTION_COLLECT \
    OPTION_VALUE("collect", 0, &request.file, "FILE", "The YAML file (" REQUEST_DEFAULT_FILE ")")
#define OPTION_SECRET                                   \
    OPTION_VALUE("secret", 0, &request.secrets, "FILE", \
                 "The secrets file (" SHARED_DEFAULT_SECRETS ")")
#define OPTION_NO_UPLOADS \
    OPTION_FLAG("local", 0, &request.local, "Uploads off, whatever the YAML file says")

#define OPTIONS_PLACES                                                               \
    OPTION_SECRET, OPTION_STORE(&request.store),                                     \
        OPTION_VALUE("work-dir", 0, &request.work, "DIR",                            \
                     "Where traces are kept and cached (" REQUEST_DEFAULT_WORK ")"), \
        OPTION_VALUE("cache-size", 0, &request.cache_size, "SIZE",                   \
                     "The most that the cache keeps (" REQUEST_DEFAULT_CACHE ")")

#define OPTIONS_CAMPAIGN                                                                         \
    OPTION_COLLECT, OPTION_NO_UPLOADS, OPTIONS_PLACES,                                           \
        OPTION_VALUE("timeout", 0, &request.timeout, "TIME", "End a program that takes longer"), \
        OPTION_FLAG("fresh", 0, &request.fresh, "Do not resume what was left unfinished"),       \
        OPTION_FLAG("dry-run", 0, &request.dry_run, "Only print each command line")

#define OPTION_CUDA                                                \
    OPTION_VALUE("cuda-version", 0, &request.cuda_version, "TEXT", \
                 "The CUDA version of the results, as in 'release 12.5'")

#define OPTIONS_GPU                                                                         \
    OPTION_CUDA,                                                                            \
        OPTION_VALUE("wait", 0, &request.wait, "TIME",                                      \
                     "How long to wait for the GPU to be free (10m)"),                      \
        OPTION_VALUE("persistence", 0, &request.settings.value[KNOB_PERSISTENCE], "on|off", \
                     "Hold persistence mode"),                                              \
        OPTION_VALUE("compute-mode", 0, &request.settings.value[KNOB_COMPUTE_MODE],         \
                     "default|exclusive", "Hold the compute mode")

#define OPTIONS_PROFILES                                                                           \
    OPTION_VALUE("profiler", 0, &request.profiler, "nsys|ncu", "Which profiler (nsys)"),           \
        OPTION_VALUE("clock", 0, &request.settings.value[KNOB_CLOCK], "MHZ",                       \
                     "Hold the clock for the profiles"),                                           \
        OPTION_VALUE("restore-clock", 0, &request.settings.put_back[KNOB_CLOCK], "none|MIN[,MAX]", \
                     "The clock lock to put back"),                                                \
        OPTION_VALUE("min-time", 0, &request.min_time, "TIME",                                     \
                     "Repeat a shorter case to measure its energy (2s)")

#define OPTIONS_TRACER                                                                           \
    OPTION_VALUE("tracer", 0, &request.tracer, "FILE", "The NVBit tracer (lib/tracer_tool.so)"), \
        OPTION_VALUE("post-processor", 0, &request.post_processor, "FILE",                       \
                     "Its post-processor (lib/post-traces-processing)")

#define OPTIONS_TRACES                                                                 \
    OPTIONS_TRACER, OPTION_VALUE("max-trace-size", 0, &request.max_trace_size, "SIZE", \
                                 "End a trace that grows larger (100G)")

#define OPTION_JOBS OPTION_VALUE("jobs", 'j', &request.jobs, "N", "Simulations at once (1)")

/* A campaign for the request, once the flags that every command has are added to it. */
Campaign *commands_campaign(const Invocation *call, GError **error);
