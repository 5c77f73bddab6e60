// How files are read: payloads on the wire, external data, and what is no model.
#include <atomic>
#include <filesystem>
#include <fstream>

#include "gtest/gtest.h"
#include "ir/eval/evaluator.h"
#include "ir/io/file.h"
#include "ir/onnx/test_models.h"
#include "ir/random.h"
#include "onnx/onnx_pb.h"

namespace thimble {
namespace {

namespace fs = std::filesystem;

fs::path FreshFolder() {
  fs::path folder =
      fs::path(testing::TempDir()) / testing::UnitTest::GetInstance()->current_test_info()->name();
  fs::remove_all(folder);
  fs::create_directories(folder);
  return folder;
}

void Write(const fs::path& path, std::string_view bytes) {
  std::ofstream(path, std::ios::binary) << bytes;
}

std::string BytesOf(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.data()), static_cast<size_t>(tensor.byte_size())};
}

onnx::ModelProto Proto(std::string_view text) {
  onnx::ModelProto model;
  EXPECT_TRUE(model.ParseFromString(ModelBytes(17, text)));
  return model;
}

// A vector with no elements yet.
onnx::TensorProto FloatVector(const std::string& name, int64_t size) {
  onnx::TensorProto tensor;
  tensor.set_name(name);
  tensor.set_data_type(onnx::TensorProto::FLOAT);
  tensor.add_dims(size);
  return tensor;
}

// A model whose output is its initializer `w`.
std::string ModelOf(const onnx::TensorProto& w) {
  onnx::ModelProto model = Proto("() => (float[n] y) { y = Identity(w) }");
  *model.mutable_graph()->add_initializer() = w;
  return model.SerializeAsString();
}

std::string ExternalModel(const std::vector<std::pair<std::string, std::string>>& entries) {
  onnx::TensorProto w = FloatVector("w", 2);
  w.set_data_location(onnx::TensorProto::EXTERNAL);
  for (const auto& [key, value] : entries) {
    auto& entry = *w.add_external_data();
    entry.set_key(key);
    entry.set_value(value);
  }
  return ModelOf(w);
}

std::vector<Constant> Weights(const Graph& graph) {
  std::vector<Constant> weights;
  for (const Node& node : graph.nodes()) {
    if (node.op == Op::kConstant && !node.attributes.GetConstant("value").is_literal()) {
      weights.push_back(node.attributes.GetConstant("value"));
    }
  }
  return weights;
}

// The key and length of a length-delimited field.
std::string FieldHeader(uint64_t field, uint64_t length) {
  std::string bytes;
  for (uint64_t number : {field << 3 | 2, length}) {
    for (; number >= 0x80; number >>= 7) bytes += static_cast<char>(number | 0x80);
    bytes += static_cast<char>(number);
  }
  return bytes;
}

// What comes before the `length` bytes of `field` of `tensor`, as a further initializer of a model.
std::string InitializerHeader(const onnx::TensorProto& tensor, int field, uint64_t length) {
  std::string bytes = tensor.SerializeAsString() + FieldHeader(field, length);
  bytes = FieldHeader(5, bytes.size() + length) + bytes;
  return FieldHeader(7, bytes.size() + length) + bytes;
}

class CountingSource : public ByteSource {
 public:
  explicit CountingSource(std::shared_ptr<const ByteSource> inner) : inner_(std::move(inner)) {}
  const std::string& name() const override { return inner_->name(); }
  int64_t size() const override { return inner_->size(); }
  absl::Status Read(int64_t offset, absl::Span<std::byte> destination) const override {
    bytes_read_ += std::ssize(destination);
    return inner_->Read(offset, destination);
  }
  int64_t bytes_read() const { return bytes_read_; }

 private:
  std::shared_ptr<const ByteSource> inner_;
  mutable std::atomic<int64_t> bytes_read_ = 0;
};

