/* What amdgpu's text files say of the core clock. */
#pragma once

#include "guardian/knob.h"

/* From pp_od_clk_voltage, which may hold NUL bytes. False unless it gives the clock as a floor and
 * a ceiling, as from Vega 20 to Navi 3. */
bool amdgpu_clocks_parse_range(const char *bytes, size_t length, KnobState *state);

/* From pp_dpm_sclk. False unless it lists real levels, as on Polaris and Vega 10. */
bool amdgpu_clocks_parse_levels(const char *bytes, size_t length, KnobState *state);
