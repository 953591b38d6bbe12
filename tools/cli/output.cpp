#include "tools/cli/output.hpp"

#include <algorithm>
#include <iostream>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "tuner/files.hpp"

namespace opcost {
namespace {

std::string printable(std::string_view text) {
  std::string result(text);
  std::ranges::replace_if(result, [](unsigned char letter) { return letter < ' ' || letter == 0x7f; }, '?');
  return result;
}

std::string scaled(double number, double base, std::initializer_list<std::string_view> units, int digits) {
  size_t unit = 0;
  for (; number >= base && unit + 1 < units.size(); ++unit) number /= base;
  return fmt::format("{:.{}f}{}", number, unit == 0 ? 0 : digits, units.begin()[unit]);
}

}  // namespace

std::string to_line(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

void write_output(const std::string& file, const std::function<void(std::ostream&)>& write) {
  file.empty() ? write(std::cout) : write_file(file, write);
}

void write_output(const std::string& file, std::string_view text) {
  write_output(file, [&](std::ostream& out) { out << text; });
}

void print_json(const Json& json) { print_json_line(to_line(json)); }

void print_json_line(std::string_view line) { std::cout << line << '\n'; }

void print_line(std::string_view text) { std::cout << printable(text) << '\n'; }

void print_message(std::string_view text) { std::cerr << printable(text) << '\n'; }

void print_table(std::string_view alignment, const std::vector<Names>& rows) {
  std::vector<size_t> widths(alignment.size());
  for (const Names& row : rows) {
    for (size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], row[column].size());
  }
  std::string line;
  for (const Names& row : rows) {
    line.clear();
    for (size_t column = 0; column < row.size(); ++column) {
      const size_t padding = widths[column] - row[column].size();
      const size_t before = alignment[column] == '<' ? 0 : padding;
      line.append(2 + before, ' ').append(row[column]).append(padding - before, ' ');
    }
    print_line(std::string_view(line).substr(0, line.find_last_not_of(' ') + 1));
  }
}

std::string time_text(double microseconds) {
  return microseconds < 1000 ? fmt::format("{:.1f} us", microseconds)
                             : fmt::format("{:.3f} ms", microseconds / 1000);
}

std::string bytes_text(int64_t bytes) {
  return scaled(static_cast<double>(bytes), 1024, {" B", " KiB", " MiB", " GiB", " TiB"}, 1);
}

std::string count_text(double count) { return scaled(count, 1000, {"", " k", " M", " G", " T", " P"}, 2); }

}  // namespace opcost
