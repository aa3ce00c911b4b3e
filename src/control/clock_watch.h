/* What a GPU's running clock shows: at the baseline, and after each change. NVIDIA's locks cannot
 * be read back and act late, so this is all that is known of them. It is pure. */
#pragma once

#include "device/reading.h"
#include "optimize/stats.h"

/* A running clock may show this much, or this share, from the one that it stands for. */
#define CLOCK_SLACK_MHZ 8.0
#define CLOCK_SLACK 0.01

/* A clock may sag by a few steps as the chip warms. */
#define CLOCK_SAG 0.04

/* No unlocked card is known to stay under this share of its listed top without a reason. */
#define CLOCK_LEAST_BOOST 0.75

/* Making a context keeps a GPU busy for less than this. */
#define CLOCK_WORKED_S 0.3

/* While no clock of ours was set. Each clock is unknown until it has been seen. */
typedef struct {
    double lowest_mhz, highest_mhz;
    double loaded_mhz; /* the highest under full load with nothing to slow it */
    double idle_mhz;   /* the lowest with no work and no process that computes */
    bool has_desktop;  /* a graphics program kept the driver loaded */
    bool persistent;   /* persistence mode was on */
} BaselineClock;

typedef struct {
    BaselineClock baseline;
    double busy_s, last_busy_s; /* how long it has been seen at work, and when last in a row */
    double limit_mhz;           /* every lock above this has been found to give this; or unknown */

    double ceiling_mhz, previous_mhz; /* unknown for none */
    double acts_by_s;                 /* when the last change has acted for certain */
    bool is_changing, has_acted;

    /* Since it acted. */
    Spread clock_mhz, mem_clock_mhz; /* while busy */
    Spread loaded_mhz;               /* under full load */
    bool slowed;                     /* by power or heat, or the reasons are not known */
    unsigned on_target;
    unsigned astray; /* samples in a row that are far from the ceiling */
    double astray_since_s, astray_s;
} ClockWatch;

void clock_watch_init(ClockWatch *watch);

/* The ceiling is now this, or none if it is unknown, and acts by `acts_by_s`. The samples so far
 * are dropped, also if it is the same. */
void clock_watch_change(ClockWatch *watch, double ceiling_mhz, double acts_by_s);

/* Takes in a fresh reading. */
void clock_watch_add(ClockWatch *watch, const Reading *reading);

/* Keeps `limit_mhz` if the samples show one. `top_mhz` is the GPU's listed top, and `same_power`
 * says that its cap is the baseline's. */
void clock_watch_learn_limit(ClockWatch *watch, double top_mhz, bool same_power);

/* Whether it has been at work for longer than it takes to make a context. */
bool clock_watch_has_worked(const ClockWatch *watch);

/* The clock at which it ran, if that shows that the ceiling did not hold; else unknown. */
double clock_watch_breach(const ClockWatch *watch, double top_mhz);

/* Whether the ceiling was seen to hold, and then to have been replaced by someone else's lock. */
bool clock_watch_is_overruled(const ClockWatch *watch);

/* Whether `mhz` is over `ceiling_mhz` by more than the slack. */
bool clock_is_over(double mhz, double ceiling_mhz);
