/* The processes that hold a GPU through the kernel's DRM interface, from /proc/PID/fdinfo. Only
 * root sees those of other users. */
#pragma once

#include "device/drm_card.h"

#include <sys/types.h>

/* What /proc/PID/fdinfo/FD says of one client of a GPU, under amdgpu, i915 and xe. */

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

/* How busy a card's clients keep its engines, from the change in their counts. */

typedef struct DrmLoad DrmLoad;

DrmLoad *drm_load_new(void);
void drm_load_free(DrmLoad *load);

/* Takes all the DrmClient of one card. A call that follows another too closely changes nothing. */
void drm_load_update(DrmLoad *load, const GArray *clients, double at_s);

/* Each gives the percentage of the time of the busiest engine between the last two updates: for
 * one process, for all, and of the video engines alone. A client counts from its second update. */
double drm_load_of_process(const DrmLoad *load, pid_t pid);
double drm_load_of_card(const DrmLoad *load);
double drm_load_of_video(const DrmLoad *load);

typedef struct DrmClients DrmClients;

/* One of these serves all the GPUs of a machine, from any thread. */
DrmClients *drm_clients_new(const char *sysroot);
void drm_clients_free(DrmClients *clients);

/* Whether no process of the machine is hidden from us, so that a sum over clients is the whole. */
bool drm_clients_are_all_seen(const DrmClients *clients);

/* The DrmClient of a card, each once. */
GArray *drm_clients_read(DrmClients *clients, const DrmCard *card);

/* Lists and counts their processes in the reading. `load` gives their utilisation; it may be NULL.
 */
void drm_clients_list(const GArray *found, const DrmLoad *load, bool in_host_memory,
                      Reading *reading);
