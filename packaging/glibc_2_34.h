/* Put before each source of the aarch64 tarball. Debian's glibc has a newer hypot than RHEL 9's. */
__asm__(".symver hypot, hypot@GLIBC_2.17");
