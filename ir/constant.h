// The leaves that constant values are computed from.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ir/tensor.h"

namespace thimble {

// Bytes that can be read at any offset, from any thread: an open file, or a block of memory.
class ByteSource {
 public:
  virtual ~ByteSource() = default;
  // For messages and the text form: a file's path.
  virtual const std::string& name() const = 0;
  virtual int64_t size() const = 0;
  // Fills all of `destination`, or fails.
  virtual absl::Status Read(int64_t offset, absl::Span<std::byte> destination) const = 0;
};

// Either a literal, which is part of the program and has no name, or a weight, which has one. A
// weight may later be swapped for another of the same type, so a rewrite that reads one must add
// its name to Graph::weights_read. Copies are cheap.
class Constant {
 public:
  static Constant Literal(Tensor value);
  static Constant Weight(std::string name, Tensor value);
  // A weight whose elements lie in `source` from `offset` on, dense and little-endian. Those of 4
  // or 2 bits share bytes there, lowest bits first.
  static Constant Weight(std::string name, DType dtype, Ints shape,
                         std::shared_ptr<const ByteSource> source, int64_t offset);

  bool is_literal() const { return name_.empty(); }
  const std::string& name() const { return name_; }
  DType dtype() const { return value_.dtype(); }
  const Ints& shape() const { return value_.shape(); }
  // Null if the elements are in memory.
  const std::shared_ptr<const ByteSource>& source() const { return source_; }
  int64_t offset() const { return offset_; }

  // The elements, which the caller must not change. Each call reads the source anew.
  absl::StatusOr<Tensor> Load() const;
  // For a weight that has a source: the bytes of what Load gives, from byte `start` on.
  absl::Status ReadElements(int64_t start, absl::Span<std::byte> destination) const;

  // Literals are equal if their bits are; weights if their names and types are.
  friend bool operator==(const Constant& a, const Constant& b);

 private:
  std::string name_;
  Tensor value_;  // Has no data when there is a source.
  std::shared_ptr<const ByteSource> source_;
  int64_t offset_ = 0;
};

}  // namespace thimble
