#pragma once

#include <functional>
#include <future>
#include <memory>

namespace opcost {

/// The cores that this process may use.
size_t core_count();

/// Destruction waits for all the work that was posted.
class ThreadPool {
 public:
  explicit ThreadPool(size_t threads);
  ~ThreadPool();

  void post(std::function<void()> work);

  template <class Work>
  auto submit(Work work) {
    auto task = std::make_shared<std::packaged_task<decltype(work())()>>(std::move(work));
    auto result = task->get_future();
    post([task] { (*task)(); });
    return result;
  }

 private:
  struct Threads;
  std::unique_ptr<Threads> threads_;
};

}  // namespace opcost
