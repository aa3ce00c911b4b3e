"""The output of vendors' tools, other than nvidia-smi's CSV and dmon."""

import pytest
from test_analyze import analyze, cost, stamp, text
from test_analyze_headings import energies, means

RULE = "+" + 77 * "-" + "+"


def smi_table(second, watts):
    return [
        f"Sun Jan 25 08:00:{second:02} 2026       ",
        RULE,
        "| NVIDIA-SMI 470.57.02    Driver Version: 470.57.02    CUDA Version: 11.4     |",
        "| GPU  Name        Persistence-M| Bus-Id        Disp.A | Volatile Uncorr. ECC |",
        "| Fan  Temp  Perf  Pwr:Usage/Cap|         Memory-Usage | GPU-Util  Compute M. |",
        "|===============================+======================+======================|",
        "|   0  Tesla T4            Off  | 00000000:3B:00.0 Off |                    0 |",
        f"| N/A   61C    P0   {watts:3}W /  70W |   1200MiB / 15109MiB |     80%      Default |",
        "|                               |                      |                  N/A |",
        RULE,
        "|   1  Quadro K620        WDDM  | 00000000:5E:00.0  On |                  N/A |",
        "|ERR!   41C    P8    N/A /  N/A |    200MiB /  2048MiB |     N/A      Default |",
        RULE,
        "| MIG devices:                                                                |",
        "|  0    1   0   0  |     13MiB / 20096MiB | 42      0 |  3   0    2    0    0 |",
        "|    0   N/A  N/A      4100      C   python                           1190MiB |",
        "",
    ]


def test_smi_table_in_a_loop(gpugauge):
    lines = [*smi_table(0, 40), *smi_table(5, 60), *smi_table(10, 40)]
    noisy = [each for line in lines for each in (line, "step 5, 0.25, 12")]
    for result in (analyze(gpugauge, lines), analyze(gpugauge, ["GPU memory used", *noisy])):
        first, second = result["gpus"]
        assert (cost(first), first["first_time"]) == ((10, 500, False), stamp(0))
        assert (first["name"], first["uuid"]) == ("Tesla T4", "00000000:3B:00.0")
        assert (means(first)["gpu_util_pct"], result["skipped_rows"]) == (80, 0)
        assert means(second) == {"mem_used_mib": 200, "temp_c": 41}


def test_smi_table_without_dates_or_with_a_line_lost(gpugauge):
    lines = [*smi_table(0, 40)[1:], *smi_table(0, 40)[1:7], *smi_table(0, 40)[8:]]
    result = analyze(gpugauge, lines, "-i", 5)
    assert (energies(result), result["skipped_rows"]) == ({0: 200, 1: None}, 1)


def test_smi_table_above_a_log_is_a_title(gpugauge):
    log = ["timestamp,index,power.draw", f"{stamp(1)},0,50", f"{stamp(3)},0,50"]
    result = analyze(gpugauge, [*smi_table(0, 40), *log])
    assert (energies(result), result["all"]["rows"]) == ({0: 100}, 2)


def test_rocm_smi_after_date(gpugauge):
    header = (
        "device,Device ID,Temperature (Sensor junction) (C),Temperature (Sensor edge) (C),"
        "mclk clock speed:,sclk clock speed:,Max Graphics Package Power (W),"
        "Current Socket Graphics Package Power (W),GPU use (%),GPU Memory Allocated (VRAM%),"
        "VRAM Total Memory (B),VRAM Total Used Memory (B),Card Series,Node ID"
    )
    row = "card{0},0x740f,70.0,50.0,(1600Mhz),(1700Mhz),300.0,{1},90,1,{2},{3},Instinct,{0}"
    rows = [row.format(gpu, 100 + gpu, 64 << 30, 1 << 30) for gpu in (0, 1)]
    lines = [line for s in (0, 2, 4) for line in (f"Sun Jan 25 08:00:0{s} CET 2026", header, *rows)]
    result = analyze(gpugauge, lines)
    assert (energies(result), result["skipped_rows"]) == ({0: 400, 1: 404}, 0)
    first = result["gpus"][0]
    assert (first["name"], first["host"], first["last_time"]) == ("Instinct", None, stamp(4))
    assert list(means(first).values()) == [100, 90, 1024, 50, 1700]


