/* Gets a user to say what lock to put back: at a prompt, or by a line to paste. */
#pragma once

#include "control/gpu_control.h"

/* Whether that is known, before any job has run, to be needed. */
bool statement_is_foreseen(const GpuControl *control, Knob knob);

/* Why it is needed, as a clause about the GPU. */
char *statement_reason(const GpuControl *control, Knob knob);

/* How to give it. It ends in a shell command. */
char *statement_advice(const GpuControl *control, Knob knob);

/* Asks, if there is a terminal and the user has not declined, and offers to save the answer. The
 * prompt says that an empty answer does `otherwise`. It fails only if it is interrupted. */
bool statement_ask(GpuControl *control, Knob knob, const char *otherwise, Notify notify,
                   GError **error);

enum { STATEMENT_NEEDED = 6 };

/* Sets an error of that code with the reason and the advice, and gives false. Nothing may be added
 * to the end of its message. */
bool statement_demand(const GpuControl *control, Knob knob, GError **error);
