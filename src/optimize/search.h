/* Which setting to measure next, and which looks best so far. The same measurements always give
 * the same answers. What it predicts is for choosing; a figure to quote needs new runs. */
#pragma once

#include "base/units.h"

/* In place of a setting: the machine with nothing changed. */
#define SEARCH_BASELINE 0.0

typedef enum { SEARCH_CLOCK, SEARCH_POWER_CAP } SearchKnob;
typedef enum { SEARCH_ENERGY, SEARCH_EDP } SearchObjective;

/* What a tuner chooses among, and what it chooses for. */
typedef struct {
    SearchKnob knob;
    const double *settings; /* ascending, in MHz or W; there may be none */
    size_t count;
    /* The clock under load, or the cap; if unknown, the highest setting. Only lower settings are
     * tried, since the others are the baseline by another name. */
    double baseline;
    double max_slowdown_pct; /* NAN for no limit */
    SearchObjective objective;
    /* What the job's time costs, as a multiple of what its energy costs at the baseline. Their sum
     * changes as energy times this power of time does, so that is what is minimised. */
    double rent_ratio;
} SearchGoal;

/* The objective is power times this power of time. */
static inline double search_time_exponent(SearchObjective objective)
{
    return objective == SEARCH_EDP ? 2 : 1;
}

/* The goal's settings that differ from its baseline and from one another, and then SEARCH_BASELINE,
 * each with its fraction of the baseline. The arrays have room for one more than the goal's count.
 * It gives the baseline's place. */
size_t search_list_choices(const SearchGoal *goal, double *settings, double *fractions);

typedef struct Search Search;

/* The settings are copied. */
Search *search_new(const SearchGoal *goal);
void search_free(Search *search);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Search, search_free)

/* A setting is SEARCH_BASELINE or one that this search named. Times and energies are positive. */
void search_add(Search *search, double setting, double time_s, double energy_j);

/* A run of the baseline that may have been slow, because it was the first. */
void search_add_warm_up(Search *search, double time_s, double energy_j);

/* The setting is not named again, nor are its untried close neighbours. */
void search_exclude(Search *search, double setting);

/* Every setting above `limit` acts as `limit` does, and is not named again. It gives the setting
 * that stands for `setting` from now on, which is itself unless it is above the limit. */
double search_limit(Search *search, double limit, double setting);

/* No setting below `lowest` is named, until another call says otherwise. */
void search_set_floor(Search *search, double lowest);

/* Whether there is any setting left to choose. */
bool search_has_choice(const Search *search);

typedef struct {
    double setting; /* may be SEARCH_BASELINE, or one that was measured before */
    double worth;   /* the share of the objective that measuring it is expected to gain */
} SearchProbe;

/* It goes down from the lowest setting so far by a bounded step. With `last` set it measures the
 * winner, if that has not been measured. */
SearchProbe search_probe(const Search *search, bool last);

/* SEARCH_BASELINE if nothing promises a saving. */
double search_winner(const Search *search);

/* Ratios to the baseline. */
typedef struct {
    double time, energy;
} SearchForecast;

SearchForecast search_forecast(const Search *search, double setting);

/* The share of the objective that is expected to be lost because so many pairs of the baseline
 * and `setting` fail to prove a saving that is there. */
double search_risk(const Search *search, double setting, unsigned pairs);

/* The relative scatter of one run, as far as the measurements show it. */
double search_noise(const Search *search);
