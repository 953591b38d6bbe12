#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "costdb/store.hpp"

namespace opcost {

enum class Origin { local, shipped };
template <>
inline const Names kNames<Origin> = {"local", "shipped"};

/// The measurements of one environment in one database.
struct Shelf : StoredEnvironment {
  Origin origin = Origin::local;
  Store store;

  /// What `list` shows and `--env` takes. A shipped environment may equal a local one, so its id says which
  /// it is.
  [[nodiscard]] std::string id() const;
  [[nodiscard]] std::optional<Tuning> find(const std::string& key, Cache cache) const {
    return store.find(environment.id(), key, cache);
  }
};

/// Every environment there is to read: the user's, newest first, and then those that ship with opcost.
class Catalog {
 public:
  Catalog(const std::filesystem::path& local, const std::optional<std::filesystem::path>& shipped);

  [[nodiscard]] const std::vector<Shelf>& shelves() const { return shelves_; }
  /// The first shelf that suits a part of a GPU's name and an id or label; either may be empty.
  /// Null if no such GPU was measured. Rejects a part that fits several GPUs, and an unknown id.
  [[nodiscard]] const Shelf* select(const std::string& gpu, const std::string& id_or_label) const;

 private:
  void add(const std::filesystem::path& file, Origin origin);

  std::vector<Shelf> shelves_;
};

}  // namespace opcost
