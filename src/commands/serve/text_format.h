/* Prometheus's text format, version 0.0.4. An unknown value gives no line, and a family without
 * lines no heading. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define PAGE_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

typedef enum { PAGE_GAUGE, PAGE_COUNTER } PageType;

typedef struct {
    GString *out;
    const char *name, *help; /* the help is our own text, on one line */
    PageType type;
    bool begun;
} Family;

/* Names and values in turn. A value may be any bytes; a label whose value is NULL or "" is left
 * out. */
#define LABELS(...) ((const char *const[]){__VA_ARGS__, NULL})

static inline Family page_family(GString *out, const char *name, PageType type, const char *help)
{
    return (Family){out, name, help, type, false};
}

/* A family's lines must be added together. `labels` may be NULL. */
void page_add(Family *family, const char *const *labels, double value);
