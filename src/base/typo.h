/* What a mistyped word was meant to be. */
#pragma once

/* How many letters must be added, dropped or replaced. */
unsigned typo_distance(const char *typed, const char *key);

/* The first key that begins with it, or else the closest. `keys` ends in NULL. */
const char *typo_nearest(const char *typed, const char *const *keys);