def test_one_date_above_a_recording_is_a_title(gpugauge):
    recording = [stamp(0), "index,power", "0,100", "0,100", "0,100"]
    assert cost(analyze(gpugauge, 2 * recording, "-i", 1)["all"])[:2] == (6, 600)


@pytest.mark.parametrize(
    "header, row",
    [
        (
            "gfx_activity,umc_activity,vcn_activity,socket_power,gfx_0_clk,gfx_0_max_clk,"
            "mem_0_clk,edge,hotspot,mem,total_vram,used_vram",
            '90,7,"[0, 0]",100,1700,2100,900,N/A,50,33,9000,1024',
        ),
        (
            "power_usage,hotspot_temperature,memory_temperature,gfx_clk,gfx,mem,vram_used,"
            "vram_total",
            "100,50,33,1700,90,7,1024,9000",
        ),
    ],
)
def test_amd_smi(gpugauge, header, row):
    rows = [f"{1769324400 + s},{gpu},{row}" for s in range(3) for gpu in (0, 1)]
    result = analyze(gpugauge, [f"timestamp,gpu,{header}", *rows])
    assert energies(result) == {0: 200, 1: 200}
    assert list(means(result["all"]).values()) == [100, 90, 1024, 50, 1700]


@pytest.mark.parametrize("entity", ["#Entity", "# Entity"])
def test_dcgmi_dmon(gpugauge, entity):
    header = [f"{entity}  SMACT  POWER  GPUTL  FBUSD  TMPTR  SMCLK  TOTEC", "ID   W   MB   C   mJ"]
    lines = []
    for n in range(4):
        lines += header if n % 2 == 0 else []
        lines += [
            f"GPU {gpu}  0.500  100.000  90  1024  50  1700  9{n * 11:02}0000" for gpu in (1, 0)
        ]
    result = analyze(gpugauge, [*lines, "GPU-I 1  0.100  N/A  N/A  9  N/A  N/A  N/A"], "-i", 1)
    assert (energies(result), result["unused_columns"]) == ({0: 430, 1: 430}, ["SMACT"])
    assert list(means(result["all"]).values()) == [100, 90, 1024, 50, 1700]
    assert result["first_skipped"]["cause"] == "it is not of a whole GPU"
    assert result["skipped_rows"] == 1


NOT_READ = {
    "pmon": ["# gpu  pid  type  sm  mem  enc  dec  command", "  0  77  C  50  9  -  -  train"],
    "--query-compute-apps": ["pid, process_name, used_gpu_memory [MiB]", "77, train, 90 MiB"],
    "tegrastats": ["RAM 900/3900MB (lfb 20x4MB) CPU [5%@102] GR3D_FREQ 7% POM_5V_IN 1200/1200"],
    "nvidia-smi -q,": ["=====NVSMI LOG=====", "    Temperature", "        GPU Current Temp : 45 C"],
    "XML": ['<?xml version="1.0" ?>', "<nvidia_smi_log>"],
    "text before each line": [f"0: {line}" for line in smi_table(0, 40)],
    "rocm-smi's table": ["===== ROCm System Management Interface =====", "GPU  Temp  AvgPwr"],
    "amd-smi monitor": ["GPU  POWER  GPU_TEMP  GFX_UTIL", "  0  140 W  45 C  0 %"],
    "amd-smi metric": ["GPU: 0", "    POWER:", "        SOCKET_POWER: 20 W"],
    "gpustat": ["[0] Tesla T4 | 45'C,   3 % |   100 / 15109 MB |"],
    "radeontop": ["1769324400.1: bus 03, gpu 5.00%, ee 0.00%, vgt 0.00%"],
    "intel_gpu_top": [" Freq MHz      IRQ RC6     Power W", " req  act       /s   %   gpu   pkg"],
    "Prometheus": ["# HELP gpu_power Power.", 'gpu_power{gpu="0"} 70'],
    "JSON": ['{"timestamp": 1769324400, "power": 70}'],
}


@pytest.mark.parametrize("name", NOT_READ)
def test_known_format_is_refused_by_its_name(gpugauge, name):
    message = gpugauge("analyze", input=text(*3 * NOT_READ[name]), status=1).stderr
    assert name in message and "--columns" not in message
