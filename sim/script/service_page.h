/* A simulated server's Prometheus page. */
#pragma once

#include "script/service.h"

/* Makes this the server that is open, or with NULL none. If it has a file, that is kept fresh. */
void service_page_publish(const Service *service);

/* False if no server is open in this process. */
bool service_page_read(GString *text);
