#include "ir/io/npy.h"

#include <sys/resource.h>

#include <csignal>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "ir/io/atomic_file.h"
#include "ir/io/file.h"
#include "ir/io/npz.h"
#include "ir/io/scratch_folder.h"

namespace thimble {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// NumPy wrote these.
std::string Fixture(std::string_view name) { return absl::StrCat("ir/io/testdata/", name); }

Tensor Counting(DType dtype) {
  Tensor tensor = Tensor::Zeros(dtype, {2, 3, 4}).value();
  for (int i = 0; i < 24; ++i) tensor.SetFromDouble(i, i);
  return tensor;
}

// The error for a file of these bytes, which is empty if it reads.
std::string NpyError(std::string_view bytes) {
  const ScratchFolder folder;
  EXPECT_TRUE(WriteFile(folder / "a.npy", bytes).ok());
  return std::string(ReadNpy(folder / "a.npy").status().message());
}

std::string WithHeader(std::string_view descr, std::string_view shape, size_t data_bytes = 0) {
  const std::string text =
      absl::StrCat("{'descr': ", descr, ", 'fortran_order': False, 'shape': ", shape, "}");
  const std::string version_and_length = {1, 0, static_cast<char>(text.size()), 0};
  return absl::StrCat("\x93NUMPY", version_and_length, text, std::string(data_bytes, '\0'));
}

TEST(Npy, ReadsAndWritesTheBytesThatNumPyDoes) {
  const ScratchFolder folder;
  EXPECT_EQ(ReadNpy(Fixture("counting.npy")).value(), Counting(DType::kF32));
  ASSERT_TRUE(WriteNpy(folder / "a.npy", Counting(DType::kF32)).ok());
  EXPECT_EQ(ReadFile(folder / "a.npy").value(), ReadFile(Fixture("counting.npy")).value());
}

TEST(Npy, WidensBFloat16) {
  const ScratchFolder folder;
  ASSERT_TRUE(WriteNpy(folder / "a.npy", Counting(DType::kBF16)).ok());
  EXPECT_EQ(ReadNpy(folder / "a.npy").value(), Counting(DType::kF32));
}

TEST(Npy, MakesEveryTrueByteOne) {
  const ScratchFolder folder;
  ASSERT_TRUE(WriteFile(folder / "a.npy", WithHeader("'|b1'", "(2,)", 1) + "\xff").ok());
  EXPECT_EQ(ReadNpy(folder / "a.npy").value(), Tensor::Of<bool>({2}, {false, true}));
}

TEST(Npy, RefusesEveryCutOfAFile) {
  const std::string whole = ReadFile(Fixture("counting.npy")).value();
  EXPECT_THAT(NpyError(""), HasSubstr("a.npy: is empty"));
  for (size_t size = 1; size < whole.size(); size += 3) {
    EXPECT_THAT(NpyError(whole.substr(0, size)), HasSubstr("a.npy: is cut short")) << size;
  }
  EXPECT_THAT(NpyError(whole + "x"), HasSubstr("is too long"));
}

TEST(Npy, SaysWhatAFileHoldsInstead) {
  EXPECT_EQ(NpyError(WithHeader("'<f4'", "(2L, 1L)", 8)), "");
  EXPECT_THAT(NpyError(WithHeader("'<U3'", "(1,)", 12)), HasSubstr("strings"));
  EXPECT_THAT(NpyError(WithHeader("'<c8'", "(1,)", 8)), HasSubstr("complex"));
  EXPECT_THAT(NpyError(WithHeader("[('a', '<f4')]", "(1,)", 4)), HasSubstr("records"));
  EXPECT_THAT(NpyError(ReadFile(Fixture("stored.npz")).value()), HasSubstr("is a .npz archive"));
  EXPECT_THAT(NpyError("\x80\x04 pickled"), HasSubstr("is a pickle"));
  EXPECT_THAT(NpyError("1, 2, 3"), HasSubstr("is not a .npy array"));
}

TEST(Npy, RefusesImpossibleShapesBeforeAllocating) {
  EXPECT_THAT(NpyError(WithHeader("'<f4'", "(100000000000,)")), HasSubstr("is cut short"));
  for (const char* shape :
       {"(-1,)", "(4294967296, 4294967296)", "(99999999999999999999,)", "(0 0)", "(0", "0"}) {
    EXPECT_THAT(NpyError(WithHeader("'<f4'", shape)), HasSubstr("a.npy: ")) << shape;
  }
}

TEST(Npz, ReadsEveryTypeVersionByteOrderAndLayout) {
  const TensorMap arrays = ReadNpz(Fixture("layouts.npz")).value();
  ASSERT_EQ(arrays.size(), 36);
  for (const auto& [name, tensor] : arrays) {
    // A name starts with NumPy's code for the type, such as `f4`.
    const DType dtype =
        ParseDType(absl::StrCat(name.substr(0, 1), (name[1] - '0') * 8)).value_or(DType::kBool);
    EXPECT_EQ(tensor, Counting(dtype)) << name;
  }
}

TEST(Npz, StreamsSlicesOfEveryTypeVersionByteOrderAndLayout) {
  const TensorMap arrays = ReadNpz(Fixture("layouts.npz")).value();
  for (const int64_t count : {1, 5}) {
    const auto streams = StreamNpz(Fixture("layouts.npz"), count).value();
    for (auto [name, whole] : arrays) {
      for (int64_t i = 0; i < std::min<int64_t>(count, 2); ++i) {
        std::byte* slice = whole.data() + i * whole.byte_size() / 2;
        EXPECT_EQ(streams.at(name)().value(), Tensor::Borrow(whole.dtype(), {3, 4}, slice)) << name;
      }
      EXPECT_FALSE(streams.at(name)().value().has_value()) << name;
    }
  }
  EXPECT_THAT(StreamNpz(Fixture("stored.npz"), 1)->at("/layer/Conv:0")().status().message(),
              HasSubstr("is a scalar"));
}

TEST(Npz, ReadsAnyNameAndAnyShape) {
  const TensorMap expected = {{"/layer/Conv:0", Tensor::Scalar(DType::kF32, 2.5)},
                              {"größe", Tensor::Zeros(DType::kI64, {0, 3}).value()}};
  EXPECT_EQ(ReadNpz(Fixture("stored.npz")).value(), expected);
}

TEST(Npz, ReadsBackWhatItWrites) {
  const ScratchFolder folder;
  TensorMap varied = ReadNpz(Fixture("layouts.npz")).value();
  varied.merge(ReadNpz(Fixture("stored.npz")).value());
  for (const char* name : {"", "a.npy", "../up", "end/", "\xff"}) varied[name] = Tensor();
  for (const TensorMap& tensors : {varied, TensorMap()}) {
    ASSERT_EQ(WriteNpz(folder / "a.npz", tensors), absl::OkStatus());
    EXPECT_EQ(ReadNpz(folder / "a.npz").value(), tensors);
  }
  EXPECT_THAT(folder.List(), ElementsAre("a.npz"));
}

TEST(Npz, NamesAPickledArray) {
  EXPECT_THAT(ReadNpz(Fixture("objects.npz")).status().message(),
              HasSubstr("objects.npz: array 'ragged': holds pickled Python objects"));
}

TEST(Npz, SaysWhatAFileIsInsteadAndWhatToDo) {
  using std::string_literals::operator""s;
  const ScratchFolder folder;
  const std::vector<std::pair<std::string, std::string>> files = {
      {"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer; fetch"},
      {" <!DOCTYPE html>", "HTML page; download"},
      {"PK\x03\x04\0\0\0\0batch/data.pkl"s, "PyTorch checkpoint; load it"},
      {"\x02\0\0\0\0\0\0\0{}"s, "safetensors file"},
      {"\x80\x05 pickled", "pickle; load it"}};
  for (const auto& [bytes, words] : files) {
    ASSERT_TRUE(WriteFile(folder / "a", bytes).ok());
    EXPECT_THAT(ReadNpz(folder / "a").status().message(), HasSubstr(words));
    EXPECT_THAT(ReadNpy(folder / "a").status().message(), HasSubstr(words));
  }
}

TEST(Npz, RefusesABombByItsDirectoryAlone) {
  const ScratchFolder folder;
  const std::string whole = ReadFile(Fixture("layouts.npz")).value();
  // The top bytes of the first entry's size, unpacked and packed.
  for (const auto& [offset, words] : {std::pair(27, "unpacks to more"), {23, "take more bytes"}}) {
    std::string bytes = whole;
    bytes.at(bytes.find("PK\1\2") + offset) = 0x7f;
    ASSERT_TRUE(WriteFile(folder / "a.npz", bytes).ok());
    EXPECT_THAT(ReadNpz(folder / "a.npz").status().message(), HasSubstr(words));
  }
}

TEST(Npz, RefusesDamage) {
  const ScratchFolder folder;
  ASSERT_TRUE(WriteNpz(folder / "a.npz", {{"x", Counting(DType::kU8)}}).ok());
  std::string bytes = ReadFile(folder / "a.npz").value();
  ASSERT_TRUE(WriteFile(folder / "cut.npz", bytes.substr(0, bytes.size() - 10)).ok());
  EXPECT_THAT(ReadNpz(folder / "cut.npz").status().message(), HasSubstr("cut.npz: is not a whole"));
  bytes.at(bytes.find("\x11\x12\x13")) = 0;
  ASSERT_TRUE(WriteFile(folder / "flipped.npz", bytes).ok());
  EXPECT_THAT(StreamNpz(folder / "flipped.npz", 1)->at("x")().status().message(),
              HasSubstr("is damaged"));
  EXPECT_THAT(ReadNpz(folder / "flipped.npz").status().message(), HasSubstr("'x': is damaged"));
}

TEST(Npz, KeepsTheOldFileWhenWritingFails) {
  const ScratchFolder folder;
  ASSERT_TRUE(WriteFile(folder / "a.npz", "old").ok());
  EXPECT_FALSE(WriteNpz(folder / "a.npz", {{std::string("a\0b", 3), Tensor()}}).ok());

  // A limit on file sizes stands in for a full disk.
  rlimit original = {};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &original), 0);
  const rlimit small = {100, original.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &small), 0);
  const absl::Status status = WriteNpz(folder / "a.npz", {{"x", Counting(DType::kF64)}});
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &original), 0);

  EXPECT_THAT(status.message(), HasSubstr("a.npz: cannot write"));
  EXPECT_EQ(ReadFile(folder / "a.npz").value(), "old");
  EXPECT_THAT(folder.List(), ElementsAre("a.npz"));
}

}  // namespace
}  // namespace thimble
