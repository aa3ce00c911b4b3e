/* Prints what is in a store. docs/report.md describes the formats. */
#pragma once

#include "logs/meter_log.h"
#include "render/table.h"
#include "store/store.h"

#include <stdio.h>

/* One experiment, as `gpugauge report ID` prints it. */
bool report_experiment(Store *store, gint64 id, bool json, FILE *out, GError **error);

/* Refuses a page that cannot be written, or that would replace the store. */
bool report_check_html(const char *path, const char *store_path, GError **error);

/* One experiment as an HTML page. Here and above, a NULL path asks for none. */
bool report_save_html(Store *store, gint64 id, const char *path, GError **error);

typedef struct {
    TableFormat format;
    bool json;               /* in its place */
    bool list;               /* all experiments in brief; then the fields below do not matter */
    gint64 id;               /* or STORE_LAST */
    bool runs;               /* a row for each run */
    double max_slowdown_pct; /* one more limit, or unknown */
    const char *html;        /* where to save a page as well, or NULL */
    const char *meter_path;  /* whose energy takes the place of the runs' own, or NULL */
    MeterLogOptions meter;
} ReportRequest;

bool report_print(Store *store, const ReportRequest *request, FILE *out, GError **error);

/* The command line as it was typed. */
typedef struct {
    char *max_slowdown, *html, *meter_path;
    MeterLogOptions meter;
    gboolean json, csv, markdown, runs;
} ReportOptions;

bool report_request_parse(const ReportOptions *options, char **args, ReportRequest *request,
                          GError **error);
