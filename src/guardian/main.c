/* gpugauge-guardian: the only program that keeps root. It takes no arguments, prints the name of a
 * socket, detaches, and serves the one user who started it. */
#include "base/clock.h"
#include "base/sysfile.h"
#include "guardian/protocol.h"
#include "guardian/server.h"
#include "process/proc.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <unistd.h>

static const double CONNECT_WITHIN_S = 10;

static bool find_caller(uid_t *uid, GError **error)
{
    guint64 number = 0;
    const char *sudo = g_getenv("SUDO_UID");
    if (getuid() != 0 || geteuid() != 0)
        return error_fail(error, "it must run as root; gpugauge starts it through sudo");
    if (sudo && !g_ascii_string_to_unsigned(sudo, 10, 0, G_MAXUINT32 - 1, &number, NULL))
        return error_fail(error, "SUDO_UID names no user");
    *uid = (uid_t)number;
    return true;
}

/* Nothing that the caller has set up may end it before it has restored. */
static void shed_inheritance(void)
{
    const int LIMITS[] = {RLIMIT_CPU, RLIMIT_FSIZE, RLIMIT_AS, RLIMIT_DATA};
    for (size_t i = 0; i < G_N_ELEMENTS(LIMITS); i++)
        setrlimit(LIMITS[i], &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY});
    umask(022);
    sigset_t all;
    sigfillset(&all);
    /* Blocking these does not save us from a fault, and keeps a sanitizer from reporting it. */
    for (const int *number = (const int[]){SIGSEGV, SIGBUS, SIGFPE, SIGTRAP, 0}; *number; number++)
        sigdelset(&all, *number);
    sigprocmask(SIG_SETMASK, &all, NULL);
    int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (score >= 0)
        dprintf(score, "-1000");
    sysfile_close(&score);
}

static int accept_caller(int listener, Controller *controller)
{
    for (double until_s = clock_now_s() + CONNECT_WITHIN_S; clock_now_s() < until_s;) {
        poll(&(struct pollfd){listener, POLLIN, 0}, 1, 100);
        int socket = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
        struct ucred peer;
        ProcessStat stat;
        if (socket >= 0 && protocol_peer(socket, &peer) && peer.uid == controller->uid &&
            process_stat(peer.pid, &stat)) {
            controller->pid = peer.pid;
            controller->started_s = stat.started_s;
            return socket;
        }
        sysfile_close(&socket);
    }
    return -1;
}

/* The name is given only from the new session, where a kill of the caller's group cannot reach. */
static void serve(Tenant *tenant, int listener, const char *name, int detached)
{
    setsid();
    dprintf(STDOUT_FILENO, "%s\n", name);
    int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int stream = 0; stream <= STDERR_FILENO; stream++)
        dup2(nothing, stream);
    close(detached);
    sigset_t stops;
    sigemptyset(&stops);
    for (const int *number = (const int[]){SIGTERM, SIGINT, SIGQUIT, SIGHUP, 0}; *number; number++)
        sigaddset(&stops, *number);
    int socket = chdir("/") == 0 ? accept_caller(listener, &tenant->controller) : -1;
    close(listener);
    if (socket >= 0)
        guardian_serve(tenant, socket, signalfd(-1, &stops, SFD_CLOEXEC));
}

static bool start(GError **error)
{
    static Tenant tenant;
    if (!find_caller(&tenant.controller.uid, error))
        return false;
    shed_inheritance();
    g_autofree char *boot = sysfile_text("/proc/sys/kernel/random/boot_id");
    g_strlcpy(tenant.boot, boot ?: "", sizeof tenant.boot);
    tenant.journal = journal_open(journal_folder(tenant.controller.uid == 0), error);
    if (tenant.journal < 0)
        return false;
    char name[16];
    int listener = protocol_listen(name), detached[2];
    pid_t child = listener >= 0 && pipe2(detached, O_CLOEXEC) == 0 ? fork() : -1;
    if (child < 0)
        return error_errno(error, "cannot start");
    close(detached[child == 0 ? 0 : 1]);
    if (child == 0)
        serve(&tenant, listener, name, detached[1]);
    else if (read(detached[0], name, 1) < 0) /* sudo may relay our output, and stops when we do */
        return error_errno(error, "cannot detach");
    return true;
}

int main(int argc, G_GNUC_UNUSED char **argv)
{
    g_autoptr(GError) error = NULL;
    if (argc != 1)
        error_set(&error, ERROR_USAGE, "it takes no arguments, and is for gpugauge to start");
    else
        start(&error);
    if (error)
        fprintf(stderr, "gpugauge-guardian: %s\n", error->message);
    /* A driver's exit handlers would wait for the call that is stuck inside it. */
    if (worker_pool_is_busy())
        _exit(ERROR_FAILED);
    return error ? error->code : 0;
}
