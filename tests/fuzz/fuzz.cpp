#include "tests/fuzz/fuzz.hpp"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <set>

#include <sys/mman.h>

#include "costdb/checked_key.hpp"
#include "costdb/columns.hpp"
#include "costdb/prediction/work.hpp"
#include "graph/error.hpp"
#include "graph/memory_plan.hpp"
#include "graph/recipe.hpp"

namespace opcost::fuzz {
namespace {

/// Larger models find nothing more, and take the time of many small ones.
constexpr size_t kMostNodes = 64;

void require(bool holds, const std::string& what) {
  if (!holds) throw std::logic_error(what);
}

/// For work on what was accepted before.
template <class Work>
void never_rejected(Work work) {
  try {
    work();
  } catch (const Error& error) {
    require(false, error.what());
  }
}

std::set<std::string> keys_of(const Program& program) {
  std::set<std::string> keys;
  for (const KeyedProblem& keyed : program.problems) keys.insert(keyed.key);
  return keys;
}

}  // namespace

std::string file_with(std::string_view bytes) {
  static const std::string path = fmt::format("/proc/self/fd/{}", memfd_create("input", 0));
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

void use(const Problem& problem) {
  const Work work = describe(problem, Gpu{}, Cache::warm);
  require(std::ranges::all_of(work.point, [](float x) { return std::isfinite(x); }) &&
              std::isfinite(combine(work.floor_us)) && problem.bytes() > 0,
          "not finite: " + to_key(problem));
  columns_of(problem);
}

void use(const Program& program) {
  for (const KeyedProblem& keyed : program.problems) {
    use(keyed.problem);
    never_rejected([&] { parse_checked_key(keyed.key); });
  }
}

void use(const Model& model) {
  if (model.nodes.size() > kMostNodes) return;
  const std::vector<Program> programs =
      programs_of({model, true, model.mode == Mode::train ? Optimizer::adam : Optimizer::none});
  for (const Program& program : programs) {
    use(program);
    itemize_memory(program);
  }
  const std::string yaml = to_yaml(model);
  never_rejected([&] {
    require(keys_of(lower(parse_model(yaml, "converted"), {})) == keys_of(lower(model, {})),
            "other keys: " + yaml);
  });
}

}  // namespace opcost::fuzz

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  try {
    opcost::fuzz::read({data, size});
  } catch (const opcost::Error&) {
    // A refusal is a right answer.
  }
  return 0;
}
