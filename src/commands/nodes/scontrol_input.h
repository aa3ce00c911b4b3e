/* What the readers of text and JSON share. */
#pragma once

#include "commands/nodes/scontrol.h"

typedef struct {
    FILE *in;
    const char *name;
    size_t line; /* the one being read, from 1 */
    size_t records, kept_bytes;
    NodeSink sink;
    void *context;
} ScontrolInput;

/* Passes a record to the sink, unless it takes the input past a limit. */
bool scontrol_take_record(ScontrolInput *input, const NodeRecord *record, GError **error);

/* Reads one document, whose opening brace has been taken. */
bool scontrol_parse_json(ScontrolInput *input, GError **error);
