/* The tables that campaign_store.h reads and writes, for schema.c alone. */
#pragma once

#define CASE_COLUMNS                                                             \
    "  gpu TEXT, machine TEXT, cuda_version TEXT, suite TEXT, benchmark TEXT,\n" \
    "  param JSON_TEXT, -- the arguments, as an object of strings\n"

#define RESULT_COLUMNS                                                                \
    "  saved_unix_s REAL,\n"                                                          \
    "  stamp TEXT, -- of the campaign and all that shaped the result, to resume by\n" \
    "  owed_to TEXT, -- the secrets file of the services that still lack it, or NULL\n"

static const char CAMPAIGN_TABLES[] =
    "CREATE TABLE profiles (\n" CASE_COLUMNS
    "  profiler TEXT, command TEXT, gpu_uuid TEXT, repeat_times INTEGER,\n"
    "  avg_nano_sec REAL, -- the mean over the repeats of the sum of kernel times\n"
    "  nano_secs JSON_TEXT, -- that sum in each repeat\n"
    "  kernels JSON_TEXT, -- [{name, launches, avg_nano_sec}], per repeat\n"
    "  cycles REAL, frequency REAL, max_frequency REAL, locked_mhz REAL,\n"
    "  time_s REAL, gpu_energy_j REAL, host_energy_j REAL, -- without the profiler\n"
    "  marks TEXT,\n" RESULT_COLUMNS
    "  UNIQUE (gpu, machine, cuda_version, suite, benchmark, param, profiler));\n"

    "CREATE TABLE traces (\n"
    "  id TEXT PRIMARY KEY, -- 24 hex digits\n"
    "  shared_id TEXT, -- its id in the shared database, once it is there\n" CASE_COLUMNS
    "  folder TEXT, -- NULL once it has been uploaded\n"
    "  s3_path TEXT, size TEXT, bytes INTEGER, kernel_count INTEGER,\n" RESULT_COLUMNS
    "  UNIQUE (gpu, machine, cuda_version, suite, benchmark, param));\n"

    "CREATE TABLE simulations (\n"
    "  version TEXT, message TEXT,\n"
    "  trace_id TEXT, -- the id of a row of traces, or else one in the shared database\n"
    "  s3_path TEXT, -- of the trace as it was then\n" CASE_COLUMNS "  predict_cycle REAL,\n"
    "  shared_profile JSON_TEXT, -- the shared database's profile of the "
    "case\n" RESULT_COLUMNS "  UNIQUE (version, trace_id));\n"

    "CREATE TABLE leftovers ( -- folders in S3 that an upload may have left without a record\n"
    "  s3_path TEXT, owed_to TEXT,\n"
    "  trace JSON_TEXT, -- the key of the record that named it or was to\n"
    "  UNIQUE (s3_path, owed_to));\n"

    "CREATE TABLE campaigns ( -- those that are unfinished\n"
    "  name TEXT PRIMARY KEY, token TEXT,\n"
    "  jobs JSON_TEXT); -- Slurm's ids\n"

    "CREATE INDEX profiles_by_stamp ON profiles (stamp);\n"
    "CREATE INDEX traces_by_stamp ON traces (stamp);\n"
    "CREATE INDEX simulations_by_stamp ON simulations (stamp);\n";
