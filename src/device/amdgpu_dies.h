/* An MI250 or MI250X is two dies, and each is a DrmCard. The first has the power sensor, the energy
 * counter and the cap, for both. */
#pragma once

#include "device/drm_card.h"

bool amdgpu_is_die(const DrmCard *card);
bool amdgpu_is_second_die(const DrmCard *card);

/* The other die of the same MI250. NULL if it is no die, or the other is not among `cards`. */
const DrmCard *amdgpu_other_die(const GPtrArray *cards, const DrmCard *card);
