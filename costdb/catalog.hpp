#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "costdb/gpu.hpp"
#include "costdb/store.hpp"

namespace opcost {

enum class Origin { local, imported, shipped };
template <>
inline const Names kNames<Origin> = {"local", "imported", "shipped"};

/// The measurements of one environment in one database.
struct Shelf : StoredEnvironment {
  Origin origin = Origin::local;
  Store store;
  std::string environment_id = environment.id();  ///< A checksum, which every look-up needs.

  /// What `list` shows and `--env` takes. A shipped environment may equal a local one, so its id says which
  /// it is.
  [[nodiscard]] std::string id() const;
  [[nodiscard]] std::optional<Tuning> find(const std::string& key, Cache cache) const {
    return store.find(environment_id, key, cache);
  }
};

/// The full name that a part of one stands for, in any letter case, or empty. The whole name comes before
/// whole words and those before any part, and each among the `measured` before the `others`. Rejects a part
/// that fits several.
std::string gpu_called(const std::string& part, const Names& measured, const Names& others);

/// Every environment there is to read, in the order of their origins and then the newest first, but the
/// shipped ones by name; and every datasheet.
class Catalog {
 public:
  /// Datasheets that the user has `described` come before those of opcost's table.
  Catalog(const std::filesystem::path& local, const std::optional<std::filesystem::path>& shipped,
          std::vector<Gpu> described = {});

  [[nodiscard]] const std::vector<Shelf>& shelves() const { return shelves_; }
  [[nodiscard]] const std::vector<Gpu>& datasheets() const { return datasheets_; }
  /// The first shelf that suits a part of a GPU's name and an id or label; either may be empty.
  /// Null if no such GPU was measured. Rejects a part that fits several GPUs, and an unknown id.
  [[nodiscard]] const Shelf* select(const std::string& gpu, const std::string& id_or_label) const;
  /// The datasheet that a part of a name stands for, or null.
  [[nodiscard]] const Gpu* datasheet(const std::string& gpu) const;
  /// Under the environment's name and with its memory; a stand-in where there is none.
  [[nodiscard]] Gpu datasheet(const Environment& environment) const;

 private:
  void add(const std::filesystem::path& file, Origin origin);
  [[nodiscard]] std::string full_name(const std::string& part) const;

  std::vector<Shelf> shelves_;
  std::vector<Gpu> datasheets_;
};

}  // namespace opcost