TEST(OnnxFiles, LargePayloadsStayInTheFile) {
  const Tensor values = Counting({5000});
  onnx::TensorProto raw = FloatVector("w", 5000);
  raw.set_raw_data(BytesOf(values));
  onnx::TensorProto floats = FloatVector("w", 5000);
  onnx::TensorProto doubles = FloatVector("w", 5000);
  doubles.set_data_type(onnx::TensorProto::DOUBLE);
  for (const float value : values.values<float>()) {
    floats.add_float_data(value);
    doubles.add_double_data(value);
  }
  for (const onnx::TensorProto& w : {raw, floats, doubles}) {
    const absl::StatusOr<Graph> graph = ImportBytes(ModelOf(w));
    ASSERT_TRUE(graph.ok()) << graph.status();
    const Constant weight = Weights(*graph).at(0);
    EXPECT_EQ(weight.name(), "w");
    EXPECT_NE(weight.source(), nullptr);
    EXPECT_EQ(weight.Load()->GetAsDouble(4999), 4999);
  }
}

TEST(OnnxFiles, LargeConstantsInBranchesAndFunctionsAreDistinctWeights) {
  onnx::ModelProto model = Proto(R"(() => (float[n] y) {
      yes = Constant<value = bool {1}>()
      a = If<then_branch = t() => (float[n] c) { c = Constant<value = float {0}>() },
             else_branch = e() => (float[n] c) { c = Constant<value = float {0}>() }>(yes)
      b = If<then_branch = t() => (float[n] c) { c = Constant<value = float {0}>() },
             else_branch = e() => (float[n] c) { c = Constant<value = float {0}>() }>(yes)
      f = local.Table()
      y = Sum(a, b, f)
    }
    <domain: "local", opset_import: ["" : 17]>
    Table () => (c) { c = Constant<value = float {0}>() })");
  const auto fill = [](onnx::NodeProto& constant, float value) {
    onnx::TensorProto& tensor = *constant.mutable_attribute(0)->mutable_t() = FloatVector("", 1000);
    tensor.set_raw_data(BytesOf(F32({1000}, std::vector<float>(1000, value))));
  };
  const auto branch = [&](int node) {
    return model.mutable_graph()->mutable_node(node)->mutable_attribute(0)->mutable_g();
  };
  fill(*branch(1)->mutable_node(0), 1);
  fill(*branch(2)->mutable_node(0), 20);
  fill(*model.mutable_functions(0)->mutable_node(0), 300);
  const absl::StatusOr<Graph> graph = ImportBytes(model.SerializeAsString());
  ASSERT_TRUE(Gives(graph, {}, {F32({1000}, std::vector<float>(1000, 321))}));
  std::set<std::string> names;
  for (const Constant& weight : Weights(*graph)) {
    EXPECT_NE(weight.source(), nullptr);
    names.insert(weight.name());
  }
  EXPECT_EQ(names.size(), 3);
}

TEST(OnnxFiles, JoinsFloatDataThatComesInPieces) {
  const std::string all = BytesOf(Counting({1000}));
  const std::string second = FieldHeader(4, 2000) + all.substr(2000);
  std::string tensor = FloatVector("w", 1000).SerializeAsString();
  tensor += FieldHeader(4, 2000) + all.substr(0, 2000) + second;
  const std::string initializer = FieldHeader(5, std::ssize(tensor)) + tensor;
  const std::string model = ModelBytes(17, "() => (float[n] y) { y = Identity(w) }") +
                            FieldHeader(7, std::ssize(initializer)) + initializer;
  EXPECT_TRUE(Gives(ImportBytes(model), {}, {Counting({1000})}));
}

TEST(OnnxFiles, ImportsAFileOfFiveGigabytesThroughASmallWindow) {
  constexpr int64_t kGap = int64_t{5} << 30;
  const std::string path = FreshFolder() / "large.onnx";
  {
    // Protobuf merges the three pieces of the graph. The gap takes no room on the disk.
    std::ofstream file(path, std::ios::binary);
    file << ModelBytes(17, "() => (float[n] huge, float[n] y) { y = Identity(last) }")
         << InitializerHeader(FloatVector("huge", kGap / 4), 9, kGap);
    file.seekp(kGap, std::ios::cur);
    file << InitializerHeader(FloatVector("last", 1000), 9, 4000) << BytesOf(Counting({1000}));
  }
  const auto source = std::make_shared<CountingSource>(OpenFile(path).value());
  const absl::StatusOr<Graph> graph = ImportOnnx(source);
  ASSERT_TRUE(graph.ok()) << graph.status();
  EXPECT_LT(source->bytes_read(), 100 << 10);
  EXPECT_EQ(graph->shape(graph->outputs[0].value), Shape{kGap / 4});
  EXPECT_EQ(EvaluateConstant(*graph, graph->outputs[1].value).value(), Counting({1000}));
  EXPECT_EQ(ReadOnnxInfo(path)->weight_bytes, kGap + 4000);
  fs::remove(path);
}

