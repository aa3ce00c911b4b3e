/* A BOINC app that only waits. tests/e2e/boinc.py gives it its command line:
 *   boinc-app NOTES SECONDS MEMORY_MIB HANG_AT EXIT_STATUS OWNER [SIMULATOR]
 * While it lives, NOTES/PID holds "task device MiB pid-that-owns-the-memory". OWNER is "self" or
 * "child". It stops making progress at the fraction HANG_AT, in its first life only, and while
 * NOTES/hang-TASK exists. */
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { NOTES = 1, SECONDS, MEMORY_MIB, HANG_AT, EXIT_STATUS, OWNER, SIMULATOR };
enum { CHANNEL_BYTES = 1024, CHANNELS = 8, CONTROL = 0, STATUS = 5, TICK_US = 50000 };

typedef struct {
    char full, text[CHANNEL_BYTES - 1];
} Channel;

static double now_s(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

/* The text after `tag` in a file, up to the next tag. */
static void read_value(const char *path, const char *tag, char value[256])
{
    static char text[65536];
    int fd = open(path, O_RDONLY);
    ssize_t length = fd < 0 ? 0 : read(fd, text, sizeof text - 1);
    text[length < 0 ? 0 : length] = '\0';
    close(fd);
    const char *at = strstr(text, tag);
    at = at ? at + strlen(tag) : "";
    snprintf(value, 256, "%.*s", (int)strcspn(at, "<"), at);
}

static void write_file(const char *path, const char *mode, const char *text)
{
    FILE *file = fopen(path, mode);
    if (!file || fputs(text, file) < 0 || fclose(file) != 0)
        exit(1);
}

static pid_t hold_memory(char **argv, const char *device)
{
    char parent[16];
    snprintf(parent, sizeof parent, "%d", getpid());
    pid_t child = fork();
    if (child != 0)
        return child;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (!argv[SIMULATOR])
        pause();
    else
        execl(argv[SIMULATOR], "gpugauge-sim", "work", "--seconds", "86400", "--gpu", device,
              "--memory", argv[MEMORY_MIB], strcmp(argv[OWNER], "self") == 0 ? "--pid-as" : NULL,
              parent, NULL);
    _exit(1);
}

/* False if it was told to quit. */
static bool work(char **argv, Channel *channels, const char *hang_file)
{
    char text[256];
    read_value("checkpoint", "", text);
    double length_s = strtod(argv[SECONDS], NULL), done_s = strtod(text, NULL), last_s = now_s();
    double hang_s = *text ? length_s : length_s * strtod(argv[HANG_AT], NULL);
    bool paused = false;
    for (pid_t client = getppid(); done_s < length_s; usleep(TICK_US)) {
        if (getppid() != client)
            return false;
        if (channels[CONTROL].full) {
            const char *order = channels[CONTROL].text;
            if (strstr(order, "<quit/>") || strstr(order, "<abort/>"))
                return false;
            paused = strstr(order, "<suspend/>") || (paused && !strstr(order, "<resume/>"));
            channels[CONTROL].full = 0;
        }
        double step_s = now_s() - last_s;
        last_s += step_s;
        if (!paused && done_s < hang_s && access(hang_file, F_OK) != 0)
            done_s += step_s;
        if (channels[STATUS].full)
            continue;
        snprintf(text, sizeof text, "%f", done_s);
        write_file("checkpoint", "w", text);
        snprintf(channels[STATUS].text, sizeof channels[STATUS].text,
                 "<current_cpu_time>%f</current_cpu_time>\n"
                 "<checkpoint_cpu_time>%f</checkpoint_cpu_time>\n"
                 "<fraction_done>%f</fraction_done>\n",
                 done_s, done_s, done_s / length_s);
        __atomic_store_n(&channels[STATUS].full, 1, __ATOMIC_RELEASE);
    }
    return true;
}

int main(int argc, char **argv)
{
    int fd = open("boinc_mmap_file", O_RDWR);
    Channel *channels =
        mmap(NULL, CHANNELS * sizeof(Channel), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (argc <= OWNER || channels == MAP_FAILED)
        return 2;
    char task[256], device[256], path[4096], line[1024];
    read_value("init_data.xml", "<result_name>", task);
    read_value("init_data.xml", "<gpu_device_num>", device);
    pid_t child = strtod(argv[MEMORY_MIB], NULL) > 0 ? hold_memory(argv, device) : 0;
    snprintf(line, sizeof line, "%s %s %s %d\n", task, device, argv[MEMORY_MIB],
             strcmp(argv[OWNER], "self") == 0 ? getpid() : child);
    snprintf(path, sizeof path, "%s/%d", argv[NOTES], getpid());
    write_file(path, "w", line);
    snprintf(path, sizeof path, "%s/starts", argv[NOTES]);
    write_file(path, "a", line);

    snprintf(path, sizeof path, "%s/hang-%s", argv[NOTES], task);
    bool finished = work(argv, channels, path);
    if (child > 0 && kill(child, SIGKILL) == 0)
        waitpid(child, NULL, 0);
    snprintf(path, sizeof path, "%s/%d", argv[NOTES], getpid());
    unlink(path);
    if (!finished)
        return 0;
    write_file("boinc_finish_called", "w", argv[EXIT_STATUS]);
    return (int)strtol(argv[EXIT_STATUS], NULL, 10);
}
