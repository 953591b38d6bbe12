// The manual, followed as a newcomer would. Its SQL and Python are run among the tests of those.

#include "tests/support/manual.hpp"

#include <boost/algorithm/string/replace.hpp>

#include "graph/operator.hpp"
#include "tests/support/onnx_text.hpp"
#include "tests/support/sandbox.hpp"

namespace opcost::test {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> pages() {
  std::vector<fs::path> all = {"README.md"};
  for (const fs::directory_entry& entry : fs::directory_iterator("docs")) {
    if (entry.path().extension() == ".md") all.push_back(entry.path());
  }
  return all;
}

/// Gives it the shipped measurements and the files that the manual names. Every model is a small one, since
/// the scripted worker works out real references.
void furnish(const Sandbox& sandbox) {
  fs::copy("models/costs.db", sandbox.path("share/opcost"));
  for (const std::string name :
       {"my_model", "share/opcost/resnet50", "share/opcost/bert_base", "share/opcost/bert_large"})
    sandbox.write(name + ".yaml", kSmallModel);
  for (const std::string name : {"my_model", "model"})
    sandbox.write(name + ".onnx", onnx_bytes("in x [batch,2]; weight w [2,3]; y = MatMul x w"));
  for (const std::string folder : {"cudnn-9.14/lib", "cudnn-9.19/lib"}) {
    fs::create_directories(sandbox.path(folder));
    sandbox.write(folder + "/libcudnn.so.9", "");
  }
}

/// A page's command as the scripted worker can act it out, or empty for one that is tested elsewhere: Ray
/// among the Python tests, and installing with the packages.
std::string acted_out(std::string line) {
  if (!(line.starts_with("opcost") || line.starts_with("echo")) || line.contains("--ray")) return "";
  line = line.substr(0, line.find('#'));
  boost::replace_all(line, "/opt/", "");
  boost::replace_all(line, "--time-limit 5m", "--time-limit 1");
  if (line.contains("9.19")) return "SCRIPT=upgraded " + line;
  if (!line.contains("$SLURM_ARRAY_TASK_ID")) return line;
  return fmt::format("for SLURM_ARRAY_TASK_ID in $(seq 8); do {} || exit; done", line);
}

TEST(Manual, HasCommandsThatWork) {
  int count = 0;
  for (const fs::path& page : pages()) {
    const Sandbox sandbox(Sandbox::Worker::scripted);
    furnish(sandbox);
    for (const std::string& block : code_blocks(page, "sh")) {
      for (const std::string& line : split(block, '\n')) {
        const std::string command = acted_out(line);
        if (command.empty()) continue;
        const Outcome outcome = sandbox.run(command);
        EXPECT_EQ(outcome.code, 0) << page << ": " << line << '\n' << outcome.err;
        ++count;
      }
    }
  }
  EXPECT_GT(count, 20);
}

TEST(Manual, HasFilesThatLoad) {
  const Model model = parse_model(code_blocks("docs/models.md", "yaml").at(0), "docs");
  EXPECT_EQ(lower(model, {}).shape_of(model.outputs.at(0).edge), (Shape{64, 1000}));

  const Sandbox sandbox;
  furnish(sandbox);
  sandbox.write("gpu.yaml", code_blocks("docs/prediction.md", "yaml").at(0));
  EXPECT_EQ(sandbox.run("opcost estimate small.yaml --gpu-spec gpu.yaml --json").json()["gpu"],
            "NVIDIA H100 PCIe");
  sandbox.write("timings.csv", code_blocks("docs/prediction.md", "text").at(0));
  EXPECT_EQ(sandbox.run("opcost import timings.csv >&2 && opcost export").json()["time_us"], 610);
}

TEST(Manual, HasEveryOperator) {
  const std::string page = manual_page("docs/operators.md");
  for (const Operator& op : operators()) {
    EXPECT_THAT(page, HasSubstr(fmt::format("`{}`", op.name)));
    for (const AttributeSpec& attribute : op.attributes)
      EXPECT_THAT(page, HasSubstr(fmt::format("`{}`", attribute.name)));
  }
}

TEST(Manual, HasLinksThatLeadSomewhere) {
  for (const fs::path& page : pages()) {
    const std::string text = manual_page(page);
    for (size_t at = text.find("]("); at != std::string::npos; at = text.find("](", at + 1)) {
      const Names link = split(text.substr(at + 2, text.find(')', at) - at - 2), '#');
      if (link[0].starts_with("https:")) continue;
      const fs::path target = link[0].empty() ? page : page.parent_path() / link[0];
      ASSERT_TRUE(fs::exists(target)) << page << " links to " << link[0];
      if (link.size() > 1) {
        EXPECT_THAT(fold(manual_page(target)), testing::ContainsRegex("#" + fold(link[1]) + "[+]*\n"))
            << page;
      }
    }
  }
}

}  // namespace
}  // namespace opcost::test
