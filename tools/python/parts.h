// The parts of the extension module, in the order in which they add their names to it.
#pragma once

#include "tools/python/core.h"

namespace thimble::python {

void InitErrors();
void InitArrays();
void InitForks();

void BindModel(nb::module_& module);
void BindSession(nb::module_& module);
void BindTensors(nb::module_& module);
void BindDumps(nb::module_& module);
void BindRunners(nb::module_& module);
void BindCompiling(nb::module_& module);
void BindBuilder(nb::module_& module);
void BindTraining(nb::module_& module);
void BindDebugging(nb::module_& module);

}  // namespace thimble::python
