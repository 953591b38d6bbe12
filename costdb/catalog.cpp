#include "costdb/catalog.hpp"

#include <algorithm>
#include <set>

#include "graph/error.hpp"

namespace opcost {

std::string Shelf::id() const { return (origin == Origin::shipped ? "shipped-" : "") + environment.id(); }

Catalog::Catalog(const std::filesystem::path& local, const std::optional<std::filesystem::path>& shipped) {
  add(local, Origin::local);
  if (shipped) add(*shipped, Origin::shipped);
}

void Catalog::add(const std::filesystem::path& file, Origin origin) {
  const std::optional<Store> store = Store::open(file);
  if (!store) return;
  for (const StoredEnvironment& stored : store->environments()) shelves_.push_back({stored, origin, *store});
}

const Shelf* Catalog::select(const std::string& gpu, const std::string& id_or_label) const {
  const std::string part = fold(gpu);
  const auto fits = [&](const Shelf& shelf) {
    return fold(shelf.environment.gpu).find(part) != std::string::npos;
  };
  if (!id_or_label.empty()) {
    Names ids;
    for (const Shelf& shelf : shelves_) {
      ids.push_back(shelf.id());
      if (!shelf.label.empty()) ids.push_back(shelf.label);
      if (shelf.id() != id_or_label && shelf.label != id_or_label) continue;
      if (!fits(shelf))
        reject("environment {} is of the {}, not '{}'", id_or_label, shelf.environment.gpu, gpu);
      return &shelf;
    }
    reject("{}", unknown("environment", id_or_label, ids));
  }
  std::set<std::string> names;
  for (const Shelf& shelf : shelves_) {
    if (fold(shelf.environment.gpu) == part) return &shelf;
    if (fits(shelf)) names.insert(shelf.environment.gpu);
  }
  if (names.size() > 1 && !gpu.empty()) reject("'{}' fits several GPUs: {}", gpu, fmt::join(names, "; "));
  return names.empty() ? nullptr : &*std::ranges::find_if(shelves_, fits);
}

}  // namespace opcost
