/* Preloaded, this makes plain files answer writes as amdgpu's do. A write to the overdrive table or
 * to the list of levels is a command: it is appended to "commands" beside the file.
 *
 * On a Radeon, "s N MHZ" changes that entry of the table at once. An Instinct has a file
 * "driver_state", from which its table is made at each read: entries wait there for a commit, and
 * depend on the performance level. A cap is cut down to whole watts, and a cap of 0 takes no write.
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved

static const char TABLE[] = "pp_od_clk_voltage", LEVEL[] = "power_dpm_force_performance_level";
static const char STATE[] = "driver_state", DETERMINISM[] = "perf_determinism\n";

/* The words of "driver_state", in MHz. */
typedef struct {
    char form[16]; /* mi200-6.1, mi200-6.12 or mi300 */
    long least, most, low, high;
    long next_low, next_high; /* what a commit would set; 0 for no change */
    long determinism;
} Instinct;

static bool is_named(const char *path, const char *name)
{
    const char *slash = strrchr(path, '/');
    return slash && strcmp(slash + 1, name) == 0;
}

static int open_beside(const char *path, const char *name, int flags)
{
    char other[PATH_MAX];
    snprintf(other, sizeof other, "%.*s/%s", (int)(strrchr(path, '/') - path), path, name);
    return (int)syscall(SYS_openat, AT_FDCWD, other, flags, 0644);
}

/* `text` has 128 bytes. It is "" if there is no such file. */
static char *read_beside(const char *path, const char *name, char *text)
{
    int fd = open_beside(path, name, O_RDONLY);
    ssize_t length = read(fd, text, 127);
    text[length > 0 ? length : 0] = '\0';
    close(fd);
    return text;
}

static long number_beside(const char *path, const char *name)
{
    char text[128];
    return strtol(read_beside(path, name, text), NULL, 10);
}

static bool load(const char *path, Instinct *chip)
{
    char text[128], *rest = strchr(read_beside(path, STATE, text), ' ');
    if (!rest)
        return false;
    snprintf(chip->form, sizeof chip->form, "%.*s", (int)(rest - text), text);
    long *numbers[] = {&chip->least,    &chip->most,      &chip->low,        &chip->high,
                       &chip->next_low, &chip->next_high, &chip->determinism};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        *numbers[i] = strtol(rest, &rest, 10);
    return true;
}

/* Replaces a file's text in one write, and only then cuts off what is left of the old. */
static bool replace(int fd, const char *text)
{
    return pwrite(fd, text, strlen(text), 0) > 0 && ftruncate(fd, (off_t)strlen(text)) == 0;
}

static bool save(const char *path, const Instinct *chip)
{
    char words[160], line[164];
    snprintf(words, sizeof words, "%s %ld %ld %ld %ld %ld %ld %ld", chip->form, chip->least,
             chip->most, chip->low, chip->high, chip->next_low, chip->next_high, chip->determinism);
    snprintf(line, sizeof line, "%-79s\n", words);
    int fd = open_beside(path, STATE, O_WRONLY);
    bool saved = replace(fd, line);
    close(fd);
    return saved;
}

static int open_table(const char *path, const Instinct *chip)
{
    int fd = memfd_create(TABLE, MFD_CLOEXEC);
    long now = number_beside(path, "hwmon/hwmon4/freq1_input") / 1000000;
    if (strcmp(chip->form, "mi200-6.1") != 0)
        dprintf(fd, "OD_SCLK:\n0: %ldMhz\n1: %ldMhz\nOD_MCLK:\n0: 900Mhz\n1: 1300Mhz\n", chip->low,
                chip->high);
    else if (now > chip->low && now < chip->high)
        dprintf(fd, "GFXCLK:\n0: %ldMhz \n1: %ldMhz *\n2: %ldMhz \n", chip->low, now, chip->high);
    else
        dprintf(fd, "GFXCLK:\n0: %ldMhz \n1: %ldMhz *\n", chip->low, chip->high);
    if (strcmp(chip->form, "mi200-6.1") == 0)
        dprintf(fd, "MCLK:\n0: 400Mhz \n1: 700Mhz \n2: 1200Mhz \n3: 1600Mhz *\n");
    lseek(fd, 0, SEEK_SET);
    return fd;
}

