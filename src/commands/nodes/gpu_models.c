#include "commands/nodes/gpu_models.h"

#include "base/units.h"

#include <stdlib.h>

/* Sizes are those of a device as Slurm counts it, so half a K80. A name that sites also use for a
 * bigger sibling, as "rtx2080" for the Ti, lists both sizes and so implies neither. */
static const GpuModel MODELS[] = {
    {"a10", "A10", {24}},
    {"a100", "A100", {40, 80}},
    {"a10g", "A10G", {24}},
    {"a16", "A16", {16}},
    {"a30", "A30", {24}},
    {"a40", "A40", {48}},
    {"a4000", "A4000", {16}},
    {"a4500", "A4500", {20}},
    {"a5000", "A5000", {24}},
    {"a5500", "A5500", {24}},
    {"a6000", "A6000", {48}},
    {"a800", "A800", {40, 80}},
    {"b200", "B200", {180, 192}},
    {"gb200", "GB200", {186, 192}},
    {"gb300", "GB300", {279, 288}},
    {"gh200", "GH200", {96, 144}},
    {"gtx1080", "GTX1080", {8, 11}},
    {"gtx1080ti", "GTX1080Ti", {11}},
    {"h100", "H100", {80, 94, 96}},
    {"h100nvl", "H100 NVL", {94}},
    {"h200", "H200", {141}},
    {"h200nvl", "H200 NVL", {141}},
    {"h800", "H800", {80, 94}},
    {"k40", "K40", {12}},
    {"k80", "K80", {12}},
    {"l4", "L4", {24}},
    {"l40", "L40", {48}},
    {"l40s", "L40S", {48}},
    {"m40", "M40", {12, 24}},
    {"m60", "M60", {8}},
    {"mi100", "MI100", {32}},
    {"mi210", "MI210", {64}},
    {"mi250", "MI250", {64, 128}},
    {"mi250x", "MI250X", {64, 128}},
    {"mi300a", "MI300A", {128}},
    {"mi300x", "MI300X", {192}},
    {"mi325x", "MI325X", {256}},
    {"mi50", "MI50", {16, 32}},
    {"p100", "P100", {12, 16}},
    {"p40", "P40", {24}},
    {"rtx2080", "RTX2080", {8, 11}},
    {"rtx2080ti", "RTX2080Ti", {11}},
    {"rtx3080", "RTX3080", {10, 12}},
    {"rtx3090", "RTX3090", {24}},
    {"rtx4090", "RTX4090", {24}},
    {"rtx5000", "RTX5000", {16, 32}},
    {"rtx5000ada", "RTX5000 Ada", {32}},
    {"rtx5090", "RTX5090", {32}},
    {"rtx6000", "RTX6000", {24, 48, 96}},
    {"rtx6000ada", "RTX6000 Ada", {48}},
    {"rtx8000", "RTX8000", {48}},
    {"t4", "T4", {16}},
    {"titanrtx", "TITAN RTX", {24}},
    {"titanxp", "TITAN Xp", {12}},
    {"v100", "V100", {16, 32}},
    {"v100s", "V100S", {32}},
};

/* Longest first, since they are also taken off the front of a word: "gpua100", "vram32gb". */
static const char *const GPU_WORDS[] = {"gpumem", "gpuram", "vram", "gmem", "gpu", NULL};

static const char *const FILLERS[] = {
    "nvidia",    "amd",    "tesla",   "geforce", "quadro", "instinct",  "kepler",     "maxwell",
    "pascal",    "volta",  "turing",  "ampere",  "hopper", "blackwell", "generation", "pcie",
    "sxm",       "sxm2",   "sxm3",    "sxm4",    "sxm5",   "hbm2",      "hbm2e",      "hbm3",
    "hbm3e",     "sku",    "type",    "model",   "mem",    "memory",    "grace",      "gracehopper",
    "superchip", "lpddr5", "lpddr5x", NULL};

static const char *const SUPERCHIPS[] = {"gb200", "gb300", "gh200", NULL};

static int compare_key(const void *key, const void *model)
{
    return strcmp(key, ((const GpuModel *)model)->key);
}

