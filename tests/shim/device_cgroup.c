/* Preloaded into slurmd. As NVIDIA's library does, the simulated one then leaves out each GPU whose
 * /dev/nvidiaN a device cgroup denies. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int nvmlInit_v2(void);

int nvmlInit_v2(void)
{
    char visible[64] = "", path[32];
    for (int gpu = 0; gpu < 10; gpu++) {
        snprintf(path, sizeof path, "/dev/nvidia%d", gpu);
        size_t length = strlen(visible);
        if (access(path, R_OK) == 0)
            snprintf(visible + length, sizeof visible - length, "%s%d", length ? "," : "", gpu);
    }
    setenv("GPUGAUGE_SIM_VISIBLE", visible, 1);
    void *library = dlopen("libnvidia-ml.so.1", RTLD_LAZY);
    return ((int (*)(void))dlsym(library, __func__))();
}
