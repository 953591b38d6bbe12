#include "tuner/thread_pool.hpp"

#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>
#include <sched.h>

namespace opcost {

size_t core_count() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed)
                                                             : std::thread::hardware_concurrency();
}

struct ThreadPool::Threads : boost::asio::thread_pool {
  using thread_pool::thread_pool;
};

ThreadPool::ThreadPool(size_t threads) : threads_(std::make_unique<Threads>(threads)) {}
ThreadPool::~ThreadPool() { threads_->join(); }

void ThreadPool::post(std::function<void()> work) { boost::asio::post(*threads_, std::move(work)); }

}  // namespace opcost