TEST(OnnxFiles, ReadsExternalDataThroughTheLinksOfACache) {
  const fs::path folder = FreshFolder();
  fs::create_directories(folder / "blobs");
  fs::create_directories(folder / "snapshot");
  Write(folder / "blobs/1", ExternalModel({{"location", "w.data"}, {"offset", "12"}}));
  Write(folder / "blobs/2", BytesOf(Counting({6})));
  fs::create_symlink("../blobs/1", folder / "snapshot/model.onnx");
  fs::create_symlink("../blobs/2", folder / "snapshot/w.data");
  EXPECT_TRUE(Gives(ImportOnnx(folder / "snapshot/model.onnx"), {}, {F32({2}, {3, 4})}));
}

TEST(OnnxFiles, RefusesBadExternalData) {
  const fs::path folder = FreshFolder();
  fs::create_directories(folder / "inner");
  Write(folder / "outer.data", BytesOf(Counting({4})));
  Write(folder / "inner/w.data", BytesOf(Counting({4})));
  const auto import = [&](const std::vector<std::pair<std::string, std::string>>& entries) {
    Write(folder / "inner/model.onnx", ExternalModel(entries));
    return ImportOnnx(folder / "inner/model.onnx").status();
  };
  const std::pair<std::string, std::string> good = {"location", "w.data"};
  EXPECT_TRUE(import({good, {"offset", "8"}, {"length", "8"}}).ok());
  EXPECT_TRUE(Says(import({{"location", "../outer.data"}}), {"'w'", "relative path"}));
  EXPECT_TRUE(Says(import({{"location", folder / "outer.data"}}), {"'w'", "relative path"}));
  EXPECT_TRUE(Says(import({}), {"'w'", "relative path"}));
  Write(folder / "inner/pointer", "version https://git-lfs.github.com/spec/v1\n");
  EXPECT_TRUE(Says(import({{"location", "pointer"}}), {"pointer: is a Git LFS pointer"}));
  EXPECT_TRUE(Says(import({{"location", "absent.data"}}), {"'w'", "absent.data"}));
  EXPECT_TRUE(Says(import({good, {"offset", "9"}}), {"'w'", "outside", "16 bytes"}));
  EXPECT_TRUE(Says(import({good, {"offset", "-1"}}), {"'w'", "outside"}));
  EXPECT_TRUE(Says(import({good, {"offset", "9223372036854775807"}}), {"'w'", "outside"}));
  EXPECT_TRUE(Says(import({good, {"offset", "x"}}), {"'w'", "not a number"}));
  EXPECT_TRUE(Says(import({good, {"length", "4"}}), {"'w'", "takes 8 bytes"}));
}

TEST(OnnxFiles, RefusesATensorWhoseElementsDoNotFitItsType) {
  for (const int size : {3, 3000}) {
    onnx::TensorProto w = FloatVector("w", size + 1);
    for (int i = 0; i < size; ++i) w.add_float_data(1);
    EXPECT_TRUE(Says(ImportBytes(ModelOf(w)).status(), {"initializer 'w'", "bytes"}));
    w.set_dims(0, size);
    w.set_data_type(onnx::TensorProto::INT32);
    EXPECT_TRUE(Says(ImportBytes(ModelOf(w)).status(), {"initializer 'w'"}));
  }
  EXPECT_TRUE(Says(ImportBytes(ModelOf(FloatVector("w", -1))).status(), {"'w'", "negative"}));
  EXPECT_TRUE(Says(ImportBytes(ModelOf(FloatVector("w", 1LL << 62))).status(), {"'w'", "limit"}));
}

