/* The guardian is the real server, on a thread of the program; and tests learn when a command began
 * to count energy. */
#include "control/client.h"
#include "guardian/protocol.h"
#include "guardian/server.h"
#include "sample/sampler.h"
#include "virtual.h"

#include <unistd.h>

WRAP(sampler_start);

const Snapshot *__wrap_sampler_start(Sampler *sampler)
{
    const Snapshot *first = __real_sampler_start(sampler);
    machine_note_start(first->at_s, first->unix_s);
    return first;
}

static void *serve(void *socket)
{
    static Tenant tenant;
    ProcessStat stat;
    g_assert(process_stat(getpid(), &stat));
    tenant.controller = (Controller){.pid = getpid(), .uid = getuid(), .started_s = stat.started_s};
    tenant.journal = journal_open(journal_folder(true), NULL);
    g_assert(tenant.journal >= 0);
    guardian_serve(&tenant, GPOINTER_TO_INT(socket), -1);
    return NULL;
}

typeof(guardian_start) __wrap_guardian_start;

Guardian *__wrap_guardian_start(const char *sysroot, GError **error)
{
    int ends[2];
    g_assert(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0);
    scheduler_spawn(serve, GINT_TO_POINTER(ends[1]));
    return guardian_begin(ends[0], sysroot, error);
}
