/* What is known of each class of task on each model of card, and the memory to reserve for one. */
#pragma once

#include "base/units.h"
#include "render/json.h"

/* A figure that is a part of the card's total counts the tasks that shared it. The more of them,
 * the less of other programs' memory is in it. */
enum { PEAK_EXACT = 1000 };

typedef struct {
    double newer_mib, older_mib; /* two generations, so that an outlier is forgotten in time */
    double live_mib;             /* of the tasks under way */
    double guess_mib;
    double length_s, length_x; /* how long a task takes, among how many; 0 until one has ended */
    unsigned ended, shared_by;
    bool was_adopted; /* it was running before the governor was */
    guint64 used_at;
    guint64 scanned_at; /* for a caller that visits each class once */
    char *model, *app, *class_name;
} Peak;

typedef enum {
    BASIS_MEASURED,   /* a task of the class has ended on this model of card */
    BASIS_RUNNING,    /* one was at work when the governor started */
    BASIS_OTHER_CARD, /* one has ended on another model */
    BASIS_TABLE,
    BASIS_NONE,
} ReserveBasis;

/* X is lowered by `likely_mib` and raised by `cautious_mib`, so that it rests between them. If
 * nothing is known both are infinite, so that the task runs alone. */
typedef struct {
    double likely_mib, cautious_mib;
    double expected_mib; /* with no margin; may be unknown */
    ReserveBasis basis;
} Reserve;

typedef struct Peaks Peaks;

Peaks *peaks_new(const json_t *learnt);
void peaks_free(Peaks *peaks);
json_t *peaks_learnt(const Peaks *peaks);

/* Of Peak. */
const GPtrArray *peaks_all(const Peaks *peaks);

/* Made if missing. It lasts as long as `peaks`. */
Peak *peaks_get(Peaks *peaks, const char *model, const char *app, const char *class_name);

/* The most that its tasks have lately been seen to use; 0 if none has been seen. */
double peak_seen_mib(const Peak *peak);

/* Takes in the most that a task used. Only one that ran to its end makes its class known. */
void peak_add(Peak *peak, double mib, unsigned shared_by, bool ran_to_end);
void peak_add_length(Peak *peak, double length_s, double x);

/* The longest that a task should take among `x`; unknown until one has ended. */
double peak_length_s(const Peak *peak, double x);

Reserve peaks_reserve(const Peaks *peaks, const Peak *peak);
