// The extension module thimble._core.

#include "tools/python/parts.h"

// NOLINTNEXTLINE(performance-unnecessary-value-param)
NB_MODULE(_core, module) {
  using namespace thimble::python;  // NOLINT(google-build-using-namespace)
  // What a daemon thread or a forked child still holds at exit is no fault.
  nb::set_leak_warnings(false);
  InitErrors();
  InitArrays();
  InitForks();

  module.def("version", [] { return Text(thimble::Version()); });
  BindModel(module);
  BindSession(module);
  BindTensors(module);
  BindDumps(module);
  BindRunners(module);
  BindCompiling(module);
  BindBuilder(module);
  BindTraining(module);
  BindDebugging(module);
}
