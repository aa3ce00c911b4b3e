#include "device/amdgpu_health.h"

#include "base/sysfile.h"
#include "base/units.h"
#include "base/whole_file.h"

#include <string.h>

/* From lines such as "ue: 0". */
static void add_count(double *sum, const char *text, const char *key)
{
    const char *line = text ? strstr(text, key) : NULL;
    if (line)
        *sum = fmax(*sum, 0) + sysfile_parse_number(line + strlen(key), NULL);
}

/* Each block of the chip has its own counts. */
static void read_errors(const char *device, double *value)
{
    g_autofree char *folder = g_build_filename(device, "ras", NULL);
    g_autoptr(GPtrArray) names = sysfile_list(folder, "*_err_count");
    for (guint i = 0; i < names->len; i++) {
        g_autofree char *text = sysfile_text("%s/%s", folder, (char *)names->pdata[i]);
        add_count(&value[METRIC_ECC_CORRECTED], text, "ce:");
        add_count(&value[METRIC_ECC_UNCORRECTED], text, "ue:");
    }
}

/* A line for each page, such as "0x00000001 : 0x00001000 : R". The letter says whether the page is
 * reserved, is pending, or has failed to be reserved. */
static void read_bad_pages(const char *device, double *value)
{
    g_autofree char *path = g_build_filename(device, "ras", "gpu_vram_bad_pages", NULL);
    g_autofree char *text = whole_file_read(path, 16, "", NULL, NULL);
    if (!text)
        return;
    unsigned retired = 0;
    for (const char *at = text; (at = strstr(at, ": R")); at++)
        retired++;
    value[METRIC_RETIRED_PAGES] = retired;
    value[METRIC_RETIREMENT_PENDING] = strstr(text, ": P") != NULL;
    value[METRIC_RETIREMENT_FAILED] = strstr(text, ": F") != NULL;
}

void amdgpu_health_read(const char *device, MetricSet wanted, double *value)
{
    if (wanted & METRICS_ECC)
        read_errors(device, value);
    if (wanted & AMDGPU_PAGE_METRICS)
        read_bad_pages(device, value);
    if (metric_in(wanted, METRIC_PCIE_REPLAYS)) {
        g_autofree char *text = sysfile_text("%s/pcie_replay_count", device);
        value[METRIC_PCIE_REPLAYS] = text ? sysfile_parse_number(text, NULL) : NAN;
    }
}
