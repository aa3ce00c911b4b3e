#include "device/amdgpu_slow.h"

#include "base/sysfile.h"
#include "device/pci.h"

#include <string.h>

/* From lines such as "ue: 0". */
static void add_count(double *sum, const char *text, const char *key)
{
    const char *line = text ? strstr(text, key) : NULL;
    if (line)
        *sum = fmax(*sum, 0) + sysfile_parse_number(line + strlen(key), NULL);
}

/* Each block of the chip has its own counts. */
static void read_errors(const DrmCard *card, double *value)
{
    g_autofree char *folder = g_build_filename(card->path, "ras", NULL);
    g_autoptr(GPtrArray) names = sysfile_list(folder, "*_err_count");
    for (guint i = 0; i < names->len; i++) {
        g_autofree char *text = sysfile_text("%s/%s", folder, (char *)names->pdata[i]);
        add_count(&value[METRIC_ECC_CORRECTED], text, "ce:");
        add_count(&value[METRIC_ECC_UNCORRECTED], text, "ue:");
    }
}

/* Packets received, packets sent, and the most bytes that one can hold. */
static void read_pcie(const DrmCard *card, double *value)
{
    g_autofree char *text = sysfile_text("%s/pcie_bw", card->path);
    g_auto(GStrv) words = g_strsplit(text ?: "", " ", -1);
    if (g_strv_length(words) != 3)
        return;
    double packet_mib = sysfile_parse_number(words[2], NULL) / BYTES_PER_MIB;
    value[METRIC_PCIE_RX_BOUND] = sysfile_parse_number(words[0], NULL) * packet_mib;
    value[METRIC_PCIE_TX_BOUND] = sysfile_parse_number(words[1], NULL) * packet_mib;
}

void amdgpu_slow_read(const DrmCard *card, MetricSet wanted, double *value)
{
    int status = sysfile_open("%s/power/runtime_status", card->path);
    bool asleep = pci_is_asleep(status);
    sysfile_close(&status);
    if (asleep)
        return;
    if (metric_in(wanted, METRIC_ECC_CORRECTED) || metric_in(wanted, METRIC_ECC_UNCORRECTED))
        read_errors(card, value);
    if (metric_in(wanted, METRIC_PCIE_TX_BOUND) || metric_in(wanted, METRIC_PCIE_RX_BOUND))
        read_pcie(card, value);
}
