/* The answer that a study was run for. These read no file. */
#pragma once

#include "commands/study/study.h"

/* From each row's clock, power and work, fills in the rest of its costs and its slowdown, and the
 * study's reference and choices. */
void compare_limits(Study *study);

/* The count of GPUs that most rows have; the greater, of two that are as common. */
double usual_gpu_count(const StudyRow *rows, size_t count);

/* The choice within the slowdown that was asked for, or else 10%. NULL if there is none. */
const StudyChoice *study_headline(const Study *study, StudyScope scope);

/* One sentence on that of the racks, or NULL. */
char *study_conclusion(const Study *study);

/* Names the limits that failed, which the verdict knows nothing of; NULL if there are none. */
char *study_left_out(const Study *study);
