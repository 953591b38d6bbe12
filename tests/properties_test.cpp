// What holds for any model: however it is spelled, ordered, limited or written out.

#include <random>
#include <ranges>

#include "costdb/schedule.hpp"
#include "graph/operator.hpp"
#include "graph/recipe.hpp"
#include "tests/support/interpreter.hpp"
#include "tests/support/models.hpp"
#include "tests/support/property.hpp"
#include "tests/support/sandbox.hpp"

namespace opcost::test {
namespace {

Names keys_in(const std::vector<Program>& programs) {
  Names keys;
  for (const Program& program : programs) {
    for (const Step& step : program.steps) keys.push_back(program.problems[step.problem].key);
  }
  return keys;
}

template <class Item>
void shuffle(std::vector<Item>& items) {
  std::ranges::shuffle(items, std::mt19937(draw(0, 1000)));
}

std::string any_operator() { return *rc::gen::elementOf(odd_operators(4, seeded(draw(0, 1000)))); }

Model any_model(const std::string& settings = {}) {
  const std::string yaml =
      fmt::format("mode: {}\ndtype: {}\n{}\n{}", kNames<Mode>[draw(0, 1)], kNames<Precision>[draw(0, 3)],
                  settings, draw(0, 1) == 0 ? random_image_model(draw) : random_sequence_model(draw));
  RC_LOG() << yaml;
  return parse_model(yaml, "m.yaml");
}

/// Each problem has its own few candidates, of which at least one needs no workspace.
Schedule schedule_of(const Recipe& recipe, int64_t salt, const Limits& limits = {}) {
  return cheapest(programs_of(recipe), [&](const KeyedProblem& problem) {
    const Draw own = seeded(std::hash<std::string>{}(problem.key) + salt);
    Tuning tuning{problem.key};
    for (int64_t workspace = 0; workspace < 4; workspace += own(1, 2)) {
      tuning.measurements.push_back({.algorithm = std::to_string(workspace),
                                     .time_us = static_cast<double>(own(1, 50)),
                                     .workspace_bytes = workspace,
                                     .notes = {workspace > 0 && own(0, 1) == 0 ? "nondeterministic" : ""}});
    }
    return cost_of(problem.problem, tuning, limits);
  });
}

double total_us(const Schedule& schedule) { return schedule.totals().value().total_us(); }

TEST(Keys, AreEqualHoweverTheWorkIsSpelled) {
  check_property([] {
    const std::string fields = any_operator();
    RC_LOG(fields);
    const Value plain = parse_yaml("{" + fields + "}");
    const Operator& op = operator_named(*plain.find("op"));
    std::vector<Value> entries = plain.entries();
    for (const AttributeSpec& spec : op.attributes) {
      if (plain.find(spec.name) == nullptr && spec.fallback != "")
        entries.push_back(Value::scalar(spec.fallback.value(), spec.name));
    }
    for (Value& entry : entries) {
      if (!entry.is_list() && std::ranges::contains(Names{"kernel_size", "stride", "dilation"}, entry.key)) {
        const size_t axes = plain.find("input")->items().size() - 2;
        entry = Value::group(Value::Form::list, std::vector(axes, entry)).named(entry.key);
      } else if (parse_number<int64_t>(entry.text) > 1) {
        entry.text = fmt::format("({} + 1) * 2 / 2 - 1", entry.text);
      }
    }
    shuffle(entries);
    const SingleOperator spelled =
        read_single_operator(Value::group(Value::Form::map, entries), {}, std::nullopt);
    RC_ASSERT(keys_in(spelled.programs()) == keys_in(single(fields).programs()));
  });
}

TEST(Keys, OfPointwiseWorkIgnoreShapeAndLayout) {
  check_property([] {
    Shape shape(draw(1, 6));
    for (int64_t& size : shape) size = draw(1, 5);
    const auto keys = [](const Shape& input, const std::string& layout) {
      return keys_in(
          {single(fmt::format("op: gelu, input: {}, layout: {}", to_string(input), layout)).programs()});
    };
    RC_ASSERT(keys(shape, kNames<Layout>[draw(0, 1)]) == keys({element_count(shape)}, "nchw"));
  });
}

TEST(Keys, DifferWhereAnAttributeChangesAResult) {
  int changed = 0;
  check_property([&] {
    const std::string fields = any_operator() + ", layout: nchw";
    const SingleOperator first = single(fields);
    const Node& node = first.model.nodes.back();
    // A view's place is no part of any problem.
    RC_PRE(!node.op->any_dtype && !node.attributes.empty());
    SingleOperator second = first;
    const size_t index = draw(0, std::ssize(node.attributes) - 1);
    const Names& words = node.op->attributes[index].words;
    second.model.nodes.back().attributes[index] =
        Value::scalar(*rc::gen::elementOf(words.empty() ? Names{"0", "0.25", "1", "2", "3"} : words));
    RC_LOG() << fields << " with " << node.op->attributes[index].name << " "
             << second.model.nodes.back().attributes[index].text;
    RC_PRE(rejection([&] { static_cast<void>(second.programs()); }) == "accepted");
    const Program a = first.programs().front();
    const Program b = second.programs().front();
    if (keys_in({a}) != keys_in({b})) {
      ++changed;
      return;
    }
    RC_ASSERT(interpret(a, random_sources(a, 1)) == interpret(b, random_sources(b, 1)));
  });
  EXPECT_GT(changed, 20);
}

TEST(NodeOrder, ChangesNoTotal) {
  check_property([&] {
    const Model model = any_model();
    Model shuffled = model;
    std::vector<size_t> place = all_axes(model.nodes.size());
    shuffle(place);
    for (size_t index = 0; index < place.size(); ++index) {
      Node& node = shuffled.nodes[place[index]] = model.nodes[index];
      for (Edge& input : node.inputs) input.node = place[input.node];
    }
    for (Output& output : shuffled.outputs) output.edge.node = place[output.edge.node];
    const Model again = parse_model(to_yaml(shuffled), "shuffled.yaml");
    const int64_t salt = draw(0, 1000);
    RC_ASSERT(total_us(schedule_of({again}, salt)) == total_us(schedule_of({model}, salt)));
  });
}

TEST(Program, HoldsEachProblemOnce) {
  check_property([&] {
    for (const Program& program : programs_of({any_model()})) {
      const auto keys =
          program.problems | std::views::transform(&KeyedProblem::key) | std::ranges::to<std::set>();
      RC_ASSERT(keys.size() == program.problems.size());
    }
  });
}

/// Layouts are mixed before alternatives are chosen, so the choice is exact only within one layout.
TEST(Limits, NeverMakeAScheduleFaster) {
  check_property([&] {
    const Model model = any_model("layout: " + kNames<Layout>[draw(0, 1)]);
    const int64_t salt = draw(0, 1000);
    const Limits tight{draw(0, 2), draw(0, 1) == 0};
    const Limits loose{draw(tight.workspace_bytes, 3), tight.deterministic && draw(0, 1) == 0};
    const Schedule limited = schedule_of({model}, salt, tight);
    RC_ASSERT(limited.workspace_bytes() <= tight.workspace_bytes);
    RC_ASSERT(total_us(limited) >= total_us(schedule_of({model}, salt, loose)));
  });
}

TEST(Convert, ReadsBackAsTheSameModel) {
  const Names awkward = {"null", "~",  "a: b", "#",   " x",    "it's",       "\"",
                         "[0]",  "*p", "a,b",  "1e3", "größe", "two\nlines", "-"};
  check_property([&] {
    Model model = draw(0, 1) == 0 ? any_model() : single(any_operator()).model;
    RC_PRE(model.nodes.size() > 1);
    model.nodes[draw(0, std::ssize(model.nodes) - 1)].name = *rc::gen::elementOf(awkward);
    const std::string yaml = to_yaml(model);
    RC_LOG(yaml);
    const Model again = parse_model(yaml, "again.yaml");
    RC_ASSERT(names_in(again.nodes) == names_in(model.nodes));
    RC_ASSERT(keys_in(lower_each_way(again)) == keys_in(lower_each_way(model)));
    RC_ASSERT(to_yaml(again) == yaml);
  });
}

TEST(Export, ReadsBackAsTheSameTimings) {
  const Draw random = seeded(1);
  const Names algorithms = {"cudnn:1 k=2", "=SUM(A1)", "a,\"b\";c", "'quoted'",
                            "größe",       "1.50",     "1,5",       "[x]"};
  std::string lines;
  for (const std::string& fields : odd_operators(40, random)) {
    for (const std::string& key : keys_in(single(fields).programs())) {
      lines += Json{{"gpu", "A, \"B\""},
                    {"key", key},
                    {"cache", kNames<Cache>[random(0, 1)]},
                    {"time_us", static_cast<double>(random(1, 1 << 30)) / 997},
                    {"algorithm", algorithms[random(0, std::ssize(algorithms) - 1)]},
                    {"workspace_bytes", random(0, 1) << 39},
                    {"notes", "tensor_core,fft"},
                    {"cold_extra_us", -0.125}}
                   .dump() +
               "\n";
    }
  }
  const Sandbox sandbox;
  sandbox.write("given.jsonl", lines);
  const Outcome first = sandbox.run("opcost import given.jsonl >&2 && opcost export | sort");
  ASSERT_GT(first.lines().size(), 100) << first.err;
  for (const char* file : {"t.csv", "t.jsonl"}) {
    const Outcome again = sandbox.run(fmt::format(
        "opcost export -o {0} && opcost import {0} --db {0}.db >&2 && opcost export --db {0}.db | sort",
        file));
    EXPECT_TRUE(again.out == first.out) << file << again.err;
  }
}

}  // namespace
}  // namespace opcost::test
