/* The style sheet of every page, and its script, which adds values on hover and saving a chart.
 * Neither holds any data. */
#pragma once

extern const char HTML_STYLE[], HTML_SCRIPT[];
