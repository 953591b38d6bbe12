#include "tools/cli/options.hpp"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <utility>

#include <boost/algorithm/string/replace.hpp>
#include <dlfcn.h>
#include <link.h>

#include "costdb/store.hpp"
#include "graph/recipe.hpp"

namespace opcost {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxSweepPoints = 10'000;

/// The folder above that of the program or shared library which holds this code.
const fs::path& installation() {
  static const fs::path folder = [] {
    Dl_info symbol{};
    link_map* object = nullptr;
    dladdr1(&kMaxSweepPoints, &symbol, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP);
    const fs::path file =
        *object->l_name == '\0' ? fs::read_symlink("/proc/self/exe") : fs::canonical(object->l_name);
    return file.parent_path().parent_path();
  }();
  return folder;
}

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

/// Each `NAME=1,2,3` of an option.
std::map<std::string, Shape> named_numbers(const std::string& option, const Names& assignments) {
  std::map<std::string, Shape> result;
  for (const std::string& assignment : assignments) {
    const size_t equals = assignment.find('=');
    if (equals == std::string::npos) reject("{} takes NAME=NUMBERS, but has '{}'", option, assignment);
    const std::string name = assignment.substr(0, equals);
    if (result.contains(name)) reject("{} {} is given twice", option, name);
    for (const std::string& number : split(assignment.substr(equals + 1), ',')) {
      result[name].push_back(Value::scalar(number, fmt::format("{} {}", option, name)).integer(0));
    }
  }
  return result;
}

std::vector<Overrides> sweep(const Overrides& fixed, const Names& dims) {
  std::vector<Overrides> points = {fixed};
  for (const auto& [name, sizes] : named_numbers("--dim", dims)) {
    if (points.size() * sizes.size() > kMaxSweepPoints)
      reject("--dim gives over {} combinations", kMaxSweepPoints);
    for (Overrides& point : std::exchange(points, {})) {
      for (const int64_t size : sizes) {
        point.dims[name] = size;
        points.push_back(point);
      }
    }
  }
  return points;
}

/// A file, or else the name of a model in the zoo.
fs::path model_path(const std::string& argument) {
  std::error_code ignored;
  if (fs::exists(argument, ignored) || fs::path(argument).has_parent_path()) return argument;
  const Names zoo = zoo_names();
  const size_t found =
      located({.file = argument + ": No such file"}, [&] { return choose("zoo model", argument, zoo); });
  return fs::canonical(data_folder() / (zoo[found] + ".yaml"));
}

std::string shell_word(const std::string& word) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || std::string_view("_-+=.,/:").contains(static_cast<char>(letter));
  };
  return std::ranges::all_of(word, is_plain) ? word
                                             : "'" + boost::replace_all_copy(word, "'", R"('\'')") + "'";
}

}  // namespace

fs::path data_folder() { return installation() / "share" / "opcost"; }

Names zoo_names() {
  std::error_code absent;
  Names zoo;
  for (const auto& file : fs::directory_iterator(data_folder(), absent)) {
    if (file.path().extension() == ".yaml") zoo.push_back(file.path().stem());
  }
  std::ranges::sort(zoo);
  return zoo;
}

void refuse_to_overwrite(std::string_view option, const std::string& written, const Names& read) {
  if (written.empty()) return;
  std::error_code absent;
  const auto place = [&](const std::string& file) { return weakly_canonical(fs::absolute(file), absent); };
  for (const std::string& file : read) {
    if (file.empty()) continue;
    if (fs::equivalent(file, written, absent) || (place(file) == place(written) && !absent))
      reject("{} would overwrite {}", option, file);
  }
  std::string start(kSqliteMagic.size(), '\0');
  if (fs::is_regular_file(written, absent)) std::ifstream(written).read(start.data(), std::ssize(start));
  if (start == kSqliteMagic) reject("{} would overwrite {}, which is a database", option, written);
}

Overrides Options::overrides() const {
  Overrides result{.inputs = named_numbers("--input", inputs)};
  if (!dtype.empty()) result.precision = parse_enum<Precision>("--dtype", dtype);
  if (!mode.empty()) result.mode = parse_enum<Mode>("--mode", mode);
  if (!layout.empty()) result.layout = parse_enum<Layout>("--layout", layout);
  return result;
}

std::vector<Model> Options::models() const {
  const std::vector<Overrides> points = sweep(overrides(), dims);
  std::vector<Model> result;
  size_t nodes = 0;
  for (const std::string& argument : arguments) {
    size_t points_left = points.size();
    for (const Overrides& point : points) {
      const size_t size = result.emplace_back(load_model(model_path(argument), point)).nodes.size();
      // The points to come are taken to be as large, so that a sweep is refused at its start.
      if (nodes + size * points_left-- > kMaxNodes)
        reject("the models, at all points of any sweep, are together over the limit of {} nodes", kMaxNodes);
      nodes += size;
    }
  }
  return result;
}

std::vector<Program> Options::programs(const Model& model) const {
  return programs_of({model, choose("--optimize", optimize, {"none", "all"}) > 0, optimizer_for(model)});
}

Optimizer Options::optimizer_for(const Model& model) const {
  if (optimizer.empty()) return model.mode == Mode::train ? usual_optimizer : Optimizer::none;
  const auto named = parse_enum<Optimizer>("--optimizer", optimizer);
  if (named != Optimizer::none && model.mode == Mode::infer)
    reject("{} is in inference, which has no optimizer", model.name);
  return named;
}

Limits Options::limits() const {
  return {static_cast<int64_t>(std::min(workspace_limit, 0x1p62)), deterministic};
}

fs::path Options::database() const {
  if (!db.empty()) return db;
  if (!variable("OPCOST_DB").empty()) return variable("OPCOST_DB");
  fs::path data = variable("XDG_DATA_HOME");
  if (!data.is_absolute()) {
    if (variable("HOME").empty()) reject("HOME is not set: name the database with --db or OPCOST_DB");
    data = fs::path(variable("HOME")) / ".local" / "share";
  }
  return data / "opcost" / "costs.db";
}

WorkerCommand Options::worker() const {
  if (!cudnn_folder.empty() && !fs::exists(fs::path(cudnn_folder) / "libcudnn.so.9")) {
    reject("--cudnn: there is no libcudnn.so.9 in {}", cudnn_folder);
  }
  const fs::path program = installation() / "bin" / "opcost-worker";
  if (!fs::exists(program)) {
    throw Error(Exit::no_gpu,
                "this opcost was built without CUDA, so it reads costs but cannot measure or run; "
                "tools/setup.sh --cuda installs CUDA and cuDNN and builds it again");
  }
  return {program, cudnn_folder};
}

std::string Options::tune_command(const Model& model) const {
  Names words = {"opcost", "tune", model.file};
  const auto add = [&](const char* option, const std::string& value) {
    if (!value.empty()) words.insert(words.end(), {option, value});
  };
  for (const std::string& dim : dims) add("--dim", dim);
  for (const std::string& input : inputs) add("--input", input);
  add("--dtype", dtype);
  add("--mode", mode);
  add("--layout", layout);
  add("--optimize", optimize == "all" ? "" : optimize);
  add("--optimizer", optimizer == "none" ? "" : optimizer);
  add("--cache", cache() == Cache::warm ? "" : cache_state);
  // Only a deeper search can find what keeps to limits that the last one did not meet.
  add("--effort", deterministic || std::isfinite(workspace_limit) ? "full" : "");
  add("--db", db);
  add("--cudnn", cudnn_folder);
  std::ranges::transform(words, words.begin(), shell_word);
  return fmt::to_string(fmt::join(words, " "));
}

}  // namespace opcost
