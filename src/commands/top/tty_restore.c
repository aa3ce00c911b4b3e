#include "commands/top/tty_restore.h"

#include <glib.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

static const int FATAL[] = {SIGHUP, SIGINT,  SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU,
                            SIGILL, SIGTRAP, SIGABRT, SIGBUS,  SIGFPE,  SIGSEGV, SIGSYS};

static struct sigaction before[NSIG];
static struct termios modes;
static int terminal_fd;
static char words[512];
static atomic_bool armed;

static void restore_and_reraise(int number)
{
    if (atomic_exchange(&armed, false)) {
        G_GNUC_UNUSED ssize_t written = write(terminal_fd, words, strlen(words));
        tcsetattr(terminal_fd, TCSANOW, &modes);
    }
    sigaction(number, &before[number], NULL);
    raise(number);
}

void tty_restore_install(int fd)
{
    terminal_fd = fd;
    tcgetattr(fd, &modes);
    struct sigaction action = {.sa_handler = restore_and_reraise};
    sigfillset(&action.sa_mask);
    for (size_t i = 0; i < G_N_ELEMENTS(FATAL); i++)
        if (sigaction(FATAL[i], NULL, &before[FATAL[i]]) == 0 &&
            before[FATAL[i]].sa_handler != SIG_IGN)
            sigaction(FATAL[i], &action, NULL);
}

void tty_restore_arm(const char *exit_sequence)
{
    if (exit_sequence)
        g_strlcpy(words, exit_sequence, sizeof words);
    armed = exit_sequence != NULL;
}
