#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>

#include "exporter/dataset_file.h"
#include "ir/status.h"
#include "thimble/runtime.h"
#include "tools/api/no_throw.h"

namespace thimble {
namespace {

using Item = absl::StatusOr<std::optional<TensorMap>>;

// The reader stays one item ahead however large that is, and further only within both of these.
constexpr size_t kMaxItemsAhead = 64;
constexpr int64_t kMaxBytesAhead = 8 << 20;

bool IsLast(const Item& item) { return !item.ok() || !item->has_value(); }

int64_t BytesIn(const Item& item) {
  int64_t bytes = 0;
  if (IsLast(item)) return bytes;
  for (const auto& [name, tensor] : **item) bytes += tensor.byte_size();
  return bytes;
}

}  // namespace

class DatasetReader::State {
 public:
  explicit State(DatasetFile file) : file_(std::move(file)), count_(file_.info().count) {
    for (const auto& [name, dtype, smallest, largest] : file_.info().inputs) {
      inputs_.push_back({name, dtype, smallest, largest});
    }
    inputs_.resize(inputs_.size() - file_.info().labels);
    thread_ = std::thread([this] { ReadAhead(); });
  }

  State(const State&) = delete;
  State& operator=(const State&) = delete;

  ~State() {
    {
      const std::scoped_lock lock(mutex_);
      stopping_ = true;
    }
    changed_.notify_all();
    thread_.join();
  }

  int64_t count() const { return count_; }
  absl::Span<const DatasetInput> inputs() const { return inputs_; }

  Item Next() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return !ready_.empty() || last_; });
    if (ready_.empty()) return last_->ok() ? Item(std::nullopt) : Item(*last_);
    Item item = std::move(ready_.front());
    ready_.pop_front();
    ready_bytes_ -= BytesIn(item);
    changed_.notify_all();
    return item;
  }

 private:
  void ReadAhead() {
    absl::Status last = NoThrow([this] {
      while (true) {
        Item item = file_.Next();
        if (IsLast(item)) return item.status();
        for (const auto& label : absl::MakeSpan(file_.info().inputs).subspan(inputs_.size())) {
          (*item)->erase(label.name);
        }
        std::unique_lock lock(mutex_);
        ready_bytes_ += BytesIn(item);
        ready_.push_back(std::move(item));
        changed_.notify_all();
        changed_.wait(lock, [this] {
          return stopping_ || (ready_.size() < kMaxItemsAhead && ready_bytes_ < kMaxBytesAhead);
        });
        if (stopping_) return absl::OkStatus();
      }
    });
    const std::scoped_lock lock(mutex_);
    last_ = std::move(last);
    changed_.notify_all();
  }

  DatasetFile file_;  // Only the thread uses it, once that runs.
  int64_t count_;
  std::vector<DatasetInput> inputs_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Item> ready_;
  int64_t ready_bytes_ = 0;
  std::optional<absl::Status> last_;  // How the file ended.
  bool stopping_ = false;
  std::thread thread_;
};

absl::StatusOr<DatasetReader> DatasetReader::Open(const std::string& path) {
  return NoThrow([&]() -> absl::StatusOr<DatasetReader> {
    ASSIGN_OR_RETURN(DatasetFile file, DatasetFile::Open(path));
    return DatasetReader(std::make_unique<State>(std::move(file)));
  });
}

DatasetReader::DatasetReader(std::unique_ptr<State> state) : state_(std::move(state)) {}
DatasetReader::DatasetReader(DatasetReader&&) noexcept = default;
DatasetReader& DatasetReader::operator=(DatasetReader&&) noexcept = default;
DatasetReader::~DatasetReader() = default;

int64_t DatasetReader::count() const { return state_->count(); }
absl::Span<const DatasetInput> DatasetReader::inputs() const { return state_->inputs(); }
int64_t DatasetReader::most_items_held() const {
  int64_t bytes = 1;
  for (const DatasetInput& input : inputs())
    bytes += ByteSize(input.dtype, ElementCount(input.largest));
  // One more passes the limit, and another is being read.
  return std::min(count(), std::min<int64_t>(kMaxItemsAhead, kMaxBytesAhead / bytes) + 2);
}

absl::StatusOr<std::optional<TensorMap>> DatasetReader::Next() { return state_->Next(); }

}  // namespace thimble
