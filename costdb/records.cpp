#include "costdb/records.hpp"

#include <algorithm>
#include <array>
#include <istream>

#include <boost/algorithm/string/replace.hpp>

#include "graph/error.hpp"

namespace opcost {
namespace {

constexpr std::string_view kBlank = " \t\r\n";
constexpr std::string_view kSeparators = ",;\t";
constexpr size_t kMaxColumns = 256;
constexpr size_t kMaxLineBytes = 1 << 20;

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kBlank), text.size()));
  return text.substr(0, text.find_last_not_of(kBlank) + 1);
}

/// The text with a point as its decimal mark, if it is a number that has such a mark.
std::optional<std::string> as_fraction(std::string text) {
  const size_t mark = text.find_first_of(".,");
  if (mark == std::string::npos) return std::nullopt;
  text[mark] = '.';
  return parse_number<double>(text) ? std::optional(text) : std::nullopt;
}

/// Whether a spreadsheet would take it for a formula, or the reader for a list or a decimal comma.
bool needs_apostrophe(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of('\''), text.size()));
  return text.find_first_of("=+-@\t\r[") == 0 || (text.contains(',') && as_fraction(std::string(text)));
}

void limit_line(size_t bytes) {
  if (bytes > kMaxLineBytes) reject("the line is over the limit of {} MiB", kMaxLineBytes >> 20);
}

/// Whichever system's end it has. One that is over the limit is cut just past it.
std::string_view first_line(std::string_view text) {
  text = text.substr(0, kMaxLineBytes + 1);
  return text.substr(0, text.find_first_of("\r\n"));
}

/// Which mark one column's numbers have, and whether that is known to be decimal.
class DecimalMark {
 public:
  /// `usual` is the decimal mark that goes with the file's separator.
  void see(const std::string& number, char usual, const std::string& column, int line) {
    const size_t mark = number.find_first_of(".,");
    if (mark_ != 0 && mark_ != number[mark])
      reject("'{}' has both decimal points and commas, so '{}' is ambiguous: use points only", column,
             number);
    mark_ = number[mark];
    const bool may_group = mark >= 1 && mark <= 3 && number.size() - mark == 4 && number[0] != '0';
    is_decimal_ |= mark_ == usual || !may_group;
    if (is_decimal_ || doubt_) return;
    doubt_.emplace(
        Exit::bad_input,
        fmt::format("'{}' in '{}' is ambiguous: use '{}' as the decimal mark, and no thousands separator",
                    number, column, usual),
        Location{.line = line});
  }

  /// Rejects a column whose marks may all separate thousands.
  void finish() const {
    if (doubt_ && !is_decimal_) throw Error(*doubt_);
  }

 private:
  char mark_ = 0;
  bool is_decimal_ = false;
  std::optional<Error> doubt_;
};

class CsvReader {
 public:
  explicit CsvReader(std::string_view text) : rest_(text) {
    // Excel's note of the separator, which the header shows anyway.
    if (rest_.starts_with("sep=")) rest_.remove_prefix(first_line(rest_).size());
    const std::string_view header = first_line(trimmed(rest_));
    separator_ =
        *std::ranges::max_element(kSeparators, {}, [&](char c) { return std::ranges::count(header, c); });
  }

  [[nodiscard]] bool done() const { return rest_.empty(); }
  [[nodiscard]] int line() const { return line_; }
  void finish() const { std::ranges::for_each(marks_, &DecimalMark::finish); }

  /// None for the header and for an empty row.
  std::optional<Value> next() {
    const int line = line_;
    Names cells = next_row();
    if (std::ranges::all_of(cells, &std::string::empty)) return std::nullopt;
    if (header_.empty()) {
      if (std::ranges::count(cells, "") + 1 == std::ssize(cells))
        reject("the first line must be a JSON object or the names of the columns, but is '{:.60}'", cells[0]);
      header_ = std::move(cells);
      marks_.resize(header_.size());
      return std::nullopt;
    }
    while (cells.size() > header_.size() && cells.back().empty()) cells.pop_back();
    if (cells.size() != header_.size())
      reject("the row has {} cells, but the header has {}", cells.size(), header_.size());
    std::vector<Value> entries;
    for (size_t column = 0; column < cells.size(); ++column) {
      if (!cells[column].empty()) entries.push_back(value_of(cells[column], column, line));
    }
    return Value::group(Value::Form::map, std::move(entries));
  }

