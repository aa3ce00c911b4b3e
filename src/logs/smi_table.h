/* The table that nvidia-smi prints by default, once or in a loop. A GPU has two lines in it:
 *
 *     |   0  NVIDIA A40            On  |   00000000:11:00.0 Off |                    0 |
 *     |  0%   55C    P0   200W /  300W |   20000MiB /  46068MiB |     90%      Default | */
#pragma once

#include "tabular/csv_reader.h"

/* The names of the cells that smi_table_take gives. */
#define SMI_TABLE_COLUMNS \
    "index,name,pci.bus_id,temperature.gpu,power.draw,memory.used,utilization.gpu"

/* Starts as all zeros. */
typedef struct {
    char first_line[256]; /* of the GPU whose readings come next */
    Slice index, name, address;
    bool awaits_readings;
} SmiTable;

/* Whether the line is the one at the top that names the versions. */
bool smi_table_is_banner(Slice line);

/* Takes any line of the log. If that should hold a GPU's readings it returns true, with the GPU's
 * cells in `cells`, or with fewer if the line is damaged. */
bool smi_table_take(SmiTable *table, const CsvLine *line, CsvRow *cells);
