/* The secrets file, read and checked. No message quotes a value of it. */
#pragma once

#include "commands/collect/remote/mongo.h"
#include "commands/collect/remote/s3.h"
#include "commands/collect/yaml_tree.h"

typedef struct {
    char *path;     /* absolute */
    YamlNode *tree; /* owns the texts below */
    ConnectionSettings connection;
    Url *backend; /* NULL if none is named, as are `bucket` and `mongo.uri` */
    const char *token;
    Url *bucket;
    S3Account account;
    MongoSettings mongo;
    char *ca_file, *mongo_uri;
} Secrets;

Secrets *secrets_load(const char *path, GError **error);
void secrets_free(Secrets *secrets);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Secrets, secrets_free)
