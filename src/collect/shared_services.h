/* What is behind a Shared, for the files that send, fetch and delete results. */
#pragma once

#include "collect/secrets.h"
#include "collect/shared.h"
#include "remote/backend.h"

/* A service that the secrets file does not name is NULL. */
struct Shared {
    Secrets *secrets;
    Backend *backend;
    Mongo *mongo;
    S3 *s3;
};

/* An error if there is no bucket. */
bool shared_need_s3(const Shared *shared, GError **error);