int open(const char *path, int flags, ...)
{
    va_list args;
    va_start(args, flags);
    mode_t mode = flags & O_CREAT ? va_arg(args, mode_t) : 0;
    va_end(args);
    Instinct chip;
    if (is_named(path, TABLE) && !(flags & O_WRONLY) && load(path, &chip))
        return open_table(path, &chip);
    if (flags & O_WRONLY && (is_named(path, TABLE) || is_named(path, "pp_dpm_sclk") ||
                             is_named(path, LEVEL) || is_named(path, "power1_cap")))
        flags = (flags & ~(O_WRONLY | O_TRUNC)) | O_RDWR;
    return (int)syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

/* Entries are padded, so that a new clock fits in the place of the old. */
static bool set_radeon_entry(int fd, long entry, long mhz)
{
    char table[4096] = "";
    const char *line =
        pread(fd, table, sizeof table - 1, 0) > 0 ? strstr(table, entry ? "\n1:" : "\n0:") : NULL;
    const char *other = strstr(table, entry ? "\n0:" : "\n1:");
    if (!line || !other ||
        (entry ? mhz <= strtol(other + 3, NULL, 10) : mhz >= strtol(other + 3, NULL, 10)))
        return false;
    char text[24];
    return pwrite(fd, text, snprintf(text, sizeof text, "%5ld", mhz), line + 3 - table) > 0;
}

static bool commit(Instinct *chip, bool determinism)
{
    long low = chip->next_low ?: chip->low, high = chip->next_high ?: chip->high;
    if (determinism ? high < chip->least : low >= high)
        return false;
    chip->low = determinism ? chip->least : low;
    chip->high = high;
    chip->determinism = determinism;
    return true;
}

static bool command(int fd, const char *path, const char *text)
{
    int log = open_beside(path, "commands", O_WRONLY | O_CREAT | O_APPEND);
    syscall(SYS_write, log, text, strlen(text));
    close(log);
    char *end, level[128];
    long entry = strtol(text + 1, &end, 10), mhz = strtol(end, NULL, 10);
    Instinct chip;
    if (!load(path, &chip))
        return *text != 's' || set_radeon_entry(fd, entry, mhz);
    bool determinism = strcmp(read_beside(path, LEVEL, level), DETERMINISM) == 0;
    if (!determinism && strcmp(level, "manual\n") != 0)
        return false;
    if (*text == 'c')
        return commit(&chip, determinism) && save(path, &chip);
    if (*text != 's' || (entry ? mhz > chip.most : mhz < chip.least))
        return false;
    *(entry ? &chip.next_high : &chip.next_low) = mhz;
    return save(path, &chip);
}

static bool set_level(int fd, const char *path, const char *level)
{
    char old[128];
    Instinct chip;
    if (!load(path, &chip) || strcmp(read_beside(path, LEVEL, old), level) == 0)
        return replace(fd, level);
    if (strcmp(old, DETERMINISM) == 0) {
        chip.determinism = false;
        chip.high = chip.most;
    }
    if (strcmp(level, "auto\n") == 0) {
        chip.low = chip.least;
        chip.high = chip.most;
        chip.next_low = chip.next_high = 0;
    }
    return save(path, &chip) && replace(fd, level);
}

static bool set_cap(int fd, const char *path, const char *text)
{
    long watts = strtol(text, NULL, 10) / 1000000;
    if (number_beside(path, "power1_cap") == 0 ||
        watts > number_beside(path, "power1_cap_max") / 1000000)
        return false;
    char cap[32];
    snprintf(cap, sizeof cap, "%ld000000\n", watts);
    return replace(fd, cap);
}

ssize_t write(int fd, const void *bytes, size_t length)
{
    char link[32], path[PATH_MAX] = "", text[64] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    memcpy(text, bytes, length < sizeof text ? length : sizeof text - 1);
    bool taken;
    if (readlink(link, path, sizeof path - 1) > 0 && is_named(path, "power1_cap"))
        taken = set_cap(fd, path, text);
    else if (is_named(path, LEVEL))
        taken = set_level(fd, path, text);
    else if (is_named(path, TABLE) || is_named(path, "pp_dpm_sclk"))
        taken = command(fd, path, text);
    else
        return syscall(SYS_write, fd, bytes, length);
    errno = EINVAL;
    return taken ? (ssize_t)length : -1;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
