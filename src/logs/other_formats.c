#include "logs/other_formats.h"

#define NOT_READ ", which is not read; "
#define USE_NVIDIA_CSV                                                                             \
    "log with 'nvidia-smi --query-gpu=timestamp,index,power.draw,utilization.gpu --format=csv -l " \
    "1' or 'gpugauge monitor'"
#define USE_MONITOR "log with 'gpugauge monitor'"
#define USE_CSV "save the readings as CSV, with a row for each sample"

/* A line has both marks, in this order. */
static const struct {
    const char *marks[2], *description;
} FORMATS[] = {
    {{"RAM ", "(lfb "}, "the output of tegrastats" NOT_READ USE_CSV},
    {{"=NVSMI LOG=", ""}, "the output of nvidia-smi -q" NOT_READ USE_NVIDIA_CSV},
    {{"nvidia_smi_log", ">"}, "the XML of nvidia-smi -q -x" NOT_READ USE_NVIDIA_CSV},
    {{"| NVIDIA-SMI ", ""},
     "nvidia-smi's table with other text before each line" NOT_READ "cut that text off"},
    {{"=", " ROCm System Management Interface "},
     "rocm-smi's table" NOT_READ "log with 'rocm-smi --csv' or 'gpugauge monitor'"},
    {{"GPU ", " GPU_T"}, "the table of amd-smi monitor" NOT_READ "add --csv, or " USE_MONITOR},
    {{"SOCKET_POWER: ", ""}, "the text of amd-smi metric" NOT_READ "add --csv, or " USE_MONITOR},
    {{"GFX_ACTIVITY: ", ""}, "the text of amd-smi metric" NOT_READ "add --csv, or " USE_MONITOR},
    {{"[0] ", "C, "}, "the output of gpustat" NOT_READ USE_NVIDIA_CSV},
    {{"bus ", "%, ee "}, "the output of radeontop" NOT_READ USE_MONITOR},
    {{"Freq MHz", "IRQ"}, "the output of intel_gpu_top" NOT_READ USE_MONITOR},
    {{"# HELP ", ""}, "a page of Prometheus metrics" NOT_READ USE_CSV},
};

const char *other_format_of(Slice line)
{
    for (size_t i = 0; i < G_N_ELEMENTS(FORMATS); i++) {
        const char *const *marks = FORMATS[i].marks;
        const char *at = memmem(line.at, line.length, marks[0], strlen(marks[0]));
        if (at && memmem(at, (size_t)(slice_end(line) - at), marks[1], strlen(marks[1])))
            return FORMATS[i].description;
    }
    Slice text = slice_trimmed(line.at, slice_end(line));
    bool is_json = slice_starts_with(text, "{") || slice_starts_with(text, "[{");
    return is_json ? "JSON" NOT_READ USE_CSV : NULL;
}
