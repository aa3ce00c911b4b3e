#include "device/drm_load.h"

#include "base/units.h"

/* Drivers add to a count when a job ends, so a shorter span would show little but that. */
static const double LEAST_SPAN_S = 0.04;

enum { ANY_PID = -1 };

/* A client that has used no engine has one of these without a name. */
typedef struct {
    pid_t pid;
    const char *engine; /* interned */
    double pct;
} Share;

struct DrmLoad {
    GArray *last; /* of DrmClient */
    double last_s;
    GArray *shares;
    bool has_span;
};

DrmLoad *drm_load_new(void)
{
    DrmLoad *load = g_new(DrmLoad, 1);
    *load = (DrmLoad){g_array_new(FALSE, FALSE, sizeof(DrmClient)), NAN,
                      g_array_new(FALSE, FALSE, sizeof(Share)), false};
    return load;
}

void drm_load_free(DrmLoad *load)
{
    g_array_unref(load->last);
    g_array_unref(load->shares);
    g_free(load);
}

static const DrmClient *find_client(const GArray *clients, guint64 id)
{
    for (guint i = 0; id && i < clients->len; i++)
        if (g_array_index(clients, DrmClient, i).id == id)
            return &g_array_index(clients, DrmClient, i);
    return NULL;
}

static void add_shares(GArray *shares, DrmClient *client, const DrmClient *before, double span_s)
{
    Share share = {client->pid, NULL, 0};
    g_array_append_val(shares, share);
    for (unsigned i = 0; i < client->engine_count; i++) {
        DrmEngine *engine = &client->engines[i];
        const DrmEngine *old = drm_fdinfo_engine(before, engine->name);
        double old_busy = old ? old->busy : 0;
        double span =
            known(engine->clock) ? engine->clock - (old ? old->clock : NAN) : span_s * 1e9;
        /* A count may step back for a while, and the kernel asks us to keep the larger. */
        engine->busy = fmax(engine->busy, old_busy);
        share.engine = g_intern_string(engine->name);
        share.pct = 100 * (engine->busy - old_busy) / span / engine->capacity;
        if (span > 0)
            g_array_append_val(shares, share);
    }
}

void drm_load_update(DrmLoad *load, const GArray *clients, double at_s)
{
    double span_s = at_s - load->last_s;
    if (span_s < LEAST_SPAN_S)
        return;
    g_autoptr(GArray) before = load->last;
    load->last = g_array_new(FALSE, FALSE, sizeof(DrmClient));
    g_array_append_vals(load->last, clients->data, clients->len);
    load->last_s = at_s;
    load->has_span = known(span_s);
    g_array_set_size(load->shares, 0);
    for (guint i = 0; i < load->last->len; i++) {
        DrmClient *client = &g_array_index(load->last, DrmClient, i);
        const DrmClient *old = find_client(before, client->id);
        if (old && client->timed)
            add_shares(load->shares, client, old, span_s);
    }
}

static double sum_of(const DrmLoad *load, pid_t pid, const char *engine)
{
    double pct = 0;
    for (guint i = 0; i < load->shares->len; i++) {
        const Share *share = &g_array_index(load->shares, Share, i);
        if (share->engine == engine && (pid == ANY_PID || share->pid == pid))
            pct += share->pct;
    }
    return round(fmin(pct, 100));
}

double drm_load_of_process(const DrmLoad *load, pid_t pid)
{
    double most = NAN;
    for (guint i = 0; i < load->shares->len; i++) {
        const Share *share = &g_array_index(load->shares, Share, i);
        if (pid == ANY_PID || share->pid == pid)
            most = fmax(most, sum_of(load, pid, share->engine));
    }
    return most;
}

double drm_load_of_card(const DrmLoad *load)
{
    return load->has_span && load->last->len == 0 ? 0 : drm_load_of_process(load, ANY_PID);
}

double drm_load_of_video(const DrmLoad *load)
{
    if (!known(drm_load_of_card(load)))
        return NAN;
    return fmax(sum_of(load, ANY_PID, g_intern_string("video")),
                sum_of(load, ANY_PID, g_intern_string("vcs")));
}
