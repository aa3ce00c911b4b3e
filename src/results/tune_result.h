/* A tune's result as a sentence and as JSON, for `tune` and `report` alike. */
#pragma once

#include "render/json.h"
#include "store/record.h"

char *tune_result_sentence(const TuneRecord *tune);
json_t *tune_result_json(const TuneRecord *tune);

/* Further sentences, as far as they apply: on pacing, each limit, money, and a live tune's run. */
GPtrArray *tune_result_details(const TuneRecord *tune);

/* "1200 MHz" and {"clock_mhz": 1200}. An unknown value is the baseline. */
Label tune_setting_label(Knob knob, double value);
json_t *tune_setting_json(Knob knob, double value);

/* "22.3% (21.3 to 23.2)" */
Label tune_percent_label(Estimate pct);
