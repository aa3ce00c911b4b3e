/* What the fuzz targets share. A target defines fuzz_one, which aborts if a promise is broken. */
#pragma once

#include "base/error.h"
#include "base/slice.h"
#include "render/json.h"

#include <stdint.h>

void fuzz_one(Slice input);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

/* Takes the next of an input's parts, which lines of "%%" divide. Empty after the last. */
Slice fuzz_part(Slice *input);

/* The next part as a string, or as its lines. */
char *fuzz_text(Slice *input);
char **fuzz_lines(Slice *input);

/* The value on the line NAME=VALUE, or NULL. */
char *fuzz_option(char **lines, const char *name);

/* A folder that lasts as long as the program, and a file in it. The path is interned. */
const char *fuzz_folder(void);
const char *fuzz_file(const char *name, Slice contents);

/* Proves that there is a message after a failure and none after a success, clears it, and gives
 * `succeeded`. */
bool fuzz_outcome(bool succeeded, GError **error);

/* What is written to this stream must be text that a terminal shows and does not obey. */
FILE *fuzz_terminal_open(void);
void fuzz_terminal_close(FILE *terminal);

/* Proves that the value can be printed and read back, and releases it. */
void fuzz_check_json(json_t *value);
