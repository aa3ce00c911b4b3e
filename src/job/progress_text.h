/* A stream of output as the lines that a terminal would show, each time that one is drawn. */
#pragma once

#include "base/slice.h"

typedef struct {
    Slice text;       /* valid UTF-8 that ends in NUL, without colour or cursor codes */
    double at_s;      /* when the last of it arrived */
    unsigned row;     /* how far the cursor went up after it, which is a nested bar's position */
    bool is_redrawn;  /* it follows a carriage return, so a launcher has not labelled it */
    bool is_open;     /* more of it may come */
    size_t read_from; /* what the reader gave when it last had this line, and at first 0 */
} ShownLine;

/* Gives how much of the line it has used, and so does not want again. */
typedef size_t (*ShownLineReader)(const ShownLine *line, void *data);

typedef enum { TEXT_PLAIN, TEXT_ESCAPE, TEXT_SEQUENCE, TEXT_TITLE } TextState;

typedef struct {
    ShownLineReader read;
    void *data;
    GString *bytes;
    ShownLine line;
    TextState state;
    unsigned parameter;
    bool has_news, has_rows, is_cut, lacks_start;
} ProgressText;

void progress_text_init(ProgressText *text, ShownLineReader read, void *data);
void progress_text_clear(ProgressText *text);
void progress_text_add(ProgressText *text, Slice bytes, double at_s);

/* Some of the stream is missing before the next bytes. */
void progress_text_skip(ProgressText *text);

/* Shows the reader the line that has no end yet, if its writer has paused. */
void progress_text_settle(ProgressText *text, double now_s);
