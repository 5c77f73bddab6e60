#include "backends/opencl/copy.h"

#include <array>
#include <vector>

namespace thimble::opencl {
namespace {

using Triple = std::array<size_t, 3>;
constexpr Triple kOrigin = {0, 0, 0};

struct Axis {
  int64_t size;
  int64_t from;  // The strides.
  int64_t to;
};

// Innermost first, and as few as will do. The first counts the bytes of a run.
std::vector<Axis> MergeAxes(DType dtype, const Ints& shape, const Ints& from, const Ints& to) {
  std::vector<Axis> axes = {{ByteSize(dtype), 1, 1}};
  int64_t dense = ByteSize(dtype);
  for (size_t i = shape.size(); i-- > 0; dense *= shape[i]) {
    if (shape[i] == 1) continue;
    const Axis next = {shape[i], from.empty() ? dense : from[i], to.empty() ? dense : to[i]};
    Axis& inner = axes.back();
    if (next.from == inner.from * inner.size && next.to == inner.to * inner.size) {
      inner.size *= next.size;
    } else {
      axes.push_back(next);
    }
  }
  return axes;
}

cl_mem BufferOf(Address address) { return static_cast<cl_mem>(address.block); }

absl::Status CopyRun(Stream& stream, Address from, Address to, size_t bytes) {
  if (from.host != nullptr) {
    return stream.Enqueue("clEnqueueWriteBuffer", [&](cl_command_queue queue, auto... events) {
      return clEnqueueWriteBuffer(queue, BufferOf(to), CL_FALSE, to.offset, bytes, from.host,
                                  events...);
    });
  }
  if (to.host != nullptr) {
    return stream.Enqueue("clEnqueueReadBuffer", [&](cl_command_queue queue, auto... events) {
      return clEnqueueReadBuffer(queue, BufferOf(from), CL_FALSE, from.offset, bytes, to.host,
                                 events...);
    });
  }
  return stream.Enqueue("clEnqueueCopyBuffer", [&](cl_command_queue queue, auto... events) {
    return clEnqueueCopyBuffer(queue, BufferOf(from), BufferOf(to), from.offset, to.offset, bytes,
                               events...);
  });
}

// One side of a copy of up to three axes.
struct Box {
  Box(Address first, size_t row, size_t slice)
      : row(row),
        slice(slice),
        origin{first.offset % slice % row, first.offset % slice / row, first.offset / slice} {}

