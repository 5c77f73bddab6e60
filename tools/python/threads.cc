// The GIL, forks, and the interpreter's exit.

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <thread>

#include "absl/strings/str_cat.h"
#include "tools/python/parts.h"

namespace thimble::python {
namespace {

// How long a fork waits for other threads to leave the library. They cannot come back in, since
// the thread that forks holds the GIL.
constexpr std::chrono::seconds kForkPatience(2);

constexpr std::string_view kForkRemedy =
    "; start processes with multiprocessing's method 'spawn' or 'forkserver' instead";

std::atomic<int> threads_in_library = 0;
thread_local bool in_library = false;

// Written with the GIL held, or in a child that has one thread.
std::atomic<int> fork_count = 0;
bool forked_while_busy = false;
std::optional<int> opencl_fork_count;

void SetInLibrary(bool inside) {
  if (std::exchange(in_library, inside) != inside) threads_in_library += inside ? 1 : -1;
}

// While the interpreter exits, it ends a daemon thread that asks for the GIL by unwinding its
// stack, which would abort the process at the first destructor. Such a thread sleeps instead.
template <typename Function>
auto TakeGilOrSleep(const Function& take) {
  try {
    return take();
  } catch (...) {
    while (true) pause();
  }
}

void BeforeFork() {
  const auto deadline = std::chrono::steady_clock::now() + kForkPatience;
  while (threads_in_library > (in_library ? 1 : 0) && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
}

void InForkedChild() {
  const int own = in_library ? 1 : 0;
  forked_while_busy |= threads_in_library.exchange(own) > own;
  ++fork_count;
}

}  // namespace

void InitForks() {
  if (pthread_atfork(BeforeFork, nullptr, InForkedChild) != 0) throw std::bad_alloc();
}

int ForkCount() { return fork_count; }

void UseOpenCl() {
  if (!opencl_fork_count) opencl_fork_count = ForkCount();
  if (*opencl_fork_count == ForkCount()) return;
  Raise(absl::FailedPreconditionError(absl::StrCat(
      "OpenCL cannot be used in the forked child of a process that has used it", kForkRemedy)));
}

void RaiseForked(std::string_view what) {
  Raise(absl::FailedPreconditionError(absl::StrCat(
      "this ", what, " belongs to the process from which this one was forked; make another here")));
}

WithoutGil::WithoutGil() {
  if (forked_while_busy) {
    Raise(absl::FailedPreconditionError(
        absl::StrCat("this process was forked while another thread was in a long call of Thimble's",
                     kForkRemedy)));
  }
  SetInLibrary(true);
  thread_ = PyEval_SaveThread();
}

WithoutGil::~WithoutGil() {
  SetInLibrary(false);
  TakeGilOrSleep([&] { PyEval_RestoreThread(thread_); });
}

WithGil::WithGil() : was_in_library_(in_library) {
  SetInLibrary(false);
  state_ = TakeGilOrSleep(PyGILState_Ensure);
}

WithGil::~WithGil() {
  SetInLibrary(was_in_library_);
  PyGILState_Release(state_);
}

void DestroyWithoutGil(void* object, void (*destroy)(void*)) {
  if (forked_while_busy) return;
  if (Py_IsInitialized() == 0) {
    destroy(object);
    return;
  }
  const WithGil held;  // The caller may have it or not.
  const WithoutGil released;
  destroy(object);
}

std::shared_ptr<const void> KeepAlive(nb::object object) {
  return std::shared_ptr<PyObject>(object.release().ptr(), [](PyObject* kept) {
    if (Py_IsInitialized() == 0) return;
    const WithGil held;
    Py_XDECREF(kept);
  });
}

}  // namespace thimble::python
