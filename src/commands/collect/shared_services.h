/* What is behind a Shared, for the files that send, fetch and delete results. */
#pragma once

#include "commands/collect/remote/backend.h"
#include "commands/collect/secrets.h"
#include "commands/collect/shared.h"

/* A service that the secrets file does not name is NULL. */
struct Shared {
    Secrets *secrets;
    RestApi *backend;
    Mongo *mongo;
    S3 *s3;
};

/* An error if there is no bucket. */
bool shared_need_s3(const Shared *shared, GError **error);
