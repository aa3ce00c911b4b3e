/* The XML of S3's replies, as JSON. */
#pragma once

#include "render/json.h"

/* An element is an object with its name under "<", its text under "", and an array for each name
 * among its children. NULL if it is not XML, or has far more tags or levels than S3's. */
json_t *xml_parse(const GString *text);

/* The text of the first child of that name, or NULL. */
const char *xml_text(const json_t *element, const char *name);
