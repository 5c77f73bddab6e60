#include "tools/python/api.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "ir/status.h"

namespace thimble::python {

int FindChoice(std::string_view argument, std::string_view given,
               std::initializer_list<std::string_view> choices) {
  const auto* found = std::ranges::find(choices, given);
  if (found != choices.end()) return static_cast<int>(found - choices.begin());
  Raise(Invalid(argument, " must be one of '", absl::StrJoin(choices, "', '"), "', but got '",
                given, "'"));
}

nb::str InFrame(const std::string& page) {
  return nb::str(R"(<iframe sandbox srcdoc="{}" style="width:100%;height:48em;border:0"></iframe>)")
      .format(nb::module_::import_("html").attr("escape")(Text(page)));
}

absl::Status Callbacks::Run(absl::FunctionRef<void()> callback) {
  const WithGil held;
  try {
    if (!raised_ && PyErr_CheckSignals() != 0) nb::raise_python_error();
    if (!raised_) callback();
  } catch (...) {
    raised_ = std::current_exception();
  }
  return raised_ ? absl::CancelledError("Python has raised an exception") : absl::OkStatus();
}

}  // namespace thimble::python
