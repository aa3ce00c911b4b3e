/* What /proc/PID/fdinfo/FD says of one client of a GPU, under amdgpu, i915 and xe. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

enum { DRM_MOST_ENGINES = 10 };

typedef struct {
    char name[16];
    double busy;     /* nanoseconds, or cycles where there is a clock */
    double clock;    /* xe's count of all cycles, or unknown */
    double capacity; /* how many such engines `busy` is the sum of */
} DrmEngine;

typedef struct {
    pid_t pid;
    char pci_address[32];
    guint64 id;        /* 0 where the kernel gives none */
    double vram_bytes; /* the card's own memory */
    double host_bytes; /* the system's memory, under Intel's drivers */
    bool timed;        /* the driver counts its engines' time */
    unsigned engine_count;
    DrmEngine engines[DRM_MOST_ENGINES]; /* amdgpu leaves out those that were never used */
} DrmClient;

/* Takes `text` apart; it may be NULL. False if it is of no GPU. */
bool drm_fdinfo_parse(char *text, DrmClient *client);

/* Whether it computes, as against a game or a desktop. */
bool drm_fdinfo_computes(const DrmClient *client);

const DrmEngine *drm_fdinfo_engine(const DrmClient *client, const char *name);
