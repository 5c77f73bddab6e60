// Reads and writes tensors as NumPy's .npy and .npz files.
#pragma once

#include "ir/io/npy.h"  // IWYU pragma: export
#include "ir/io/npz.h"  // IWYU pragma: export
