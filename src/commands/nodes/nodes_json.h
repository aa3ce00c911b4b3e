/* A cluster's inventory as JSON: its total, its groups and its nodes. */
#pragma once

#include "commands/nodes/inventory.h"

#include <stdio.h>

void nodes_json_print(const Inventory *inventory, FILE *out);
