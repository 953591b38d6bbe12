#include "costdb/gpu.hpp"

#include <algorithm>
#include <cmath>

#include "costdb/records.hpp"
#include "embedded/gpus.csv.hpp"
#include "graph/error.hpp"

namespace opcost {
namespace {

constexpr uintmax_t kMaxSpecBytes = 1 << 20;

Gpu read_gpu(const Value& record) {
  const Fields fields(record, {"gpu", "name", "sm_count", "clock_mhz", "l2_mb", "memory_gb", "bandwidth_gb_s",
                               "fp32_tflops", "tf32_tflops", "fp16_tflops", "bf16_tflops", "watts",
                               "sustained_fp32", "sustained_tensor", "sources", "note"});
  const auto optional = [&](std::string_view name, double least, double most, double fallback) {
    const Value* value = fields.find(name);
    return value == nullptr || value->form == Value::Form::empty ? fallback : value->real(least, most);
  };
  // The ranges are wide, and catch a figure in another unit.
  Gpu gpu{read_name(fields.at(fields.find("name") == nullptr ? "gpu" : "name")), true};
  gpu.sm_count = static_cast<double>(fields.at("sm_count").integer(1, 4096));
  gpu.cycles_per_us = optional("clock_mhz", 100, 1e4, gpu.cycles_per_us);
  gpu.l2_bytes = 0x1p20 * fields.at("l2_mb").real(0.1, 4096);
  gpu.memory_bytes = static_cast<int64_t>(0x1p30 * fields.at("memory_gb").real(0.1, 4096));
  gpu.bytes_per_us = 1e3 * fields.at("bandwidth_gb_s").real(20, 2e5);
  gpu.flops_per_us[0] = 1e6 * fields.at("fp32_tflops").real(0.1, 5000);
  for (size_t type = 1; type < gpu.flops_per_us.size(); ++type)
    gpu.flops_per_us.at(type) = 1e6 * optional(kNames<Precision>[type] + "_tflops", 0, 1e5, 0);
  gpu.watts = optional("watts", 5, 1e4, 0);
  gpu.sustained = {optional("sustained_fp32", 0.05, 1, 0), optional("sustained_tensor", 0.05, 1, 0)};
  return gpu;
}

void add_gpu(const Value& record, std::vector<Gpu>& gpus) {
  Gpu gpu = read_gpu(record);
  if (std::ranges::contains(gpus, fold(gpu.name), [](const Gpu& other) { return fold(other.name); }))
    reject_at(record.line, "the {} is described twice", gpu.name);
  gpus.push_back(std::move(gpu));
}

std::vector<Gpu> read_table(std::string_view text, const std::string& file) {
  std::vector<Gpu> gpus;
  read_records(text, file, [&](const Value& record) { add_gpu(record, gpus); });
  return gpus;
}

}  // namespace

std::vector<Gpu> common_gpus() { return read_table(embedded::kGpus, "gpus.csv"); }

std::vector<Gpu> read_gpus(const std::filesystem::path& file) {
  const std::string text = read_file(file, kMaxSpecBytes);
  std::vector<Gpu> gpus;
  if (std::ranges::contains(Names{".csv", ".tsv", ".jsonl"}, fold(file.extension().string()))) {
    gpus = read_table(text, file.string());
  } else {
    located({file.string()}, [&] {
      const Value records = parse_yaml(text);
      for (const Value& record : records.one_or_many()) add_gpu(record, gpus);
    });
  }
  if (gpus.empty()) reject("{} describes no GPU", file.string());
  return gpus;
}

double distance(const Gpu& a, const Gpu& b) {
  double sum = 0;
  const auto add = [&](double weight, auto figure) {
    if (figure(a) > 0 && figure(b) > 0) sum += std::pow(weight * std::log(figure(a) / figure(b)), 2);
  };
  const auto per_cycle = [](const Gpu& gpu, Precision precision) {
    return gpu.peak(precision) / gpu.sm_count / gpu.cycles_per_us;
  };
  add(1, [](const Gpu& gpu) { return gpu.sm_count; });
  add(1, [](const Gpu& gpu) { return gpu.watts; });
  add(0.5, [](const Gpu& gpu) { return gpu.bytes_per_us; });
  add(0.25, [](const Gpu& gpu) { return gpu.l2_bytes; });
  // What a multiprocessor does in a cycle tells the architectures apart.
  add(0.5, [&](const Gpu& gpu) { return per_cycle(gpu, Precision::fp32); });
  add(0.5, [&](const Gpu& gpu) { return per_cycle(gpu, Precision::fp16); });
  return std::sqrt(sum);
}

}  // namespace opcost
