/* The name of this machine's processor. */
#pragma once

/* NULL if it is not known. */
char *cpu_model(void);

/* From the text of /proc/cpuinfo. */
char *cpu_model_parse(const char *cpuinfo);
