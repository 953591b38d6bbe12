#include "costdb/schedule.hpp"
#include "graph/recipe.hpp"
#include "tests/support/interpreter.hpp"
#include "tests/support/models.hpp"
#include "tests/support/property.hpp"
#include "tests/support/sandbox.hpp"

namespace opcost::test {
namespace {

Schedule cheapest_of(const std::string& yaml, const std::function<double(const std::string&)>& time_us) {
  return cheapest(programs_of({parse_model(yaml, "m.yaml")}), [&](const KeyedProblem& problem) {
    return Cost{Basis::measured, {}, {.time_us = time_us(problem.key)}};
  });
}

Names leads_of(const Schedule& schedule) {
  Names leads;
  for (const Step& step : schedule.program.steps) {
    const std::string& key = schedule.key(step);
    leads.push_back(split(key, ' ')[0] + (key.starts_with("conv") && key.ends_with("nhwc") ? " nhwc" : ""));
  }
  return leads;
}

TEST(Layouts, ChangeWhereThatGainsMoreThanTheConversionCosts) {
  const std::string yaml = R"(
mode: infer
inputs: {x: [2, 8, 6, 6]}
nodes:
  - {op: conv, out_channels: 8, kernel_size: 3, padding: 1, groups: 2, bias: false}
  - {op: conv, out_channels: 8, kernel_size: 3, padding: 1, bias: false, name: dense}
  - {op: conv, out_channels: 8, kernel_size: 3, padding: 1, groups: 2, bias: false}
)";
  const auto with_copies_at = [&](double copy_us) {
    return cheapest_of(yaml, [&](const std::string& key) {
      const bool grouped = key.contains("groups");
      return key.starts_with("copy") ? copy_us : grouped == key.ends_with("nhwc") ? 20.0 : 10.0;
    });
  };
  const Schedule mixed = with_copies_at(4);
  EXPECT_THAT(leads_of(mixed), testing::ElementsAre("conv", "copy", "conv nhwc", "copy", "conv"));
  ASSERT_EQ(mixed.choices.size(), 1);
  EXPECT_EQ(mixed.choices[0].what, "layout nhwc");
  EXPECT_THAT(mixed.choices[0].nodes, testing::Contains(2));
  EXPECT_EQ(mixed.choices[0].gain_us, 2);
  EXPECT_THAT(leads_of(with_copies_at(6)), testing::ElementsAre("conv", "conv", "conv"));
}

TEST(Layouts, CountTheInputsConversionUnlessTheModelFixesThem) {
  const std::string yaml =
      "mode: infer\ninputs: {x: [2, 8, 6, 6]}\n"
      "nodes: [{op: conv, out_channels: 8, kernel_size: 3, bias: false}]\n";
  const auto time_us = [](const std::string& key) {
    return key.starts_with("copy") || key.ends_with("nhwc") ? 1.0 : 9.0;
  };
  EXPECT_THAT(leads_of(cheapest_of(yaml, time_us)), testing::ElementsAre("copy", "conv nhwc"));
  EXPECT_THAT(leads_of(cheapest_of(yaml + "layout: nhwc", time_us)), testing::ElementsAre("conv nhwc"));
}

TEST(Layouts, ChangeNoResultHoweverTheyAreMixed) {
  int mixed = 0;
  check_property([&] {
    std::string yaml = fmt::format("mode: {}\n{}", kNames<Mode>[draw(0, 1)], random_image_model(draw));
    // A mask follows the order of the elements in memory.
    for (size_t at = 0; (at = yaml.find("p: 0.25")) != std::string::npos;) yaml.replace(at, 7, "p: 0");
    RC_LOG() << yaml;
    const std::string salt = std::to_string(draw(0, 1000));
    const Schedule schedule = cheapest_of(yaml, [&](const std::string& key) {
      return key.starts_with("copy") ? 1.0
                                     : static_cast<double>(1 + std::hash<std::string>{}(key + salt) % 50);
    });
    mixed += schedule.program.strategy.conversions.empty() ? 0 : 1;
    const Program plain = lower(parse_model(yaml, "m.yaml"), {Layout::nchw});
    const Tensors sources = random_sources(plain, 1);
    RC_ASSERT(agree(interpret(schedule.program, sources), interpret(plain, sources)));
  });
  EXPECT_GT(mixed, 0);
}

}  // namespace
}  // namespace opcost::test