static const GpuModel *find_model(const char *key)
{
    if (g_str_has_prefix(key, "rtxa"))
        key += strlen("rtx");
    return bsearch(key, MODELS, G_N_ELEMENTS(MODELS), sizeof *MODELS, compare_key);
}

static bool next_word(Slice *rest, Slice *word)
{
    const char *at = rest->at, *end = slice_end(*rest);
    while (at < end && g_ascii_ispunct(*at))
        at++;
    word->at = at;
    while (at < end && !g_ascii_ispunct(*at))
        at++;
    *word = slice_trimmed(word->at, at);
    *rest = (Slice){at, (size_t)(end - at)};
    return word->length > 0;
}

static bool take_gpu_word(Slice *word)
{
    for (const char *const *prefix = GPU_WORDS; *prefix; prefix++)
        if (slice_starts_with(*word, *prefix)) {
            *word = slice_trimmed(word->at + strlen(*prefix), slice_end(*word));
            return true;
        }
    return false;
}

static double size_gb(Slice word)
{
    int size = 0;
    for (; word.length > 0 && g_ascii_isdigit(*word.at) && size < 100; word.at++, word.length--)
        size = size * 10 + (*word.at - '0');
    return size > 0 && slice_is_any(word, (const char *[]){"g", "gb", "gib", NULL}) ? size : NAN;
}

bool gpu_models_is_superchip_size(double memory_gb)
{
    for (const char *const *key = SUPERCHIPS; *key; key++)
        if (gpu_models_comes_in(find_model(*key), memory_gb))
            return true;
    return false;
}

/* The driver's "GH200 120GB" and "GH200 480GB" both have 96 GB. It calls the other "144G HBM3e". */
static void read_superchip(GpuName *name, Slice text)
{
    bool is_hbm3e = false;
    name->memory_gb = NAN;
    for (Slice word; next_word(&text, &word);) {
        take_gpu_word(&word);
        double size = size_gb(word);
        is_hbm3e |= slice_is(word, "hbm3e");
        if (gpu_models_is_superchip_size(size))
            name->memory_gb = size;
        if (name->model == find_model("gh200") && (size == 120 || size == 480))
            name->implied_gb = 96;
    }
    if (is_hbm3e)
        name->implied_gb = NAN;
}

GpuName gpu_models_read(Slice text)
{
    GpuName name = {.memory_gb = NAN, .implied_gb = NAN};
    char key[32];
    size_t length = 0;
    bool after_slice_count = false;
    for (Slice rest = text, word; next_word(&rest, &word);) {
        name.says_gpu |= take_gpu_word(&word);
        name.superchip |= slice_is_any(word, SUPERCHIPS) || slice_starts_with(word, "grace");
        double size = size_gb(word);
        /* In the profile "3g.20gb", "3g" counts the card's compute slices. */
        name.mig |= (after_slice_count && known(size)) || slice_is(word, "mig");
        after_slice_count = known(size) && word.length == strlen("3g");
        if (known(size))
            name.memory_gb = size;
        else if (!slice_is_any(word, FILLERS))
            for (size_t i = 0; i < word.length && length < sizeof key - 1; i++)
                key[length++] = g_ascii_tolower(word.at[i]);
    }
    key[length] = '\0';
    name.model = name.mig ? NULL : find_model(key);
    name.generic = length == 0 && !name.mig;
    if (name.superchip && !name.mig)
        read_superchip(&name, text);
    return name;
}

bool gpu_models_is_far_too_large(const GpuModel *model, double memory_gb)
{
    double largest_gb = 0;
    for (size_t i = 0; model && i < G_N_ELEMENTS(model->sizes_gb); i++)
        largest_gb = MAX(largest_gb, model->sizes_gb[i]);
    return model && memory_gb > 2 * largest_gb;
}

double gpu_models_only_size_gb(const GpuModel *model)
{
    return model && model->sizes_gb[1] == 0 ? model->sizes_gb[0] : NAN;
}

bool gpu_models_comes_in(const GpuModel *model, double memory_gb)
{
    for (size_t i = 0; model && i < G_N_ELEMENTS(model->sizes_gb); i++)
        if (fabs(memory_gb - model->sizes_gb[i]) < 0.1 * model->sizes_gb[i])
            return true;
    return false;
}
