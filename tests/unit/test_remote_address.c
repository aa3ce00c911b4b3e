#include "commands/collect/remote/s3.h"

#include <string.h>

static void test_loopback(void)
{
    static const char *const NEAR[] = {"http://localhost:80/api", "HTTP://127.9.0.1",
                                       "http://[::1]:1/", "https://example.org"};
    static const char *const FAR[] = {"http://127.0.0.1.example.org", "http://localhost.example",
                                      "http://192.0.2.1:8080", "http://[2001:db8::1]"};
    for (size_t i = 0; i < G_N_ELEMENTS(NEAR); i++) {
        g_autoptr(Url) near = url_parse(NEAR[i]), far = url_parse(FAR[i]);
        g_assert_false(url_is_exposed(near));
        g_assert_true(url_is_exposed(far));
    }
}

static void test_unclear_urls(void)
{
    static const char *const TEXTS[] = {"http://localhost@example.org",
                                        "http://localhost#.example",
                                        "ftp://localhost",
                                        "http://localhost\n",
                                        "localhost",
                                        ""};
    for (size_t i = 0; i < G_N_ELEMENTS(TEXTS); i++)
        g_assert_null(url_parse(TEXTS[i]));
}

static void test_buckets(void)
{
    static const char *const CASES[][4] = {
        {NULL, "us-east-2", "lab", "https://lab.s3.us-east-2.amazonaws.com"},
        {NULL, "cn-north-1", "a.b", "https://s3.cn-north-1.amazonaws.com.cn/a.b"},
        {"example.org:9000", "x", "lab", "https://example.org:9000/lab"},
        {"http://example.org/s3/", "x", "lab", "http://example.org/s3/lab"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        g_autoptr(Url) url = s3_bucket_url(CASES[i][0], CASES[i][1], CASES[i][2]);
        g_assert_cmpstr(url->text, ==, CASES[i][3]);
    }
    g_assert_null(s3_bucket_url(NULL, "us-east-2", "example.org/lab"));
}

/* The "GET Object" example in AWS's description of Signature Version 4. */
static void test_signature(void)
{
    S3Account account = {"us-east-1", "AKIAIOSFODNN7EXAMPLE",
                         "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY", NULL};
    g_autofree char *empty = g_compute_checksum_for_string(G_CHECKSUM_SHA256, "", -1);
    S3Message message = {"GET", "examplebucket.s3.amazonaws.com",           "/test.txt", "",
                         empty, (const char *[]){"range: bytes=0-9", NULL}, 1369353600};
    g_auto(GStrv) headers = s3_sign(&account, &message);
    g_assert_cmpstr(strrchr(headers[g_strv_length(headers) - 1], '=') + 1, ==,
                    "f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41");
    account.session_token = "t";
    g_auto(GStrv) more = s3_sign(&account, &message);
    g_assert_nonnull(strstr(more[g_strv_length(more) - 1], ";x-amz-security-token,"));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/url/loopback", test_loopback);
    g_test_add_func("/url/unclear", test_unclear_urls);
    g_test_add_func("/s3/buckets", test_buckets);
    g_test_add_func("/s3/signature", test_signature);
    return g_test_run();
}
