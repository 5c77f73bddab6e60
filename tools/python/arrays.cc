// Tensors from and to NumPy's arrays, and from DLPack.

#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <numpy/arrayobject.h>

#include <algorithm>
#include <array>

#include "ir/status.h"
#include "tools/python/parts.h"

namespace thimble::python {
namespace {

// DLPack's codes.
constexpr uint8_t kInt = 0;
constexpr uint8_t kUint = 1;
constexpr uint8_t kFloat = 2;
constexpr uint8_t kBool = 6;
constexpr uint8_t kNoCode = 255;

struct ElementType {
  DType dtype;
  const char* name;  // In NumPy, or else in ml_dtypes.
  uint8_t dlpack;
  int number = NPY_NOTYPE;  // If NumPy has it.
};

// The codes of 4-bit and 2-bit types lie as in ml_dtypes: each in the low bits of a byte.
constexpr auto kElementTypes = std::to_array<ElementType>({
    {DType::kF32, "float32", kFloat, NPY_FLOAT32},
    {DType::kF64, "float64", kFloat, NPY_FLOAT64},
    {DType::kF16, "float16", kFloat, NPY_FLOAT16},
    {DType::kBF16, "bfloat16", 4},
    {DType::kI8, "int8", kInt, NPY_INT8},
    {DType::kI16, "int16", kInt, NPY_INT16},
    {DType::kI32, "int32", kInt, NPY_INT32},
    {DType::kI64, "int64", kInt, NPY_INT64},
    {DType::kU8, "uint8", kUint, NPY_UINT8},
    {DType::kU16, "uint16", kUint, NPY_UINT16},
    {DType::kU32, "uint32", kUint, NPY_UINT32},
    {DType::kU64, "uint64", kUint, NPY_UINT64},
    {DType::kBool, "bool", kBool, NPY_BOOL},
    {DType::kF8E4M3FN, "float8_e4m3fn", 10},
    {DType::kF8E4M3FNUZ, "float8_e4m3fnuz", 11},
    {DType::kF8E5M2, "float8_e5m2", 12},
    {DType::kF8E5M2FNUZ, "float8_e5m2fnuz", 13},
    {DType::kF8E8M0, "float8_e8m0fnu", 14},
    {DType::kF4E2M1, "float4_e2m1fn", kNoCode},
    {DType::kI4, "int4", kNoCode},
    {DType::kU4, "uint4", kNoCode},
    {DType::kI2, "int2", kNoCode},
    {DType::kU2, "uint2", kNoCode},
});
static_assert(kElementTypes.size() == kDTypeCount);

// An array, whose own element type may only stand in for one of the same width.
struct TypedArray {
  nb::object array;
  DType dtype;
};

template <typename T>
nb::object Own(T* result) {
  if (result == nullptr) nb::raise_python_error();
  return nb::steal(reinterpret_cast<PyObject*>(result));
}

PyArrayObject* AsNumpy(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }

PyArray_Descr* Release(nb::object descriptor) {
  return reinterpret_cast<PyArray_Descr*>(descriptor.release().ptr());
}

[[noreturn]] void RaiseAbout(std::string_view name, const absl::Status& status) {
  Raise(WithContext(status, name.empty() ? "" : absl::StrCat("'", name, "'")));
}

DType FindDType(PyArray_Descr* descriptor, std::string_view name) {
  for (const ElementType& type : kElementTypes) {
    if (type.number == descriptor->type_num) return type.dtype;
  }
  // By name, for ml_dtypes, and since `long long` has another number than `long`.
  const auto found =
      nb::cast<std::string>(nb::handle(reinterpret_cast<PyObject*>(descriptor)).attr("name"));
  for (const ElementType& type : kElementTypes) {
    if (type.name == found) return type.dtype;
  }
  RaiseAbout(name, Invalid("the element type ", found, " is not supported"));
}

nb::object Wrap(nb::object descriptor, const Ints& shape, const int64_t* byte_strides, void* data,
                nb::object owner) {
  // With no data, NumPy allocates an empty array of its own.
  nb::object array = Own(PyArray_NewFromDescr(
      &PyArray_Type, Release(std::move(descriptor)), static_cast<int>(shape.size()), shape.data(),
      byte_strides, data, data == nullptr ? 0 : NPY_ARRAY_WRITEABLE, nullptr));
  if (data != nullptr && PyArray_SetBaseObject(AsNumpy(array), owner.release().ptr()) != 0) {
    nb::raise_python_error();
  }
  return array;
}

template <typename T>
nb::object Capsule(std::unique_ptr<T> held) {
  nb::capsule capsule(held.get(), [](void* value) noexcept { delete static_cast<T*>(value); });
  held.release();  // NOLINT(bugprone-unused-return-value): the capsule has it now.
  return capsule;
}

// numpy.from_dlpack would refuse bfloat16 and the 8-bit floats.
template <typename View>
TypedArray FromDlpack(nb::handle value, std::string_view name) {
  auto view = std::make_unique<View>();
  if (!nb::try_cast(value, *view, /*convert=*/false)) {
    RaiseAbout(name, Invalid("DLPack gives no ", View::ReadOnly ? "" : "writable ",
                             "array in host memory for this ", nb::inst_name(value).c_str()));
  }
  const nb::dlpack::dtype given = view->dtype();
  const auto type = std::ranges::find_if(kElementTypes, [&](const ElementType& each) {
    return each.dlpack == given.code && BitWidth(each.dtype) == given.bits && given.lanes == 1;
  });
  if (type == kElementTypes.end()) {
    RaiseAbout(name, Invalid("DLPack's element type ", +given.code, " of ", +given.bits,
                             " bits is not supported"));
  }
  Ints shape;
  Ints strides;
  for (size_t axis = 0; axis < view->ndim(); ++axis) {
    shape.push_back(static_cast<int64_t>(view->shape(axis)));
    strides.push_back(view->stride(axis) * ByteSize(type->dtype));
  }
  const int stand_in = given.bits == 8 ? NPY_UINT8 : NPY_UINT16;
  void* data = const_cast<void*>(static_cast<const void*>(view->data()));
  return {Wrap(Own(PyArray_DescrFromType(type->number == NPY_NOTYPE ? stand_in : type->number)),
               shape, strides.data(), data, Capsule(std::move(view))),
          type->dtype};
}

TypedArray FromNumpy(nb::object array, std::string_view name) {
  const DType dtype = FindDType(PyArray_DESCR(AsNumpy(array)), name);
  return {std::move(array), dtype};
}

nb::object Convert(nb::handle value, std::optional<DType> wanted) {
  nb::object array = Own(PyArray_FromAny(value.ptr(), nullptr, 0, 0, 0, nullptr));
  PyObject* given = value.ptr();
  if (!wanted || !(PyList_Check(given) || PyTuple_Check(given) || PyFloat_CheckExact(given) ||
                   PyLong_CheckExact(given))) {
    return array;
  }
  // A fraction is never cut to an integer, nor a number to a truth value.
  const char kind = PyArray_DESCR(AsNumpy(array))->kind;
  const bool integers = kind == 'i' || kind == 'u';
  const bool fits = PyArray_SIZE(AsNumpy(array)) == 0 || (integers && IsInteger(*wanted)) ||
                    ((integers || kind == 'f') && IsFloat(*wanted));
  if (!fits) return array;
  return Own(
      PyArray_FromAny(given, Release(ToNumpyDType(*wanted)), 0, 0, NPY_ARRAY_FORCECAST, nullptr));
}

Tensor Share(TypedArray typed, std::string_view name) {
  PyArrayObject* array = AsNumpy(typed.array);
  Ints shape(PyArray_DIMS(array), PyArray_DIMS(array) + PyArray_NDIM(array));
  if (shape.size() > kMaxRank || PyArray_SIZE(array) == 0 || PyArray_SIZE(array) > kMaxElements) {
    if (const absl::Status status = CheckShape(ToShape(shape)); !status.ok()) {
      RaiseAbout(name, status);
    }
  }
  return Tensor::Borrow(typed.dtype, std::move(shape), PyArray_DATA(array),
                        KeepAlive(std::move(typed.array)));
}

// That of a thimble.Tensor or an OrtValue.
std::optional<Tensor> HeldTensor(nb::handle value) {
  const nb::object held = nb::getattr(value, "_tensor", value);
  return nb::isinstance<Tensor>(held) ? std::optional(nb::cast<Tensor>(held)) : std::nullopt;
}

}  // namespace

void InitArrays() {
  if (PyArray_ImportNumPyAPI() != 0) nb::raise_python_error();
}

Tensor ToTensor(nb::handle value, std::string_view name, std::optional<DType> wanted) {
  TypedArray typed;
  if (PyArray_Check(value.ptr())) {
    typed = FromNumpy(nb::borrow(value), name);
  } else if (std::optional<Tensor> held = HeldTensor(value)) {
    return *std::move(held);
  } else if (nb::hasattr(value, "__dlpack__") || PyCapsule_CheckExact(value.ptr())) {
    typed = FromDlpack<nb::ndarray<nb::ro, nb::device::cpu>>(value, name);
  } else {
    typed = FromNumpy(Convert(value, wanted), name);
  }
  if (!PyArray_ISCARRAY_RO(AsNumpy(typed.array))) {
    typed.array = Own(PyArray_CheckFromAny(typed.array.ptr(), nullptr, 0, 0,
                                           NPY_ARRAY_CARRAY_RO | NPY_ARRAY_NOTSWAPPED, nullptr));
  }
  return Share(std::move(typed), name);
}

Tensor ToWritableTensor(nb::handle value, std::string_view name) {
  const bool is_numpy = PyArray_Check(value.ptr());
  if (std::optional<Tensor> held = is_numpy ? std::nullopt : HeldTensor(value)) {
    return *std::move(held);
  }
  TypedArray typed = is_numpy ? FromNumpy(nb::borrow(value), name)
                              : FromDlpack<nb::ndarray<nb::device::cpu>>(value, name);
  if (!PyArray_ISCARRAY(AsNumpy(typed.array))) {
    RaiseAbout(name, Invalid("an array that is written in place must be writable, contiguous, "
                             "aligned and in native byte order"));
  }
  return Share(std::move(typed), name);
}

TensorMap ToTensorMap(nb::handle mapping) {
  if (!nb::hasattr(mapping, "keys")) {
    nb::raise_type_error("expected a mapping from names to arrays, but got %s",
                         nb::inst_name(mapping).c_str());
  }
  TensorMap tensors;
  for (const nb::handle key : mapping.attr("keys")()) {
    std::string name;
    if (!nb::try_cast(key, name)) {
      nb::raise_type_error("expected a name, but got %s", nb::repr(key).c_str());
    }
    tensors[name] = ToTensor(nb::object(mapping[key]), name);
  }
  return tensors;
}

Array ToArray(Tensor tensor) {
  std::byte* data = Ok(tensor.HostData());
  auto held = std::make_unique<Tensor>(std::move(tensor));
  const Tensor& kept = *held;
  const Ints strides = kept.is_dense() ? Ints() : kept.byte_strides();
  nb::object descriptor = ToNumpyDType(kept.dtype());
  const nb::object owner = Capsule(std::move(held));
  return nb::steal<Array>(Wrap(std::move(descriptor), kept.shape(),
                               strides.empty() ? nullptr : strides.data(), data, owner)
                              .release());
}

nb::typed<nb::dict, nb::str, Array> ToArrays(const TensorMap& tensors) {
  nb::dict arrays;
  for (const auto& [name, tensor] : tensors) arrays[Text(name)] = ToArray(tensor);
  return arrays;
}

DType ToDType(nb::handle dtype) {
  PyArray_Descr* descriptor = nullptr;
  if (PyArray_DescrConverter(dtype.ptr(), &descriptor) == NPY_FAIL) nb::raise_python_error();
  const nb::object owned = Own(descriptor);
  return FindDType(descriptor, "");
}

nb::object ToNumpyDType(DType dtype) {
  const ElementType& type = *std::ranges::find(kElementTypes, dtype, &ElementType::dtype);
  if (type.number != NPY_NOTYPE) return Own(PyArray_DescrFromType(type.number));
  const nb::object package = nb::steal(PyImport_ImportModule("ml_dtypes"));
  if (!package.is_valid()) {
    nb::python_error cause;
    nb::raise_from(cause, PyExc_ImportError, "NumPy has no type %s; install ml_dtypes", type.name);
  }
  return nb::module_::import_("numpy").attr("dtype")(package.attr(type.name));
}

}  // namespace thimble::python
