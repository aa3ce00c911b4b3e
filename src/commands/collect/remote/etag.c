#include "commands/collect/remote/etag.h"

#include "commands/collect/remote/parallel.h"

#include <fcntl.h>
#include <openssl/evp.h>
#include <sys/stat.h>
#include <unistd.h>

enum { BUFFER_BYTES = 256 << 10 };

G_DEFINE_AUTOPTR_CLEANUP_FUNC(EVP_MD_CTX, EVP_MD_CTX_free)

Etag *etag_open(const char *path, GError **error)
{
    g_autoptr(Etag) etag = g_new0(Etag, 1);
    etag->file = (FileSpan){.path = path, .fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
    struct stat status;
    if (etag->file.fd < 0 || fstat(etag->file.fd, &status) != 0) {
        error_set_errno(error, "cannot read %s", path);
        return NULL;
    }
    etag->file.length = status.st_size;
    return g_steal_pointer(&etag);
}

void etag_free(Etag *etag)
{
    if (etag->file.fd >= 0)
        close(etag->file.fd);
    g_free(etag->digests);
    g_free(etag->text);
    g_free(etag);
}

FileSpan etag_part(const Etag *etag, size_t index)
{
    FileSpan part = etag->file;
    part.offset = (gint64)index * etag->part_bytes;
    if (etag->part_bytes)
        part.length = MIN(etag->part_bytes, part.length - part.offset);
    return part;
}

static bool digest_part(void *data, size_t index, GError **error)
{
    Etag *etag = data;
    g_autoptr(EVP_MD_CTX) md5 = EVP_MD_CTX_new();
    if (!EVP_DigestInit_ex(md5, EVP_md5(), NULL))
        return error_fail(error, "S3's checksums need MD5, which this system's OpenSSL forbids");
    g_autofree char *buffer = g_malloc(BUFFER_BYTES);
    for (FileSpan rest = etag_part(etag, index); rest.length > 0;) {
        if (!retry_pause(0, error))
            return false;
        ssize_t got = pread(rest.fd, buffer, MIN(rest.length, BUFFER_BYTES), rest.offset);
        if (got <= 0)
            return got ? error_errno(error, "cannot read %s", rest.path)
                       : error_fail(error, "%s has become shorter", rest.path);
        EVP_DigestUpdate(md5, buffer, got);
        rest.offset += got;
        rest.length -= got;
    }
    EVP_DigestFinal_ex(md5, etag->digests[index], NULL);
    return true;
}

bool etag_compute(Etag *etag, gint64 part_bytes, GError **error)
{
    etag->part_bytes = part_bytes;
    etag->count = part_bytes ? (MAX(etag->file.length, 1) - 1) / part_bytes + 1 : 1;
    etag->digests = g_malloc0_n(etag->count, MD5_BYTES);
    if (!parallel_each(etag->count, digest_part, etag, error))
        return false;
    if (part_bytes) {
        g_autofree char *all =
            g_compute_checksum_for_data(G_CHECKSUM_MD5, *etag->digests, etag->count * MD5_BYTES);
        etag->text = g_strdup_printf("%s-%zu", all, etag->count);
        return true;
    }
    GString *text = g_string_new("");
    for (int i = 0; i < MD5_BYTES; i++)
        g_string_append_printf(text, "%02x", etag->digests[0][i]);
    etag->text = g_string_free(text, FALSE);
    return true;
}
