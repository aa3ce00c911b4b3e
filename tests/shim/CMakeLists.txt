add_library(amdgpu-sysfs MODULE amdgpu_sysfs.c)
target_compile_options(amdgpu-sysfs PRIVATE -fno-sanitize=all -U_FORTIFY_SOURCE)
target_link_options(amdgpu-sysfs PRIVATE -fno-sanitize=all)
