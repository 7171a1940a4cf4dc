// One call from Python into the core. It holds the core's lock, and lets go of the interpreter while it
// waits for that lock and once it has worked for a while.
//
// Most calls take under a microsecond. Letting go for those would cost more than they do, since another
// thread may then keep the interpreter for milliseconds.
#pragma once

#include <nanobind/nanobind.h>

#include <mutex>

#include "base/work.h"

namespace core::python {

class Turn {
 public:
  Turn(std::mutex& mutex, Work& work) : lock_(mutex, std::try_to_lock), work_(work) {
    if (!lock_.owns_lock()) {
      release_interpreter();
      lock_.lock();
    }
    work.start_call();
    work.on_long_call = [this] { release_interpreter(); };
  }

  // Python may end a daemon thread here while it exits, which unwinds the stack.
  ~Turn() noexcept(false) {
    work_.on_long_call = nullptr;
    lock_.unlock();
    take_interpreter();
  }

  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

  // Needed before any Python object is touched. No thread waits for the lock while it has the interpreter.
  void take_interpreter() {
    if (thread_ != nullptr) PyEval_RestoreThread(std::exchange(thread_, nullptr));
  }

 private:
  void release_interpreter() {
    if (thread_ == nullptr) thread_ = PyEval_SaveThread();
  }

  std::unique_lock<std::mutex> lock_;
  Work& work_;
  PyThreadState* thread_ = nullptr;
};

}  // namespace core::python
