// How a person directs the swapping of tensors.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace thimble {

// Each field is named after its --swap-* flag.
//
// A scope is a prefix of the names of ONNX nodes. An op type is ONNX's, such as `Conv`, or the
// IR's, such as `conv`. A node matches if any of its origins does. What matches no node is an
// error.
struct SwapOptions {
  enum class Trigger : uint8_t {
    kDirectOrder,  // The nearest op, counting levels back from the consumer.
    kChainRule,    // The first gradient op met on a walk forward from the producer.
  };

  // The most tensors to swap, earliest first. 0 is off, and a negative number is all.
  int64_t tensors = -1;

  // Where the levels start, by default at the graph's inputs. Nothing earlier is swapped.
  std::vector<std::string> from_ops;
  std::string from_scope;

  // Whose results are swapped: the ops that the first two match, or all if both are empty, less
  // those that the other two match.
  std::vector<std::string> scopes;
  std::vector<std::string> types;
  std::vector<std::string> no_scopes;
  std::vector<std::string> no_types;

  // How many levels ahead of its consumer a swap-in starts. At least 1.
  int min_ahead = 1;
  int max_ahead = 10000;
  Trigger trigger = Trigger::kChainRule;

  // Consumers at most this many levels after the first share its swap-in. By default none do.
  std::optional<int> share_within;
  // Also swap for a forward consumer that is more than this many levels after the producer.
  std::optional<int> branches;

  // Takes each line of the log: the configuration, the levels, the count and the time.
  std::function<void(std::string_view)> log;
};

}  // namespace thimble
