#include "graph/onnx/file.hpp"

#include <algorithm>
#include <array>
#include <set>

#include <fcntl.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>
#include <onnx.pb.h>
#include <sys/mman.h>
#include <unistd.h>

#include "graph/element.hpp"
#include "graph/expansion.hpp"
#include "graph/onnx/signature.hpp"

namespace opcost::onnx {
namespace {

namespace fs = std::filesystem;
namespace schema = ::onnx;
using Bytes = std::string_view;
using Wire = google::protobuf::internal::WireFormatLite;

constexpr int64_t kOldestOpset = 7;
/// Each takes two bytes of the file at least, and up to sixty times that in memory.
constexpr size_t kMaxParts = 4'000'000;
/// FunctionProto.attribute_proto, which is newer than Debian's schema.
constexpr int kFunctionDefaultsField = 11;

[[noreturn]] void reject_damage() {
  reject(
      "this is not a whole ONNX model: it is cut short, damaged or of another format; download or export it "
      "again");
}

/// Offers each string and inner message to `take`, which costs no copy. Protobuf parses all that is not
/// taken into `rest`, if there is one.
template <class Take>
void walk(Bytes bytes, google::protobuf::MessageLite* rest, Take take) {
  const auto* data = reinterpret_cast<const uint8_t*>(bytes.data());
  google::protobuf::io::CodedInputStream stream(data, static_cast<int>(bytes.size()));
  const auto position = [&] { return static_cast<size_t>(stream.CurrentPosition()); };
  std::string left;
  for (size_t start = 0; start < bytes.size(); start = position()) {
    const uint32_t tag = stream.ReadTag();
    if (Wire::GetTagWireType(tag) == Wire::WIRETYPE_LENGTH_DELIMITED) {
      int length = 0;
      if (!stream.ReadVarintSizeAsInt(&length) || !stream.Skip(length)) reject_damage();
      if (take(Wire::GetTagFieldNumber(tag), bytes.substr(position() - length, length))) continue;
    } else if (!Wire::SkipField(&stream, tag)) {
      reject_damage();
    }
    if (rest != nullptr) left += bytes.substr(start, position() - start);
  }
  if (rest != nullptr && !rest->ParseFromString(left)) reject_damage();
}

/// For a message of which only strings and inner messages matter.
template <class Visit>
void for_each_field(Bytes bytes, Budget& parts, Visit visit) {
  walk(bytes, nullptr, [&](int field, Bytes value) {
    parts.spend();
    visit(field, value);
    return true;
  });
}

template <class Proto>
Proto parse(Bytes bytes) {
  Proto proto;
  if (!proto.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) reject_damage();
  return proto;
}

bool stays_inside(const fs::path& relative) {
  const fs::path normal = relative.lexically_normal();
  return !normal.empty() && normal.is_relative() && *normal.begin() != "..";
}

StoredTensor read_tensor(Bytes bytes) {
  using Proto = schema::TensorProto;
  StoredTensor tensor{.message = bytes};
  Proto proto;
  walk(bytes, &proto, [&](int field, Bytes value) {
    if (field == Proto::kDimsFieldNumber || field == Proto::kExternalDataFieldNumber) return false;
    if (field == Proto::kNameFieldNumber) tensor.name = value;
    if (field == Proto::kRawDataFieldNumber) tensor.raw_data = value;
    const bool is_data = field != Proto::kNameFieldNumber && field < Proto::kDocStringFieldNumber;
    tensor.is_embedded |= is_data && !value.empty();
    return true;
  });
  tensor.is_embedded |= proto.float_data_size() + proto.int32_data_size() + proto.int64_data_size() > 0;
  tensor.type = static_cast<Element>(proto.data_type());
  tensor.shape.assign(proto.dims().begin(), proto.dims().end());
  count_of(tensor.shape);
  if (proto.data_location() != Proto::EXTERNAL) return tensor;
  for (const auto& entry : proto.external_data()) {
    if (entry.key() == "location") tensor.location = entry.value();
    if (entry.key() == "offset")
      tensor.offset = Value::scalar(entry.value(), "offset").integer(0, int64_t{1} << 52);
  }
  if (!stays_inside(tensor.location)) {
    reject("the data of '{}' is at '{}', but external data is read only from inside the model's folder",
           tensor.name, tensor.location);
  }
  return tensor;
}

Graph read_graph(Bytes bytes, size_t depth, Budget& parts);

Attribute read_attribute(Bytes bytes, size_t depth, Budget& parts) {
  using Proto = schema::AttributeProto;
  Attribute attribute;
  Proto proto;
  walk(bytes, &proto, [&](int field, Bytes value) {
    parts.spend();
    if (field == Proto::kNameFieldNumber) attribute.name = value;
    if (field == Proto::kRefAttrNameFieldNumber) attribute.reference = value;
    if (field == Proto::kSFieldNumber || field == Proto::kStringsFieldNumber)
      attribute.words.push_back(value);
    if (field == Proto::kTFieldNumber) attribute.tensor = std::make_shared<StoredTensor>(read_tensor(value));
    if (field == Proto::kGFieldNumber)
      attribute.graph = std::make_shared<Graph>(read_graph(value, depth + 1, parts));
    return field != Proto::kIntsFieldNumber && field != Proto::kFloatsFieldNumber;
  });
  std::vector<double>& numbers = attribute.numbers;
  numbers.assign(proto.ints().begin(), proto.ints().end());
  numbers.append_range(proto.floats());
  if (proto.type() == Proto::INT) numbers = {static_cast<double>(proto.i())};
  if (proto.type() == Proto::FLOAT) numbers = {proto.f()};
  return attribute;
}

bool is_own_domain(Bytes domain) { return domain.empty() || domain == "ai.onnx"; }

std::string qualified(Bytes domain, Bytes name) {
  return is_own_domain(domain) ? std::string(name) : fmt::format("{}.{}", domain, name);
}

FileNode read_file_node(Bytes bytes, size_t depth, Budget& parts) {
  using Proto = schema::NodeProto;
  FileNode node;
  Bytes domain;
  Bytes type;
  for_each_field(bytes, parts, [&](int field, Bytes value) {
    if (field == Proto::kInputFieldNumber) node.inputs.push_back(value);
    if (field == Proto::kOutputFieldNumber) node.outputs.push_back(value);
    if (field == Proto::kNameFieldNumber) node.name = value;
    if (field == Proto::kOpTypeFieldNumber) type = value;
    if (field == Proto::kDomainFieldNumber) domain = value;
    if (field == Proto::kAttributeFieldNumber) node.attributes.push_back(read_attribute(value, depth, parts));
  });
  node.type = qualified(domain, type);
  if (node.name.empty() && !node.outputs.empty())
    node.name = std::ranges::max(node.outputs, {}, [](Bytes name) { return !name.empty(); });
  return node;
}

Port read_port(Bytes bytes) {
  Port port;
  schema::ValueInfoProto proto;
  walk(bytes, &proto, [&](int field, Bytes value) {
    if (field == schema::ValueInfoProto::kNameFieldNumber) port.name = value;
    return field != schema::ValueInfoProto::kTypeFieldNumber;
  });
  const auto& type = proto.type().tensor_type();
  port.type = static_cast<Element>(type.elem_type());
  if (!type.has_shape()) return port;
  port.sizes.emplace();
  for (const auto& size : type.shape().dim())
    port.sizes->push_back({size.has_dim_value() ? size.dim_value() : -1, size.dim_param()});
  return port;
}

Graph read_graph(Bytes bytes, size_t depth, Budget& parts) {
  using Proto = schema::GraphProto;
  if (depth > kMaxNesting) reject("graphs nest past the limit of {} levels", kMaxNesting);
  Graph graph;
  for_each_field(bytes, parts, [&](int field, Bytes value) {
    if (field == Proto::kNodeFieldNumber) graph.nodes.push_back(read_file_node(value, depth, parts));
    if (field == Proto::kInitializerFieldNumber) graph.initializers.push_back(read_tensor(value));
    if (field == Proto::kInputFieldNumber) graph.inputs.push_back(read_port(value));
    if (field == Proto::kOutputFieldNumber) graph.outputs.push_back(read_port(value));
    if (field == Proto::kSparseInitializerFieldNumber) reject("opcost cannot cost sparse weights");
  });
  return graph;
}

std::pair<std::string, Graph> read_function(Bytes bytes, Budget& parts) {
  using Proto = schema::FunctionProto;
  Graph body;
  Bytes domain;
  Bytes name;
  for_each_field(bytes, parts, [&](int field, Bytes value) {
    if (field == Proto::kNameFieldNumber) name = value;
    if (field == Proto::kDomainFieldNumber) domain = value;
    if (field == Proto::kInputFieldNumber) body.inputs.push_back({value});
    if (field == Proto::kOutputFieldNumber) body.outputs.push_back({value});
    if (field == Proto::kNodeFieldNumber) body.nodes.push_back(read_file_node(value, 0, parts));
    if (field == kFunctionDefaultsField) body.defaults.push_back(read_attribute(value, 0, parts));
  });
  return {qualified(domain, name), std::move(body)};
}

std::shared_ptr<const char> map_file(const fs::path& path, size_t size) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  void* start = descriptor < 0 ? MAP_FAILED : mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  const std::string cause = std::generic_category().message(errno);
  if (descriptor >= 0) close(descriptor);
  if (start == MAP_FAILED) reject("cannot read it: {}", cause);
  return {static_cast<const char*>(start), [start, size](const char*) { munmap(start, size); }};
}

/// 0 for a type whose values are never needed.
size_t width_of(Element type) {
  constexpr std::array<size_t, 17> kBytes = {0, 4, 1, 1, 2, 2, 4, 8, 0, 1, 2, 8, 4, 8, 0, 0, 2};
  return static_cast<size_t>(type) < kBytes.size() ? kBytes.at(static_cast<size_t>(type)) : 0;
}

double decode(Element type, uint64_t bits) {
  switch (type) {
    case Element::fp32:
      return from_bits(DType::fp32, bits);
    case Element::fp16:
      return from_bits(DType::fp16, bits);
    case Element::bf16:
      return from_bits(DType::bf16, bits);
    case Element::fp64:
      return std::bit_cast<double>(bits);
    case Element::int8:
      return static_cast<int8_t>(bits);
    case Element::int16:
      return static_cast<int16_t>(bits);
    case Element::int32:
      return static_cast<int32_t>(bits);
    default:
      return from_bits(DType::int64, bits);
  }
}

std::vector<double> decode_raw(Element type, Bytes bytes) {
  const size_t width = width_of(type);
  std::vector<double> values(bytes.size() / width);
  for (size_t i = 0; i < values.size(); ++i) {
    uint64_t bits = 0;
    std::memcpy(&bits, &bytes[i * width], width);
    values[i] = decode(type, bits);
  }
  return values;
}

std::vector<double> decode_lists(const StoredTensor& tensor) {
  const auto proto = parse<schema::TensorProto>(tensor.message);
  std::vector<double> values(proto.float_data().begin(), proto.float_data().end());
  values.append_range(proto.double_data());
  values.append_range(proto.int64_data());
  values.append_range(proto.uint64_data());
  for (const int32_t bits : proto.int32_data()) values.push_back(decode(tensor.type, bits));
  return values;
}

}  // namespace

