/* A trace's INFO and list of kernels, and then a simulator's own log and stderr. */
#include "commands/collect/row.h"
#include "commands/collect/simulator_logs.h"
#include "commands/collect/subprocess.h"
#include "commands/collect/trace_folder.h"
#include "fuzz.h"

void fuzz_one(Slice input)
{
    fuzz_file(TRACE_INFO, fuzz_part(&input));
    fuzz_file(KERNEL_LIST, fuzz_part(&input));
    fuzz_file("kernel-1.traceg", slice_of("insts = 1\n"));
    GError *error = NULL;
    json_t *trace = trace_folder_describe(fuzz_folder(), &error);
    if (fuzz_outcome(trace, &error)) {
        g_assert_true(row_is_id(row_text(trace, "id")));
        fuzz_check_json(trace);
    }
    fuzz_file("logfile.log", fuzz_part(&input));
    fuzz_file(SUBPROCESS_LOG, fuzz_part(&input));
    g_autofree char *cause = simulator_logs_cause(fuzz_folder());
    g_assert_true(!cause || *cause);
}
