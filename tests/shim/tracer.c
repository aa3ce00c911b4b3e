/* Stands in for the NVBit tracer. It only shows that it was loaded; tests/standins/benchmark then
 * writes what a tracer would. */
#include <stdlib.h>

__attribute__((constructor)) static void announce(void)
{
    setenv("STANDIN_TRACED", "1", 1);
}
