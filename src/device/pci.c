#include "device/pci.h"

#include "base/sysfile.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CLASS_DISPLAY = 0x03, CLASS_ACCELERATOR = 0x12 };

static unsigned read_hex(const char *folder, const char *name)
{
    g_autofree char *text = sysfile_text("%s/%s", folder, name);
    return text ? g_ascii_strtoull(text, NULL, 16) : 0;
}

static int by_address(const void *a, const void *b)
{
    return strcmp(((const PciGpu *)a)->address, ((const PciGpu *)b)->address);
}

GArray *pci_list_gpus(const char *sysroot, unsigned vendor_id)
{
    GArray *gpus = g_array_new(FALSE, FALSE, sizeof(PciGpu));
    g_autofree char *bus = g_strconcat(sysroot, "/sys/bus/pci/devices", NULL);
    g_autoptr(GPtrArray) addresses = sysfile_list(bus, "*:*");
    for (guint i = 0; i < addresses->len; i++) {
        g_autofree char *folder = g_build_filename(bus, addresses->pdata[i], NULL);
        if (read_hex(folder, "vendor") != vendor_id)
            continue;
        unsigned class = read_hex(folder, "class") >> 16;
        if (class != CLASS_DISPLAY && class != CLASS_ACCELERATOR)
            continue;
        PciGpu gpu = {.device_id = read_hex(folder, "device")};
        g_strlcpy(gpu.address, addresses->pdata[i], sizeof gpu.address);
        g_autofree char *link = g_build_filename(folder, "driver", NULL);
        g_autofree char *driver = g_file_read_link(link, NULL);
        if (driver)
            g_strlcpy(gpu.driver, basename(driver), sizeof gpu.driver);
        g_array_append_val(gpus, gpu);
    }
    g_array_sort(gpus, by_address);
    return gpus;
}

/* Vendors start a line, and their devices follow after one tab: "\t67df  Ellesmere". */
static char *search_ids(FILE *ids, unsigned vendor_id, unsigned device_id)
{
    char line[512];
    bool in_vendor = false;
    while (fgets(line, sizeof line, ids)) {
        char *name;
        if (g_ascii_isxdigit(line[0]))
            in_vendor = strtoul(line, NULL, 16) == vendor_id;
        else if (in_vendor && line[0] == '\t' && g_ascii_isxdigit(line[1]) &&
                 strtoul(line, &name, 16) == device_id)
            return g_strdup(g_strstrip(name));
    }
    return NULL;
}

char *pci_device_name(unsigned vendor_id, unsigned device_id)
{
    FILE *ids = fopen("/usr/share/misc/pci.ids", "re") ?: fopen("/usr/share/hwdata/pci.ids", "re");
    if (!ids)
        return NULL;
    char *name = search_ids(ids, vendor_id, device_id);
    fclose(ids);
    return name;
}

bool pci_is_asleep(int runtime_status_fd)
{
    if (runtime_status_fd < 0)
        return false;
    char status[32];
    sysfile_read(runtime_status_fd, status, sizeof status);
    return g_str_has_prefix(status, "suspend");
}
