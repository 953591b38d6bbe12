#include <nlohmann/json.hpp>

#include "graph/value_builder.hpp"

namespace opcost {

Value parse_json(std::string_view text) {
  using Json = nlohmann::json;
  using Event = Json::parse_event_t;
  // Events, unlike the parsed tree, still show a repeated key.
  ValueBuilder builder;
  const auto on_event = [&](int /*depth*/, Event event, const Json& parsed) {
    if (event == Event::object_start || event == Event::array_start) {
      builder.open(event == Event::object_start ? Value::Form::map : Value::Form::list, 0);
    } else if (event == Event::object_end || event == Event::array_end) {
      builder.add(builder.close());
    } else if (parsed.is_null()) {
      builder.add({});
    } else {
      builder.add(Value::scalar(parsed.is_string() ? parsed.get<std::string>() : parsed.dump()));
    }
    return true;
  };
  try {
    [[maybe_unused]] const Json parsed = Json::parse(text, on_event);
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    reject("not valid JSON, one object a line: {}", message.substr(message.find(']') + 2));
  }
  return builder.root();
}

}  // namespace opcost
