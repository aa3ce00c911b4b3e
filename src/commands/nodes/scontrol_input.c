#include "commands/nodes/scontrol_input.h"

#include <string.h>

enum { MOST_NODES = 250000, MOST_KEPT_MIB = 32, MOST_GRES_KIB = 16 };

bool scontrol_take_record(ScontrolInput *input, const NodeRecord *record, GError **error)
{
    size_t gres_bytes = strlen(record->gres);
    input->kept_bytes +=
        strlen(record->name) + strlen(record->state) + strlen(record->partitions) + gres_bytes;
    if (gres_bytes > MOST_GRES_KIB << 10)
        return error_fail(
            error, "%s:%zu: a node's Gres is longer than the limit of %d KiB; check gres.conf",
            input->name, input->line, MOST_GRES_KIB);
    if (++input->records > MOST_NODES || input->kept_bytes > MOST_KEPT_MIB << 20)
        return error_fail(error,
                          "%s:%zu: the nodes pass the limit of %d, or of %d MiB of names and gres; "
                          "show fewer at a time",
                          input->name, input->line, MOST_NODES, MOST_KEPT_MIB);
    input->sink(record, input->context);
    return true;
}
