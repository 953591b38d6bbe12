// Safetensors files. In them tensors are row-major, whatever their layout in memory.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "graph/tensor.hpp"

namespace opcost {

/// A tensor's memory, on the host.
struct HostTensor {
  TensorType type;
  std::vector<char> data;

  /// The same values in another element type or layout.
  [[nodiscard]] HostTensor as(const TensorType& other) const;
};

class TensorFile {
 public:
  explicit TensorFile(std::string path);

  [[nodiscard]] bool contains(const std::string& name) const { return entries_.contains(name); }
  /// Rejects a tensor that is absent or cannot serve as `type`.
  void require(const std::string& name, const TensorType& type) const;
  [[nodiscard]] HostTensor read(const std::string& name, const TensorType& type) const;

 private:
  struct Entry {
    std::string dtype;
    Shape shape;
    int64_t begin;
    int64_t end;
  };

  [[nodiscard]] TensorType stored_type(const std::string& name) const;

  std::string path_;
  std::map<std::string, Entry> entries_;
};

/// Opens each file once.
class TensorFiles {
 public:
  const TensorFile& at(const std::string& path) { return files_.try_emplace(path, path).first->second; }

 private:
  std::map<std::string, TensorFile> files_;
};

/// Replaces the file only once the new one is whole.
void write_tensor_file(const std::string& path, const std::map<std::string, HostTensor>& tensors);

}  // namespace opcost
