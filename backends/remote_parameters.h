// The native handles behind a remote context or tensor.
#pragma once

#include <string>
#include <variant>
#include <vector>

namespace thimble {

struct RemoteParameter {
  std::string name;
  // A handle is lent: it lasts as long as what it came from.
  std::variant<std::string, void*> value;

  friend bool operator==(const RemoteParameter&, const RemoteParameter&) = default;
};

using RemoteParameters = std::vector<RemoteParameter>;

}  // namespace thimble
