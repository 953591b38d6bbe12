#include "tools/cli/fleet.hpp"

#include <csignal>
#include <fstream>

#include <nlohmann/json.hpp>

#include "costdb/store.hpp"
#include "tools/cli/output.hpp"
#include "tuner/files.hpp"

namespace opcost {
namespace {

namespace fs = std::filesystem;

/// The longest that --time-limit takes.
constexpr double kForeverS = 1e9;

/// The options of a shard that runs in a copy of the folder. The nodes need not see the user's files: each
/// model goes as YAML, with its sizes worked out and without its weights.
Names pack(const Options& options, const std::vector<Model>& models, const fs::path& folder) {
  Names words;
  for (const auto& [option, value] : {std::pair("--dtype", options.dtype),
                                      {"--mode", options.mode},
                                      {"--layout", options.layout},
                                      {"--cache", options.cache_state},
                                      {"--optimize", options.optimize},
                                      {"--optimizer", options.optimizer},
                                      {"--effort", options.effort},
                                      {"--cudnn", options.cudnn_folder}}) {
    if (!value.empty()) words.insert(words.end(), {option, value});
  }
  if (options.force) words.emplace_back("--force");
  if (!options.ops_file.empty()) {
    fs::copy_file(options.ops_file, folder / "ops.jsonl");
    words.insert(words.end(), {"--ops", "ops.jsonl"});
  }
  for (size_t i = 0; i < models.size(); ++i)
    write_output(folder / words.emplace_back(fmt::format("{}.yaml", i)), to_yaml(models[i]));
  return words;
}

bool succeeds(Names command) {
  // A driver that outlived opcost would keep the cluster's GPUs.
  command.insert(command.begin(), {"setpriv", "--pdeathsig", "KILL", "--"});
  Process child(std::move(command));
  // Ctrl-C reaches the child too, whose end is waited for so that the scratch folder goes.
  const auto handler = std::signal(SIGINT, SIG_IGN);
  const int status = child.wait();
  std::signal(SIGINT, handler);
  return status == 0;
}

}  // namespace

std::vector<Environment> measure_on_ray(const Options& options, const std::vector<Model>& models) {
  if (!options.shard.empty() || !options.devices.empty() || !options.label.empty())
    reject("--ray cannot go with --shard, --devices or --label");
  parse_enum<Effort>("--effort", options.effort);
  const char* named = std::getenv("OPCOST_PYTHON");
  const std::string python = named == nullptr ? "python3" : named;
  if (!succeeds({python, "-P", "-c",
                 "import importlib.util as u; exit(not u.find_spec('opcost') or not u.find_spec('ray'))"}))
    reject("--ray needs the Python package opcost[ray] in {}; OPCOST_PYTHON names another Python", python);

  const ScratchFolder folder;
  Names command = {python,
                   "-P",
                   "-m",
                   "opcost._ray",
                   folder.path(),
                   options.ray,
                   absolute(options.database()),
                   fmt::to_string(options.time_limit_s.value_or(kForeverS))};
  command.append_range(pack(options, models, folder.path()));
  const Store store = Store::open_or_create(options.database());
  if (!succeeds(command))
    throw Error(
        Exit::no_gpu,
        "the Ray cluster did not finish. What was merged is kept, and the same command goes on from there");

  const auto ids = nlohmann::json::parse(std::ifstream(folder.path() / "environments.json"));
  std::vector<Environment> measured;
  for (const StoredEnvironment& stored : store.environments()) {
    if (std::count(ids.begin(), ids.end(), stored.environment.id()) > 0)
      measured.push_back(stored.environment);
  }
  if (measured.empty()) throw Error(Exit::missing_cost, "the time limit passed before anything was measured");
  return measured;
}

}  // namespace opcost
