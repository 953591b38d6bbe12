#include <numeric>

#include "tests/support/onnx_fixture.hpp"

namespace opcost::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::Not;
using Values = std::vector<double>;

/// Files from other exporters, each folder with an index.csv.
class OnnxSamples : public testing::Test {
 protected:
  using Row = std::map<std::string, std::string>;

  void SetUp() override {
    const char* data = std::getenv("OPCOST_TEST_DATA");
    if (data == nullptr) GTEST_SKIP() << "OPCOST_TEST_DATA is not set";
    root = fs::path(data) / "onnx";
  }

  [[nodiscard]] std::vector<Row> index(const std::string& folder) const {
    std::string text = read_file(root / folder / "index.csv", UINT32_MAX);
    std::erase(text, '\r');
    const Names lines = split(text, '\n');
    const Names columns = split(lines[0], ',');
    std::vector<Row> rows;
    for (size_t line = 1; line < lines.size() && !lines[line].empty(); ++line) {
      Row& row = rows.emplace_back();
      for (const std::string& cell : split(lines[line], ',')) row.emplace(columns.at(row.size()), cell);
      row["file"] = root / folder / row["file"];
    }
    EXPECT_FALSE(rows.empty());
    return rows;
  }

  static Shape sizes(const std::string& text, char separator) {
    Shape shape;
    for (const std::string& size : text.empty() ? Names{} : split(text, separator))
      shape.push_back(std::stoll(size));
    return shape;
  }

  /// From "a=float[1 2];b=[3]".
  static std::vector<Shape> shapes(const std::string& text) {
    std::vector<Shape> all;
    for (const std::string& port : split(text, ';'))
      all.push_back(sizes(split(split(port, '[').at(1), ']')[0], ' '));
    return all;
  }

  fs::path root;
};

TEST_F(OnnxSamples, PyTorchExportsHaveItsShapesAndFlops) {
  for (const Row& row : index("torch")) {
    const Model model =
        load_model(row.at("file"), {.inputs = {{"input", sizes(row.at("input"), 'x')}}, .mode = Mode::train});
    EXPECT_THAT(output_shapes(model), ElementsAre(sizes(row.at("output"), 'x'))) << model.name;
    const Values flops = lower(model, {}).node_flops();
    EXPECT_NEAR(std::reduce(flops.begin(), flops.end()) / std::stod(row.at("flops")), 1, 0.01) << model.name;
    EXPECT_THAT(work_of(model), Not(testing::ContainsRegex("softmax|matmul|erf|tanh|where"))) << model.name;
    expect_round_trip(model);
  }
}

TEST_F(OnnxSamples, WholeModelsHaveTheirOutputShapes) {
  for (const Row& row : index("models")) {
    const bool was_run = !row.at("run_inputs").empty();
    Overrides overrides;
    for (const std::string& input : was_run ? split(row.at("run_inputs"), ';') : Names{})
      overrides.inputs[split(input, '=')[0]] = shapes(input)[0];
    const Model model = load_model(row.at("file"), overrides);
    EXPECT_EQ(output_shapes(model), shapes(row.at(was_run ? "run_outputs" : "outputs"))) << model.name;
    EXPECT_EQ(model.uncosted.empty(), !row.at("inputs").contains("=int8")) << model.name;
    if (model.uncosted.empty()) expect_round_trip(model);
  }
}

TEST_F(OnnxSamples, SingleOperatorsHaveTheirOutputShapes) {
  for (const Row& row : index("nodes")) {
    if (row.at("static") == "yes") {
      EXPECT_EQ(output_shapes(load_model(row.at("file"))), shapes(row.at("outputs"))) << row.at("file");
    } else {
      EXPECT_NE(rejection([&] { load_model(row.at("file")); }), "accepted") << row.at("file");
    }
  }
}

}  // namespace
}  // namespace opcost::test