  size_t row;
  size_t slice;
  Triple origin;
};

absl::Status CopyBox(Stream& stream, Address from, Address to, absl::Span<const Axis> axes) {
  const Axis& rows = axes[1];
  const Axis slices =
      axes.size() > 2 ? axes[2] : Axis{1, rows.from * rows.size, rows.to * rows.size};
  const Triple region = {static_cast<size_t>(axes[0].size), static_cast<size_t>(rows.size),
                         static_cast<size_t>(slices.size)};
  const Box a(from, rows.from, slices.from);
  const Box b(to, rows.to, slices.to);
  if (from.host != nullptr) {
    return stream.Enqueue("clEnqueueWriteBufferRect", [&](cl_command_queue queue, auto... events) {
      return clEnqueueWriteBufferRect(queue, BufferOf(to), CL_FALSE, b.origin.data(),
                                      kOrigin.data(), region.data(), b.row, b.slice, a.row, a.slice,
                                      from.host, events...);
    });
  }
  if (to.host != nullptr) {
    return stream.Enqueue("clEnqueueReadBufferRect", [&](cl_command_queue queue, auto... events) {
      return clEnqueueReadBufferRect(queue, BufferOf(from), CL_FALSE, a.origin.data(),
                                     kOrigin.data(), region.data(), a.row, a.slice, b.row, b.slice,
                                     to.host, events...);
    });
  }
  return stream.Enqueue("clEnqueueCopyBufferRect", [&](cl_command_queue queue, auto... events) {
    return clEnqueueCopyBufferRect(queue, BufferOf(from), BufferOf(to), a.origin.data(),
                                   b.origin.data(), region.data(), a.row, a.slice, b.row, b.slice,
                                   events...);
  });
}

absl::Status CopyAxes(Stream& stream, Address from, Address to, absl::Span<const Axis> axes) {
  if (axes.size() == 1) return CopyRun(stream, from, to, axes[0].size);
  // OpenCL wants the pitch of a slice to be a multiple of that of a row, and to hold all its rows.
  const auto nests = [&](int64_t Axis::* side) {
    return axes[2].*side % axes[1].*side == 0 && axes[2].*side >= axes[1].*side * axes[1].size;
  };
  if (axes.size() == 2 || (axes.size() == 3 && nests(&Axis::from) && nests(&Axis::to))) {
    return CopyBox(stream, from, to, axes);
  }
  const Axis& outer = axes.back();
  for (int64_t i = 0; i < outer.size; ++i) {
    RETURN_IF_ERROR(
        CopyAxes(stream, from + i * outer.from, to + i * outer.to, axes.first(axes.size() - 1)));
  }
  return absl::OkStatus();
}

// The driver follows the image's row pitch.
absl::Status CopyImage(Stream& stream, const DeviceMemory::Object& image, Address buffer,
                       bool into_image) {
  cl_mem pixels = image.handle.get();
  if (image.kind == DeviceMemory::Kind::kVaPlane) RETURN_IF_ERROR(stream.Acquire(pixels));
  const Triple region = {image.width, image.height, 1};
  if (buffer.host != nullptr && into_image) {
    return stream.Enqueue("clEnqueueWriteImage", [&](cl_command_queue queue, auto... events) {
      return clEnqueueWriteImage(queue, pixels, CL_FALSE, kOrigin.data(), region.data(), 0, 0,
                                 buffer.host, events...);
    });
  }
  if (buffer.host != nullptr) {
    return stream.Enqueue("clEnqueueReadImage", [&](cl_command_queue queue, auto... events) {
      return clEnqueueReadImage(queue, pixels, CL_FALSE, kOrigin.data(), region.data(), 0, 0,
                                buffer.host, events...);
    });
  }
  if (into_image) {
    return stream.Enqueue(
        "clEnqueueCopyBufferToImage", [&](cl_command_queue queue, auto... events) {
          return clEnqueueCopyBufferToImage(queue, BufferOf(buffer), pixels, buffer.offset,
                                            kOrigin.data(), region.data(), events...);
        });
  }
  return stream.Enqueue("clEnqueueCopyImageToBuffer", [&](cl_command_queue queue, auto... events) {
    return clEnqueueCopyImageToBuffer(queue, pixels, BufferOf(buffer), kOrigin.data(),
                                      region.data(), buffer.offset, events...);
  });
}

}  // namespace

Elements Elements::Of(const Tensor& tensor) {
  Elements elements = {.strides = tensor.is_dense() ? Ints() : tensor.byte_strides()};
  if (const DeviceMemory* memory = DeviceMemory::Of(tensor)) {
    elements.first = {.block = memory->object().handle.get(), .offset = tensor.byte_offset()};
    if (memory->object().is_image()) elements.image = &memory->object();
  } else {
    elements.first = {*tensor.HostData()};
  }
  return elements;
}

absl::Status EnqueueCopy(Stream& stream, DType dtype, const Ints& shape, const Elements& from,
                         const Elements& to, Passage passage) {
  const int64_t bytes = ByteSize(dtype, ElementCount(shape));
  if (bytes == 0) return absl::OkStatus();
  if (from.image != nullptr || to.image != nullptr) {
    const bool into_image = from.image == nullptr;
    const Elements& pixels = into_image ? to : from;
    const Elements& other = into_image ? from : to;
    const bool is_whole = pixels.image->bytes == bytes;
    // Not every driver takes an offset that is no whole number of pixels, of up to 16 bytes.
    if (is_whole && other.first.host == nullptr && other.image == nullptr &&
        other.strides.empty() && other.first.offset % 16 == 0) {
      return CopyImage(stream, *pixels.image, other.first, into_image);
    }
    ASSIGN_OR_RETURN(const Address rows, passage(pixels.image->bytes));
    const Elements part = {rows + pixels.first.offset, pixels.strides};
    if (!into_image || !is_whole) RETURN_IF_ERROR(CopyImage(stream, *pixels.image, rows, false));
    if (!into_image) return EnqueueCopy(stream, dtype, shape, part, to, passage);
    RETURN_IF_ERROR(EnqueueCopy(stream, dtype, shape, from, part, passage));
    return CopyImage(stream, *pixels.image, rows, true);
  }
  if (from.first.block == to.first.block) {
    ASSIGN_OR_RETURN(const Address between, passage(bytes));
    RETURN_IF_ERROR(EnqueueCopy(stream, dtype, shape, from, {between}, passage));
    return EnqueueCopy(stream, dtype, shape, {between}, to, passage);
  }
  return CopyAxes(stream, from.first, to.first, MergeAxes(dtype, shape, from.strides, to.strides));
}

}  // namespace thimble::opencl