 private:
  Names next_row() {
    Names cells(1);
    bool quoted = false;
    const size_t whole = rest_.size();
    while (!rest_.empty() && whole - rest_.size() <= kMaxLineBytes) {
      const char letter = rest_.front();
      rest_.remove_prefix(1);
      if (letter == '\r' && rest_.starts_with('\n')) continue;
      const bool ends_line = letter == '\n' || letter == '\r';
      line_ += ends_line ? 1 : 0;
      if (quoted && letter == '"' && rest_.starts_with('"')) {
        rest_.remove_prefix(1);
        cells.back() += letter;
      } else if (letter == '"' && (quoted || trimmed(cells.back()).empty())) {
        quoted = !quoted;
      } else if (quoted || (letter != separator_ && !ends_line)) {
        cells.back() += letter;
      } else if (ends_line) {
        break;
      } else if (cells.emplace_back(); cells.size() > kMaxColumns) {
        reject("the row has over {} cells", kMaxColumns);
      }
    }
    if (quoted) reject("a quote is never closed");
    limit_line(whole - rest_.size());
    for (std::string& cell : cells) cell = std::string(trimmed(cell));
    return cells;
  }

  Value value_of(const std::string& cell, size_t column, int line) {
    const std::string& name = header_[column];
    if (name.empty()) reject("column {} has no name in the header", column + 1);
    if (cell.starts_with('[') && cell.ends_with(']')) return parse_json(cell).named(name);
    if (cell.starts_with('\'') && needs_apostrophe(cell)) return Value::scalar(cell.substr(1), name);
    const std::optional<std::string> fraction = as_fraction(cell);
    if (fraction) marks_[column].see(cell, separator_ == ';' ? ',' : '.', name, line);
    return Value::scalar(fraction.value_or(cell), name);
  }

  std::string_view rest_;
  char separator_;
  int line_ = 1;
  Names header_;
  std::vector<DecimalMark> marks_;
};

using Take = std::function<void(const Value&)>;

void read_json_lines(std::string_view text, const Take& take) {
  for (int number = 1; !text.empty(); ++number) {
    located({.line = number}, [&] {
      const std::string_view line = first_line(text);
      if (const std::optional<Value> record = parse_json_line(line)) take(*record);
      text.remove_prefix(line.size());
    });
    if (!text.empty()) text.remove_prefix(text.starts_with("\r\n") ? 2 : 1);
  }
}

void read_csv(std::string_view text, const Take& take) {
  CsvReader reader(text);
  while (!reader.done()) {
    located({.line = reader.line()}, [&] {
      const std::optional<Value> record = reader.next();
      try {
        if (record) take(*record);
      } catch (const Error&) {
        // A thousands separator that was read as a decimal mark is the likelier cause.
        reader.finish();
        throw;
      }
    });
  }
  reader.finish();
}

}  // namespace

bool read_line(std::istream& stream, std::string& line) {
  line.clear();
  std::array<char, 4096> chunk;
  while (true) {
    const bool has_end = stream.getline(chunk.data(), chunk.size()).good();
    if (line.size() <= kMaxLineBytes) line.append(chunk.data(), stream.gcount() - (has_end ? 1 : 0));
    if (has_end || stream.eof() || stream.bad()) return has_end || !line.empty();
    stream.clear();
  }
}

std::optional<Value> parse_json_line(std::string_view line) {
  limit_line(line.size());
  return trimmed(line).empty() ? std::nullopt : std::optional(parse_json(line));
}

void read_records(std::string_view text, const std::string& file, const Take& take) {
  if (text.contains('\0')) reject("{} is not UTF-8 text: save it as that", file);
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  if (trimmed(text).starts_with('[')) reject("{} is a JSON list: write one object a line instead", file);
  located({file},
          [&] { trimmed(text).starts_with('{') ? read_json_lines(text, take) : read_csv(text, take); });
}

std::string read_name(const Value& value) {
  std::string name(trimmed(boost::replace_all_copy(value.word(), "\u00a0", " ")));
  if (name.empty() || std::ranges::any_of(name, [](unsigned char letter) { return letter < ' '; }))
    value.expected("a name on one line");
  return name;
}

std::string csv_cell(std::string_view text) {
  std::string cell = (needs_apostrophe(text) ? "'" : "") + std::string(text);
  if (cell.find_first_of("\",;\t\r\n") == std::string::npos) return cell;
  return '"' + boost::replace_all_copy(cell, "\"", "\"\"") + '"';
}

}  // namespace opcost