std::string element_name(Element type) {
  static const Names names = {"undefined", "fp32",   "uint8",     "int8",       "uint16", "int16",
                              "int32",     "int64",  "string",    "bool",       "fp16",   "fp64",
                              "uint32",    "uint64", "complex64", "complex128", "bf16"};
  const auto number = static_cast<size_t>(type);
  return number < names.size() ? names[number] : fmt::format("ONNX's type {}", static_cast<int32_t>(type));
}

bool is_real(Element type) {
  return type == Element::fp32 || type == Element::fp16 || type == Element::bf16 || type == Element::fp64;
}

bool is_whole(Element type) { return type == Element::int32 || type == Element::int64; }

int64_t count_of(const Shape& shape) {
  if (!std::ranges::contains(shape, 0)) return element_count(shape);
  Shape others = shape;
  std::ranges::replace(others, 0, 1);
  element_count(others);
  return 0;
}

int64_t to_integer(double value) {
  return std::isnan(value) ? 0 : static_cast<int64_t>(std::clamp(value, -0x1p60, 0x1p60));
}

File::File(const fs::path& path) {
  std::error_code error;
  const uintmax_t size = fs::file_size(path, error);
  if (error) reject("cannot read it: {}", error.message());
  if (size == 0) reject("the file is empty; download or export it again");
  folder_ = fs::canonical(fs::absolute(path).parent_path());
  mapping_ = map_file(path, size);
  const Bytes bytes(mapping_.get(), size);
  if (const std::string mistake = mistake_in(bytes); !mistake.empty()) reject("{}", mistake);
  if (size > INT32_MAX) reject("an ONNX file cannot be over 2 GiB; export the model with external data");

  using Proto = schema::ModelProto;
  Budget parts(kMaxParts, "nodes, tensors, attributes and names");
  for_each_field(bytes, parts, [&](int field, Bytes value) {
    if (field == Proto::kGraphFieldNumber) graph = read_graph(value, 0, parts);
    if (field == Proto::kFunctionsFieldNumber) functions.insert(read_function(value, parts));
    if (field != Proto::kOpsetImportFieldNumber) return;
    const auto set = parse<schema::OperatorSetIdProto>(value);
    if (is_own_domain(set.domain()) || opset == 0)
      opset = is_own_domain(set.domain()) ? set.version() : kOldestOpset;
  });
  if (opset == 0 || graph.outputs.empty()) reject_damage();
  if (opset < kOldestOpset)
    reject("opset {} is older than {}; raise it with onnx.version_converter", opset, kOldestOpset);
}

