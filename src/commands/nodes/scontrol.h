/* Node records from `scontrol show nodes`: multi-line, one-line or JSON, Slurm 17.11 to 26.05. They
 * are passed on one at a time, so memory does not grow with the input. */
#pragma once

#include "commands/nodes/node.h"

#include <stdio.h>

/* The record and its text last only for the call. Its state is in lower case. */
typedef void (*NodeSink)(const NodeRecord *record, void *context);

/* Lines around the records, such as a shell's prompt, are skipped. Input without a record, or with
 * one that is cut short, is an error, whose message begins with `name`. */
bool scontrol_parse(FILE *in, const char *name, NodeSink sink, void *context, GError **error);

/* Reads the file, or stdin for "-". Without a path it asks the controller. */
bool scontrol_read(const char *path, NodeSink sink, void *context, GError **error);

/* Asks the controller for the set of partitions that start no new job: down, draining or inactive.
 */
GHashTable *scontrol_closed_partitions(GError **error);