TEST(OnnxFiles, SaysWhatAFileIsInstead) {
  using std::string_literals::operator""s;
  const std::vector<std::pair<std::string, std::string_view>> files = {
      {"", "empty"},
      {"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "Git LFS"},
      {"\n<!DOCTYPE html>\n<html></html>", "HTML"},
      {"PK\x03\x04\0\0\0\0archive/data.pkl"s, "PyTorch"},
      {"\x02\0\0\0\0\0\0\0{}"s, "safetensors"},
      {"just some words\n", "not a valid ONNX model"},
      {FloatVector("w", 0).SerializeAsString(), "not a valid ONNX model"}};
  for (const auto& [bytes, kind] : files) {
    EXPECT_TRUE(Says(ImportBytes(bytes).status(), {"model.onnx", kind}));
  }
  EXPECT_TRUE(Says(ImportOnnx(FreshFolder() / "absent.onnx").status(), {"absent.onnx"}));
}

std::string SmallNetwork() {
  onnx::ModelProto model = Proto(R"((float[n, 1, 4, 4] x) => (float[n, 2] y)
    <float[2, 1, 2, 2] w = {1, 2, 3, 4, 5, 6, 7, 8}, int64[1] rest = {-1}, int64[1] axis = {1}> {
      c = Conv<pads = [1, 0, 0, 1], strides = [2, 2]>(x, w)
      p = MaxPool<kernel_shape = [2, 2], ceil_mode = 1>(c)
      n = Shape<end = 1>(p)
      s = Concat<axis = 0>(n, rest)
      r = Reshape(p, s)
      t = CumSum(r, axis)
      y = Softmax<axis = -1>(t)
    })");
  model.mutable_opset_import()->RemoveLast();
  return model.SerializeAsString();
}

TEST(OnnxFiles, RefusesAFileCutAnywhere) {
  const std::string whole = SmallNetwork();
  ASSERT_TRUE(ImportBytes(whole).ok());
  for (size_t size = 0; size < whole.size(); ++size) {
    EXPECT_TRUE(Says(ImportBytes(whole.substr(0, size)).status(), {"model.onnx"})) << size;
  }
  EXPECT_TRUE(Says(ImportBytes(whole.substr(0, whole.size() / 2)).status(), {"cut short"}));
}

TEST(OnnxFiles, ADamagedFileGivesAnErrorOrASoundGraph) {
  const std::string whole = SmallNetwork();
  Random random(1);
  for (int trial = 0; trial < 3000; ++trial) {
    std::string bytes = whole;
    bytes[random.Bits() % bytes.size()] =
        static_cast<char>(random.Int(0, trial % 2 == 0 ? 7 : 255));
    const absl::Status status = ImportBytes(bytes).status();
    EXPECT_TRUE(status.ok() || Says(status, {"model.onnx"})) << trial;
  }
}

TEST(OnnxFiles, RefusesMessagesThatNestWithoutEnd) {
  std::string graph;
  for (int depth = 0; depth < 1000; ++depth) {
    for (const int field : {6, 5, 1}) graph.insert(0, FieldHeader(field, graph.size()));
  }
  EXPECT_TRUE(Says(ImportBytes(FieldHeader(7, graph.size()) + graph).status(), {"nest"}));
}

TEST(OnnxFiles, GivesEachUnnamedSizeASymbolOfItsOwn) {
  onnx::ModelProto model = Proto("(float[?, ?, x_dim0, 1] x) => (float[] y) { y = Relu(x) }");
  auto& type = *model.mutable_graph()->mutable_input(0)->mutable_type()->mutable_tensor_type();
  type.mutable_shape()->mutable_dim(3)->set_dim_value(-1);
  EXPECT_TRUE(Gives(ImportBytes(model.SerializeAsString()), {Counting({1, 2, 3, 4})},
                    {Counting({1, 2, 3, 4})}));
}

}  // namespace
}  // namespace thimble
