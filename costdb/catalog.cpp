#include "costdb/catalog.hpp"

#include <algorithm>
#include <set>

#include "graph/error.hpp"

namespace opcost {

namespace {

/// " nvidia a100 sxm4 80gb "
std::string spaced_words(std::string_view name) {
  std::string words = " ";
  for (const unsigned char letter : name) {
    const bool parts = letter == ' ' || letter == '-' || letter == '_';
    if (!parts || !words.ends_with(' ')) words += parts ? ' ' : static_cast<char>(std::tolower(letter));
  }
  return words.ends_with(' ') ? words : words + ' ';
}

enum class Match { name, words, part, none };

Match match(const std::string& part, const std::string& name) {
  if (fold(name) == fold(part)) return Match::name;
  if (spaced_words(name).contains(spaced_words(part))) return Match::words;
  return fold(name).contains(fold(part)) ? Match::part : Match::none;
}

}  // namespace

std::string gpu_called(const std::string& part, const Names& measured, const Names& others) {
  for (const Match wanted : {Match::name, Match::words, Match::part}) {
    for (const Names* names : {&measured, &others}) {
      std::set<std::string> found;
      for (const std::string& name : *names) {
        if (match(part, name) == wanted && (found.empty() || wanted != Match::name)) found.insert(name);
      }
      if (found.size() > 1) reject("'{}' fits several GPUs: {}", part, fmt::join(found, "; "));
      if (!found.empty()) return *found.begin();
    }
  }
  return {};
}

std::string Shelf::id() const { return (origin == Origin::shipped ? "shipped-" : "") + environment_id; }

Catalog::Catalog(const std::filesystem::path& local, const std::optional<std::filesystem::path>& shipped,
                 std::vector<Gpu> described)
    : datasheets_(std::move(described)) {
  add(local, Origin::local);
  if (shipped) add(*shipped, Origin::shipped);
  // Which shipped GPU was measured last means nothing to a user, and would change from release to release.
  std::ranges::stable_sort(shelves_, {}, [](const Shelf& shelf) {
    return std::pair(shelf.origin, shelf.origin == Origin::shipped ? shelf.environment.gpu : "");
  });
  static const std::vector<Gpu> common = common_gpus();
  for (Gpu gpu : common) {
    // It comes from measurements, unlike the rest of the table.
    if (!shipped) gpu.sustained = {};
    datasheets_.push_back(std::move(gpu));
  }
}

void Catalog::add(const std::filesystem::path& file, Origin origin) {
  const std::optional<Store> store = Store::open(file);
  if (!store) return;
  for (const StoredEnvironment& stored : store->environments()) {
    const bool imported = origin == Origin::local && stored.environment.method == kImportedMethod;
    shelves_.push_back({stored, imported ? Origin::imported : origin, *store});
  }
}

std::string Catalog::full_name(const std::string& part) const {
  Names measured;
  for (const Shelf& shelf : shelves_) measured.push_back(shelf.environment.gpu);
  return gpu_called(part, measured, names_in(datasheets_));
}

const Gpu* Catalog::datasheet(const std::string& gpu) const {
  const auto found = std::ranges::find(datasheets_, full_name(gpu), &Gpu::name);
  return found == datasheets_.end() ? nullptr : &*found;
}

Gpu Catalog::datasheet(const Environment& environment) const {
  const auto matches = [&](Match wanted) {
    return [&environment, wanted](const Gpu& gpu) { return match(environment.gpu, gpu.name) == wanted; };
  };
  auto found = std::ranges::find_if(datasheets_, matches(Match::name));
  // People write "H100" in their files.
  if (found == datasheets_.end() && environment.method == kImportedMethod &&
      std::ranges::count_if(datasheets_, matches(Match::words)) == 1)
    found = std::ranges::find_if(datasheets_, matches(Match::words));
  // A share of a GPU has its name, but not its speed.
  const bool fits =
      found != datasheets_.end() && (environment.sm_count == 0 || environment.sm_count == found->sm_count);
  Gpu gpu = fits ? *found : Gpu{};
  gpu.name = environment.gpu;
  if (environment.sm_count > 0) gpu.sm_count = environment.sm_count;
  if (environment.memory_bytes > 0) gpu.memory_bytes = environment.memory_bytes;
  return gpu;
}

const Shelf* Catalog::select(const std::string& gpu, const std::string& id_or_label) const {
  const auto fits = [&](const Shelf& shelf) { return match(gpu, shelf.environment.gpu) != Match::none; };
  if (!id_or_label.empty()) {
    Names ids;
    std::vector<const Shelf*> named;
    for (const Shelf& shelf : shelves_) {
      Names own = shelf.label.empty() ? Names{} : split(shelf.label, ',');
      own.push_back(shelf.id());
      ids.append_range(own);
      if (std::ranges::contains(own, id_or_label)) named.push_back(&shelf);
    }
    if (named.empty()) reject("{}", unknown("environment", id_or_label, ids));
    const Shelf& first = *named.front();
    std::erase_if(named, [&](const Shelf* shelf) { return !fits(*shelf); });
    if (named.empty())
      reject("environment {} is of the {}, not '{}'", id_or_label, first.environment.gpu, gpu);
    // Merged databases may have given one label to several.
    if (named.size() > 1 && named[0]->origin == named[1]->origin)
      reject("the label '{}' names both {} and {}: give an id", id_or_label, named[0]->id(), named[1]->id());
    return named.front();
  }
  if (shelves_.empty() || gpu.empty()) return shelves_.empty() ? nullptr : shelves_.data();
  const auto found =
      std::ranges::find(shelves_, full_name(gpu), [](const Shelf& shelf) { return shelf.environment.gpu; });
  return found == shelves_.end() ? nullptr : &*found;
}

}  // namespace opcost
