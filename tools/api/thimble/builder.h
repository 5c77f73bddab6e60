// Builds a graph in code, for Model::FromGraph.
#pragma once

#include "ir/builder.h"  // IWYU pragma: export
#include "ir/graph.h"    // IWYU pragma: export
