#include "device/amdgpu_dies.h"

#include "base/sysfile.h"
#include "base/units.h"

#include <stdlib.h>
#include <string.h>

/* Only the buses of their own PCI bridges lie between the two dies of a card. */
enum { MOST_BUSES_APART = 8 };

typedef enum { SERIALS_UNKNOWN, SERIALS_SAME, SERIALS_DIFFER } Serials;

bool amdgpu_is_die(const DrmCard *card)
{
    return card->device_id == 0x7408 || card->device_id == 0x740c;
}

static double read_number(const char *hwmon, const char *name)
{
    g_autofree char *text = sysfile_text("%s/%s", hwmon, name);
    return text ? sysfile_parse_number(text, NULL) : NAN;
}

/* Its cap is 0. Its power is 0 in Linux 6.1, and has no file in 6.12. */
bool amdgpu_is_second_die(const DrmCard *card)
{
    if (!amdgpu_is_die(card))
        return false;
    g_autofree char *hwmon = drm_card_hwmon(card->path, "amdgpu");
    double cap = read_number(hwmon, "power1_cap");
    if (is_above(cap, 0))
        return false;
    double power = read_number(hwmon, "power1_average");
    if (known(power))
        return power == 0;
    g_autofree char *path = g_build_filename(hwmon, "power1_average", NULL);
    /* During a reset, the first die's files are there but cannot be read. */
    return cap == 0 || (!g_file_test(path, G_FILE_TEST_EXISTS) &&
                        !is_above(read_number(hwmon, "power1_input"), 0));
}

/* The first die that is `step` places from a second one in PCI order, or NULL. */
static const DrmCard *first_die_beside(const GPtrArray *cards, int second, int step)
{
    int at = second + step;
    const DrmCard *card = at >= 0 && at < (int)cards->len ? cards->pdata[at] : NULL;
    return card && amdgpu_is_die(card) && !amdgpu_is_second_die(card) ? card : NULL;
}

static Serials compare_serials(const DrmCard *one, const DrmCard *other)
{
    g_autofree char *ones = sysfile_text("%s/serial_number", one->path);
    g_autofree char *others = ones ? sysfile_text("%s/serial_number", other->path) : NULL;
    if (!others || !ones[strspn(ones, "0")] || !strpbrk(ones, "0123456789"))
        return SERIALS_UNKNOWN;
    return g_str_equal(ones, others) ? SERIALS_SAME : SERIALS_DIFFER;
}

/* The domain and bus of "0000:c1:00.0", as one number. */
static long bus_of(const DrmCard *card)
{
    char *colon;
    long domain = (long)(strtoul(card->pci_address, &colon, 16) & G_MAXUINT32);
    return domain << 8 | (*colon ? (long)(strtoul(colon + 1, NULL, 16) & 0xff) : 0);
}

/* Whether two neighbours are of different cards, as when a container hides the dies between them.
 * No one sign is enough: some kernels give each die a serial number of its own. */
static bool are_of_two_cards(const DrmCard *first, const DrmCard *second)
{
    Serials serials = compare_serials(first, second);
    if (serials == SERIALS_SAME || bus_of(second) - bus_of(first) <= MOST_BUSES_APART)
        return false;
    return serials == SERIALS_DIFFER || labs((long)second->number - (long)first->number) > 1;
}

/* The first die of each second one, at its place in `cards`. A second die follows its first. One
 * that has none before it takes the next, if their serial numbers agree. */
static GPtrArray *find_first_dies(const GPtrArray *cards)
{
    GPtrArray *firsts = g_ptr_array_new();
    g_ptr_array_set_size(firsts, (int)cards->len);
    for (int i = 0; i < (int)cards->len; i++) {
        const DrmCard *card = cards->pdata[i];
        if (!amdgpu_is_second_die(card))
            continue;
        const DrmCard *before = first_die_beside(cards, i, -1);
        const DrmCard *after = first_die_beside(cards, i, 1);
        if (before && !g_ptr_array_find(firsts, before, NULL) && !are_of_two_cards(before, card))
            firsts->pdata[i] = (void *)before;
        else if (after && compare_serials(after, card) == SERIALS_SAME)
            firsts->pdata[i] = (void *)after;
    }
    return firsts;
}

const DrmCard *amdgpu_other_die(const GPtrArray *cards, const DrmCard *card)
{
    guint at;
    if (!amdgpu_is_die(card) || !g_ptr_array_find((GPtrArray *)cards, card, &at))
        return NULL;
    g_autoptr(GPtrArray) firsts = find_first_dies(cards);
    if (firsts->pdata[at])
        return firsts->pdata[at];
    return g_ptr_array_find(firsts, card, &at) ? cards->pdata[at] : NULL;
}
