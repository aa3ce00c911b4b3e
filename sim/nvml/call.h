/* What every call on a device goes through: the handle's check, the faults, the counts, the lock.
 */
#pragma once

#include "model/machine.h"
#include "nvml/abi.h"

#include <stddef.h>

#define BYTES_PER_MIB 1048576.0

typedef struct {
    SimGpu *gpu;
    unsigned index; /* among the visible GPUs */
    unsigned slot;  /* of a MIG instance, or WHOLE_GPU */
} Handle;

/* As on an A100, the ids of the smallest instances begin at 7. */
enum { FIRST_INSTANCE_ID = 7 };

enum { NVLINK_COUNT = 4 };

typedef enum {
    CALL_ATTACH,
    CALL_IDENTITY, /* these work on a GPU without sensors, and on one that hangs on readings */
    CALL_USAGE,    /* readings that a MIG instance has too */
    CALL_READING,
    CALL_SETTER,
} CallKind;

typedef struct {
    Status status;
    SimGpu *gpu; /* locked, unless it is NULL */
} Call;

/* Counts one more user of the library, or one fewer. Unless it attaches the GPUs, each is attached
 * when its handle is first asked for. */
Status call_open(bool attaches);
Status call_close(void);

/* NULL while the library has no user. */
const Visible *call_visible(void);
Handle *call_handle(unsigned index, unsigned slot);

Call call_begin(const Handle *handle, CallKind kind);
void call_end(Call *call);

/* Returns from the function if the call fails; else `gpu` is locked until the end of the block. */
#define ENTER(gpu, handle, kind)                                             \
    __attribute__((cleanup(call_end))) Call call = call_begin(handle, kind); \
    if (call.status != SUCCESS)                                              \
        return call.status;                                                  \
    __attribute__((unused)) SimGpu *gpu = call.gpu

/* As measured on one GeForce card. */
#define LIST_CALL_S 4.5e-3
#define FAN_CALL_S 137e-6
#define MEMORY_CALL_S 12e-6

/* Counts the time that this call takes on a real card, and with call-times=real takes it. */
void call_take(SimGpu *gpu, double seconds);

/* Lets go of a locked GPU for so long. */
void call_sleep(SimGpu *gpu, double seconds);

/* The same for a moment, as one turn of a wait for its settings to change. */
void call_pause(SimGpu *gpu);

bool call_is_privileged(const SimGpu *gpu);
int64_t call_unix_us(void);

/* Each stores an answer. NAN is "not supported". */
Status give_u32(uint32_t *answer, double value);
Status give_u64(uint64_t *answer, double value);
Status give_text(char *answer, uint32_t size, const char *text);

Status give_pci(PciInfo *answer, const SimGpu *gpu);

/* Whether a list of `needed` items fits in `*count`, which becomes `needed`. */
Status give_count(uint32_t *count, const void *items, uint32_t needed);
