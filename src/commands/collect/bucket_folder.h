/* A trace's folder in S3. INFO is the first file to arrive and the last to go, so that any part of
 * a folder says whose it is. The list of kernels is the last to arrive and the first to go, so that
 * a part does not pass for the whole. */
#pragma once

#include "commands/collect/shared.h"
#include "commands/collect/trace_folder.h"

/* Whether it is like "traces/trace-123": two names, each of which is fit for a folder here. */
bool bucket_folder_is_path(const char *s3_path);

/* Whether one of the two is the other, or lies within it. */
bool bucket_folder_overlaps(const char *s3_path, const char *other);

/* Its S3Objects, and none of a folder whose name merely begins the same. */
GPtrArray *bucket_folder_list(Shared *shared, const char *s3_path, GError **error);

/* Sends the files of a flat folder that are not there yet. */
bool bucket_folder_upload(Shared *shared, const char *folder, const char *s3_path, GError **error);

typedef struct {
    double objects, bytes;
    const char *obstacle; /* why it must not be removed for that case, or NULL */
} BucketFolder;

/* `owner` has ROW_CASE_KEYS, with which the folder's INFO is compared. */
bool bucket_folder_inspect(Shared *shared, const char *s3_path, const json_t *owner,
                           BucketFolder *found, GError **error);

/* For a folder in which inspection found no obstacle. */
bool bucket_folder_remove(Shared *shared, const char *s3_path, GError **error);
