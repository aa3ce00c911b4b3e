/* A study as an HTML page. */
#pragma once

#include "commands/study/study.h"

bool study_page_save(const Study *study, const char *path, GError **error);