/// Empty unless it is a file inside the model's folder, with links followed.
fs::path File::external_path(const StoredTensor& tensor) const {
  std::error_code absent;
  const fs::path path = fs::canonical(folder_ / tensor.location, absent);
  return fs::is_regular_file(path, absent) && stays_inside(path.lexically_relative(folder_)) ? path
                                                                                             : fs::path();
}

Names File::data_files() const {
  std::set<std::string_view> locations;
  Names files;
  for (const StoredTensor& tensor : graph.initializers) {
    if (tensor.location.empty() || !locations.insert(tensor.location).second) continue;
    if (const fs::path path = external_path(tensor); !path.empty()) files.push_back(path.string());
  }
  return files;
}

bool File::has_data(const StoredTensor& tensor) const {
  return width_of(tensor.type) > 0 &&
         (tensor.location.empty() ? tensor.is_embedded : !external_path(tensor).empty());
}

std::vector<double> File::values(const StoredTensor& tensor) const {
  const int64_t count = count_of(tensor.shape);
  if (count == 0) return {};
  if (!has_data(tensor)) {
    if (tensor.location.empty()) reject("the file has no values for '{}'", tensor.name);
    reject("the values of '{}' are in '{}', which must be put in the model's folder", tensor.name,
           tensor.location);
  }
  std::vector<double> values;
  if (tensor.location.empty()) {
    values = tensor.raw_data.empty() ? decode_lists(tensor) : decode_raw(tensor.type, tensor.raw_data);
  } else {
    const fs::path path = external_path(tensor);
    const size_t size = fs::file_size(path);
    if (size < tensor.offset + count * width_of(tensor.type))
      reject("'{}' is cut short: '{}' lies outside it", tensor.location, tensor.name);
    values = decode_raw(tensor.type,
                        Bytes(map_file(path, size).get() + tensor.offset, count * width_of(tensor.type)));
  }
  if (std::ssize(values) != count)
    reject("'{}' has {} values, but its shape is {}", tensor.name, values.size(), to_string(tensor.shape));
  return values;
}

}  // namespace opcost::onnx
