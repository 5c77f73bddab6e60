#include "thimble/dump.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <list>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "ir/io/atomic_file.h"
#include "ir/status.h"
#include "tools/api/dump_graphs.h"
#include "tools/api/no_throw.h"

namespace thimble {
namespace {

constexpr const char* kDumpVariable = "THIMBLE_DUMP_CONFIG";
constexpr std::string_view kPathKey = "common_dump_settings.path";

// The graphs and the writers of one dump. Thread-safe.
class OpenDump {
 public:
  OpenDump(DumpConfig config, Dumper::Listener listener)
      : context_(std::make_shared<DumpContext>(std::move(config), std::move(listener))) {}

  DumpContext& context() const { return *context_; }

  // Null if the device does not dump.
  absl::StatusOr<std::shared_ptr<DumpFolder>> NewGraph(const Device& device,
                                                       std::optional<int64_t> rank) {
    const DumpConfig& config = context_->config();
    const int64_t id = rank.value_or(device.index());
    if (config.mode == DumpConfig::Mode::kOff) return nullptr;
    if (config.devices && std::ranges::count(*config.devices, id) == 0) {
      if (!rank) context_->Warn(absl::StrCat("device ", id, " is not in 'support_device'"));
      return nullptr;
    }
    const std::scoped_lock lock(graphs_mutex_);
    const DumpInfo info = {.net_name = config.net_name,
                           .is_asynchronous = config.mode == DumpConfig::Mode::kAsynchronous,
                           .device_id = id,
                           .graph = graphs_[id],
                           .target = std::string(device.target().name()),
                           .device = device.description()};
    ASSIGN_OR_RETURN(auto folder, WithContext(DumpFolder::Open(context_, info), kPathKey));
    ++graphs_[id];
    return folder;
  }

  // An executable keeps its graph while it lives.
  absl::StatusOr<std::shared_ptr<DumpFolder>> GraphOf(const std::shared_ptr<const Program>& program,
                                                      const Device& device) {
    const std::scoped_lock lock(executables_mutex_);
    executables_.remove_if([](const Known& known) { return known.program.expired(); });
    for (const Known& known : executables_) {
      if (known.program.lock() == program && known.device == device.index()) return known.folder;
    }
    ASSIGN_OR_RETURN(auto folder, NewGraph(device, std::nullopt));
    executables_.push_back({program, device.index(), folder});
    return folder;
  }

  void AddWriter(const std::shared_ptr<DumpWriter>& writer) {
    const std::scoped_lock lock(writers_mutex_);
    std::erase_if(writers_, [](const auto& known) { return known.expired(); });
    writers_.push_back(writer);
  }

  absl::Status Flush() {
    std::unique_lock lock(writers_mutex_);
    const std::vector<std::weak_ptr<DumpWriter>> writers = writers_;
    lock.unlock();
    for (const auto& known : writers) {
      if (const auto writer = known.lock()) writer->Flush();
    }
    return context_->Check();
  }

 private:
  struct Known {
    std::weak_ptr<const Program> program;
    int device;
    std::shared_ptr<DumpFolder> folder;
  };

  const std::shared_ptr<DumpContext> context_;
  std::mutex graphs_mutex_;
  std::map<int64_t, int64_t> graphs_;  // How many each device has.
  std::mutex executables_mutex_;
  std::list<Known> executables_;
  std::mutex writers_mutex_;
  std::vector<std::weak_ptr<DumpWriter>> writers_;
};

// So that a later change of the working folder does not move the dump.
absl::StatusOr<DumpConfig> WithAbsolutePath(DumpConfig config) {
  RETURN_IF_ERROR(config.Check());
  std::error_code error;
  config.path = std::filesystem::absolute(config.path, error);
  RETURN_IF_ERROR(absl::ErrnoToStatus(error.value(), kPathKey));
  return config;
}

absl::Status CheckWritable(const std::filesystem::path& folder) {
  RETURN_IF_ERROR(MakeFolder(folder));
  return AtomicFile::Create(folder / ".probe").status();
}

}  // namespace

struct DumperState {
  static const DumperState& Of(const Dumper& dumper) { return *dumper.state_; }
  static std::shared_ptr<Dumper> Wrap(DumperState state) {
    return std::shared_ptr<Dumper>(new Dumper(std::make_shared<DumperState>(std::move(state))));
  }

