/* Times collect's reader of nsys exports and then each query, and prints a line for each: seconds
 * and the sum. Usage: nsys-reader EXPORT SQL... */
#include "base/clock.h"
#include "commands/collect/profiler.h"

#include <math.h>
#include <sqlite3.h>
#include <stdio.h>

static double sum_by_reader(const char *path)
{
    g_autoptr(KernelTimes) times = nsys_export_read(path, NULL);
    return times ? times->nano_sec : NAN;
}

static double sum_by_sql(const char *path, const char *sql)
{
    sqlite3 *db;
    sqlite3_stmt *query = NULL;
    sqlite3_open_v2(path, &db, SQLITE_OPEN_READONLY | SQLITE_OPEN_NOMUTEX, NULL);
    sqlite3_prepare_v2(db, sql, -1, &query, NULL);
    double sum = 0;
    while (sqlite3_step(query) == SQLITE_ROW)
        sum += sqlite3_column_double(query, 0);
    sqlite3_finalize(query);
    sqlite3_close(db);
    return sum;
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        double started_s = clock_now_s();
        double sum = i == 1 ? sum_by_reader(argv[1]) : sum_by_sql(argv[1], argv[i]);
        printf("%f %.0f\n", clock_now_s() - started_s, sum);
    }
    return argc > 1 ? 0 : ERROR_USAGE;
}
