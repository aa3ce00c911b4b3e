#include "process/terminal_keys.h"

#include "base/clock.h"

#include <fcntl.h>
#include <math.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* A job that reads the user's terminal itself has this long to take a key. */
static const double KEY_WAITS_S = 0.1;

bool terminal_keys_prepare(int terminal, int slave)
{
    struct termios modes;
    if (tcgetattr(terminal, &modes) != 0)
        return false;
    /* The user's terminal processes the output, and once is enough. */
    modes.c_oflag &= ~(tcflag_t)OPOST;
    modes.c_lflag |= ICANON;
    return tcsetattr(slave, TCSANOW, &modes) == 0;
}

static bool is_in_foreground(const TerminalKeys *keys)
{
    return tcgetpgrp(keys->terminal) == getpgrp();
}

void terminal_keys_restore(TerminalKeys *keys)
{
    if (keys->has_changed && is_in_foreground(keys))
        tcsetattr(keys->terminal, TCSANOW, &keys->before);
    keys->has_changed = false;
}

static void copy_modes(TerminalKeys *keys, struct termios wanted)
{
    if (!keys->has_changed && tcgetattr(keys->terminal, &keys->before) != 0)
        return;
    wanted.c_oflag |= keys->before.c_oflag & OPOST;
    bool is_same = wanted.c_iflag == keys->applied.c_iflag &&
                   wanted.c_oflag == keys->applied.c_oflag &&
                   wanted.c_lflag == keys->applied.c_lflag;
    if (keys->has_changed && is_same)
        return;
    keys->applied = wanted;
    keys->has_changed = tcsetattr(keys->terminal, TCSANOW, &wanted) == 0;
    keys->key_since_s = INFINITY;
}

static void pass_keys(TerminalKeys *keys)
{
    int waiting = 0;
    ioctl(keys->terminal, FIONREAD, &waiting);
    double now_s = clock_now_s();
    keys->key_since_s = waiting > 0 ? fmin(keys->key_since_s, now_s) : INFINITY;
    if (now_s < keys->key_since_s + KEY_WAITS_S)
        return;
    /* Opened anew, so that the read cannot block if the job takes the key after all. */
    int fd = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return;
    char bytes[256];
    ssize_t count = read(fd, bytes, sizeof bytes);
    close(fd);
    if (count > 0 && write(keys->master, bytes, count) > 0)
        keys->key_since_s = INFINITY;
}

void terminal_keys_follow(TerminalKeys *keys)
{
    struct termios wanted;
    if (tcgetattr(keys->master, &wanted) != 0 || wanted.c_lflag & ICANON ||
        !is_in_foreground(keys)) {
        terminal_keys_restore(keys);
        return;
    }
    copy_modes(keys, wanted);
    pass_keys(keys);
}
