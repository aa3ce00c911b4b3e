#include "sample/rescan.h"

#include "base/clock.h"

static const double FIRST_PAUSE_S = 1, LONGEST_PAUSE_S = 30, PAUSE_GROWTH = 1.25;

typedef struct {
    Task task;
    const Backend *backend;
    const char *sysroot;
    unsigned gpu_count;
} Look;

struct Rescan {
    double due_s, pause_s;
    guint count;
    Look looks[]; /* one for each vendor, so that a driver which hangs hides no other */
};

static void count_gpus(void *data)
{
    Look *look = data;
    Driver driver = {0};
    look->backend->open(&driver, look->sysroot);
    look->gpu_count = driver.gpu_count;
    if (driver.state)
        look->backend->close(driver.state);
    g_free(driver.version);
    g_free(driver.cuda_version);
    g_free(driver.problem);
    g_free(driver.fix);
}

Rescan *rescan_new(const Gpus *gpus, const char *sysroot)
{
    Rescan *rescan = g_malloc0(sizeof *rescan + gpus->vendors->len * sizeof(Look));
    rescan->pause_s = FIRST_PAUSE_S;
    rescan->due_s = clock_now_s() + FIRST_PAUSE_S;
    rescan->count = gpus->vendors->len;
    for (guint i = 0; i < rescan->count; i++)
        rescan->looks[i] = (Look){
            .task = {.work = count_gpus, .data = &rescan->looks[i]},
            .backend = ((const Vendor *)gpus->vendors->pdata[i])->backend,
            .sysroot = g_intern_string(sysroot),
        };
    return rescan;
}

void rescan_free(Rescan *rescan)
{
    /* A worker may still write to it. */
    static GSList *abandoned;
    if (worker_pool_is_busy())
        abandoned = g_slist_prepend(abandoned, rescan);
    else
        g_free(rescan);
}

bool rescan_finds_more(Rescan *rescan, const Gpus *gpus)
{
    bool more = false, due = clock_now_s() >= rescan->due_s;
    for (guint i = 0; i < rescan->count; i++) {
        Look *look = &rescan->looks[i];
        const Vendor *vendor = gpus->vendors->pdata[i];
        TaskState state = worker_pool_collect(&look->task);
        more |= state == TASK_DONE && look->gpu_count > vendor->driver.gpu_count;
        /* NVML counts its GPUs once. The kernel's drivers take up one card after another. */
        bool complete = look->backend == &NVML_BACKEND && vendor->driver.gpu_count > 0;
        if (due && state == TASK_IDLE && !complete)
            worker_pool_start((Task *[]){&look->task}, 1);
    }
    if (due || more) {
        rescan->pause_s =
            more ? FIRST_PAUSE_S : MIN(rescan->pause_s * PAUSE_GROWTH, LONGEST_PAUSE_S);
        rescan->due_s = clock_now_s() + rescan->pause_s;
    }
    return more;
}