  std::shared_ptr<OpenDump> dump;
  // Set for a session or a trainer, and then null if it does not dump.
  std::optional<std::shared_ptr<DumpFolder>> graph;
};

Dumper::Dumper(std::shared_ptr<DumperState> state) : state_(std::move(state)) {}

absl::StatusOr<std::shared_ptr<Dumper>> Dumper::Open(const DumpConfig& config, Listener listener) {
  return NoThrow([&]() -> absl::StatusOr<std::shared_ptr<Dumper>> {
    ASSIGN_OR_RETURN(const DumpConfig resolved, WithAbsolutePath(config));
    auto dump = std::make_shared<OpenDump>(resolved, std::move(listener));
    if (config.mode == DumpConfig::Mode::kOff) {
      dump->context().Warn("nothing is dumped, since no mode has \"enable\": true");
    } else {
      RETURN_IF_ERROR(WithContext(CheckWritable(resolved.path), kPathKey));
      if (config.kernels && config.kernels->empty()) dump->context().Warn("'kernels' is empty");
    }
    return DumperState::Wrap({std::move(dump)});
  });
}

absl::StatusOr<std::shared_ptr<Dumper>> Dumper::Open(const std::string& config_path,
                                                     Listener listener) {
  return NoThrow([&]() -> absl::StatusOr<std::shared_ptr<Dumper>> {
    ASSIGN_OR_RETURN(const DumpConfig config, DumpConfig::Load(config_path));
    return WithContext(Open(config, std::move(listener)), config_path);
  });
}

absl::StatusOr<std::shared_ptr<Dumper>> Dumper::FromEnvironment() {
  const auto open = []() -> absl::StatusOr<std::shared_ptr<Dumper>> {
    const char* const path = std::getenv(kDumpVariable);  // NOLINT(concurrency-mt-unsafe)
    if (path == nullptr || *path == '\0') return Off();
    ASSIGN_OR_RETURN(DumpConfig config, DumpConfig::Load(path));
    ASSIGN_OR_RETURN(config, WithAbsolutePath(std::move(config)));
    static std::mutex mutex;
    static std::vector<std::shared_ptr<Dumper>> opened;
    const std::scoped_lock lock(mutex);
    for (const std::shared_ptr<Dumper>& dumper : opened) {
      if (dumper->config() == config) return dumper;
    }
    ASSIGN_OR_RETURN(auto dumper, WithContext(Open(config), path));
    return opened.emplace_back(std::move(dumper));
  };
  return WithContext(NoThrow(open), kDumpVariable);
}

std::shared_ptr<Dumper> Dumper::Off() {
  return DumperState::Wrap(
      {std::make_shared<OpenDump>(DumpConfig{.mode = DumpConfig::Mode::kOff}, nullptr)});
}

const DumpConfig& Dumper::config() const { return state_->dump->context().config(); }

absl::Status Dumper::Flush() {
  return NoThrow([&] { return state_->dump->Flush(); });
}

std::optional<std::string> Dumper::first_non_finite() const {
  return state_->dump->context().first_non_finite();
}

absl::StatusOr<std::shared_ptr<Dumper>> DumpAsOneGraph(std::shared_ptr<Dumper> given,
                                                       const Device& device,
                                                       std::optional<int64_t> rank) {
  if (given == nullptr) {
    ASSIGN_OR_RETURN(given, Dumper::FromEnvironment());
  }
  const std::shared_ptr<OpenDump>& dump = DumperState::Of(*given).dump;
  ASSIGN_OR_RETURN(auto graph, dump->NewGraph(device, rank));
  return DumperState::Wrap({dump, std::move(graph)});
}

absl::StatusOr<std::unique_ptr<DumpRecorder>> RecorderFor(
    std::shared_ptr<Dumper> given, const std::shared_ptr<const Program>& program,
    const Device& device) {
  if (given == nullptr) {
    ASSIGN_OR_RETURN(given, Dumper::FromEnvironment());
  }
  const DumperState& state = DumperState::Of(*given);
  std::shared_ptr<DumpFolder> folder = state.graph.value_or(nullptr);
  if (!state.graph) {
    ASSIGN_OR_RETURN(folder, state.dump->GraphOf(program, device));
  }
  if (folder == nullptr) return nullptr;
  ASSIGN_OR_RETURN(auto recorder, DumpRecorder::Create(std::move(folder), program, device));
  state.dump->AddWriter(recorder->writer());
  return recorder;
}

}  // namespace thimble
