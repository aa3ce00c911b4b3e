/* One connection to the client's GUI RPC on this machine: a request, then its reply. */
#pragma once

#include "base/error.h"
#include "base/slice.h"

enum {
    RPC_USUAL_PORT = 31416,
    RPC_TIMEOUT_S = 8, /* for a whole exchange, however the bytes arrive */
    RPC_MOST_REPLY_MIB = 64,
    RPC_MOST_REQUEST_BYTES = 99000,
};

typedef struct {
    const char *folder; /* where boinc_socket may be, or NULL */
    unsigned port;      /* 0 for that socket, or else the usual port */
    int fd;             /* -1 while it is closed */
    bool down;          /* the last attempt found nobody listening */
} Rpc;

bool rpc_connect(Rpc *rpc, GError **error);
void rpc_close(Rpc *rpc);

/* False, and closed, if the client has hung up since the last exchange. */
bool rpc_is_open(Rpc *rpc);

/* Gives what stands between the reply's outer tags. A failure closes the connection. */
GString *rpc_exchange(Rpc *rpc, const char *operation, GError **error);

/* The pure part of that, for a reply without its final byte. */
bool rpc_unwrap(Slice reply, Slice *body);
