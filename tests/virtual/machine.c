/* What happens around the program on the virtual clock, as GPUGAUGE_VIRTUAL_* asks. */
#include "model/machine.h"
#include "base/clock.h"
#include "cli/commands.h"
#include "meter.h"
#include "process/proc.h"
#include "virtual.h"

#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static const double TRUTH_EVERY_S = 0.5, HISTORY_FIRST_S = 2;

static Machine *machine;
static FILE *truth;
static double began_s;

/* Each change of the first GPU's power that has not been written yet. */
static void write_truth(void)
{
    static uint64_t written;
    const History *history = &machine->gpus[0].history;
    for (; truth && written < history->count; written++) {
        const Moment *change = &history->changes[written % HISTORY_LENGTH];
        fprintf(truth, "power %.6f %.6f %.6f\n", change->at_s, change->energy_j, change->power_w);
    }
    if (truth)
        fflush(truth);
}

static void *keep_truth(G_GNUC_UNUSED void *unused)
{
    for (;; sim_sleep(TRUTH_EVERY_S))
        write_truth();
    return NULL;
}

void machine_note_start(double at_s, double unix_s)
{
    if (truth)
        fprintf(truth, "start %.6f %.6f\n", at_s, unix_s);
}

/* The clock stands still until the process has gone, which takes real time. */
static void end_process(const char *pid_text)
{
    pid_t pid = (pid_t)units_parse_number(pid_text);
    g_assert(pid > 1 && kill(pid, SIGKILL) == 0);
    for (ProcessStat stat; process_stat(pid, &stat) && !stat.ended;)
        sched_yield();
}

static void run_event(char **words)
{
    g_autoptr(GError) error = NULL;
    if (g_str_equal(*words, "work"))
        command_work(words, &error);
    else if (g_str_equal(*words, "job"))
        command_script(words, &error);
    else if (g_str_equal(*words, "set"))
        command_set(words, &error);
    else if (g_str_equal(*words, "truth"))
        command_truth(words, &error);
    else if (g_str_equal(*words, "meter"))
        meter_follow(machine, words + 1);
    else if (g_str_equal(*words, "kill"))
        end_process(words[1]);
    else if (g_str_equal(*words, "interrupt"))
        scheduler_raise(SIGINT);
    else if (!g_str_equal(*words, "freeze"))
        g_error("'%s' is no event", *words);
    g_assert_no_error(error);
    fflush(stdout);
    if (!g_str_equal(*words, "freeze"))
        return;
    write_truth();
    fputs("frozen\n", truth);
    fflush(truth);
    for (;;)
        pause();
}

/* "SECONDS WORD...". */
static void *await_event(void *data)
{
    g_auto(GStrv) words = data;
    sim_sleep(fmax(began_s + units_parse_number(*words) - sim_now_s(), 0));
    run_event(words + 1);
    return NULL;
}

__attribute__((constructor)) static void begin(void)
{
    machine = command_machine(NULL);
    g_assert(machine);
    guint32 seed = (guint32)strtoul(getenv("GPUGAUGE_VIRTUAL_SEED") ?: "0", NULL, 10);
    /* At any phase of the sensors, and once they have a past. */
    double phase_s = fmod(seed * G_SQRT2, 1);
    began_s = machine->gpus[0].origin_s + HISTORY_FIRST_S + phase_s;
    scheduler_init(began_s, seed);

    const char *path = getenv("GPUGAUGE_VIRTUAL_TRUTH");
    if (path && (truth = fopen(path, "we"))) {
        scheduler_spawn(keep_truth, NULL);
        atexit(write_truth);
    }
    g_auto(GStrv) events = g_strsplit(getenv("GPUGAUGE_VIRTUAL_EVENTS") ?: "", ";", -1);
    for (char **event = events; *event; event++)
        scheduler_spawn(await_event, g_strsplit(g_strstrip(*event), " ", -1));
}
