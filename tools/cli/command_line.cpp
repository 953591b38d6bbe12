#include <iostream>

#include <CLI/CLI.hpp>
#include <unistd.h>

#include "tools/cli/commands.hpp"
#include "tools/cli/output.hpp"

namespace opcost {
namespace {

/// Adds groups of options to one command.
class Command {
 public:
  Command(CLI::App& app, Options& options) : app_(app), options_(options) {
    app.add_flag("--json", options.json, "Print one JSON object a line");
  }

  Command& models(bool required = true) {
    app_.add_option("MODEL", options_.arguments,
                    "A YAML or ONNX file, or a zoo model's name such as resnet50")
        ->required(required);
    repeated("--dim", options_.dims, "NAME=N,...", "Set a named size; several values are a sweep");
    repeated("--input", options_.inputs, "NAME=N,...", "Set an input's whole shape");
    return work();
  }

  Command& work() {
    text("--dtype", options_.dtype, "TYPE", "fp32, tf32, fp16 or bf16");
    text("--mode", options_.mode, "MODE", "train (forward and backward) or infer");
    return text("--layout", options_.layout, "LAYOUT", "nchw or nhwc; by default the faster");
  }

  Command& database() {
    return text("--db", options_.db, "FILE",
                "The database; by default $OPCOST_DB or ~/.local/share/opcost/costs.db");
  }

  Command& shipped() {
    app_.add_flag("--no-shipped", options_.no_shipped, "Ignore the measurements that ship with opcost");
    return database();
  }

  Command& selection() {
    text("--gpu", options_.gpu, "NAME", "A GPU from `opcost list`, or part of its name");
    text("--env", options_.env, "ENV", "An id or label from `opcost list`");
    return specs();
  }

  Command& selections() {
    repeated("--gpu", options_.gpus, "NAME",
             "A GPU from `opcost list`, or part of its name; by default all that were measured");
    repeated("--env", options_.envs, "ENV", "An id or label from `opcost list`");
    repeated("--price", options_.prices, "GPU=N", "What an hour of a GPU costs");
    return specs();
  }

  Command& specs() {
    return text("--gpu-spec", options_.gpu_spec, "FILE", "Datasheets of other GPUs, as YAML, JSON or CSV");
  }

  /// For a default that differs from other commands'.
  Command& by_default(std::string& target, const std::string& value) {
    app_.preparse_callback([&target, value](size_t /*words*/) { target = value; });
    return *this;
  }

  Command& limits() {
    text("--cache", options_.cache_state, "STATE",
         "warm (the default: data stays in L2 where it fits) or cold");
    app_.add_option("--workspace-limit", options_.workspace_limit,
                    "The most workspace for one step, such as 512MiB")
        ->transform(CLI::AsNumberWithUnit(std::map<std::string, double>{{"b", 1},
                                                                        {"kb", 1e3},
                                                                        {"mb", 1e6},
                                                                        {"gb", 1e9},
                                                                        {"kib", 0x1p10},
                                                                        {"mib", 0x1p20},
                                                                        {"gib", 0x1p30}})
                        .description(""))
        ->check(CLI::Range(0.0, 1e18).description(""))
        ->type_name("SIZE");
    app_.add_flag("--deterministic", options_.deterministic,
                  "Only algorithms that give the same bits on every run");
    app_.add_flag("--measured-only", options_.measured_only, "Leave a cost missing rather than predict it");
    return shipped();
  }

  Command& summary() {
    app_.add_option("--top", options_.top, "How many of the costliest nodes to show (10)")
        ->check(CLI::Range(0.0, 1e9).description(""))
        ->type_name("N");
    text("--optimize", options_.optimize, "WHAT",
         "all (the default: fuse and rewrite by cost) or none (node by node, each with its best kernel)");
    text("--optimizer", options_.optimizer, "NAME",
         "none, sgd or adam: add its update and its state; by default none, but adam in `compare`");
    return limits();
  }

  Command& gpu() {
    return text("--cudnn", options_.cudnn_folder, "DIR", "Use the libcudnn.so.9 in this folder");
  }

  Command& tuning() {
    text("--effort", options_.effort, "EFFORT",
         "quick, normal or full; by default normal, but quick in `survey`");
    app_.add_option("--time-limit", options_.time_limit_s,
                    "Stop after this long, such as 90, 90s or 5m, keeping what was measured")
        ->transform(CLI::AsNumberWithUnit(
                        std::map<std::string, double>{{"s", 1}, {"m", 60}, {"min", 60}, {"h", 3600}})
                        .description(""))
        ->check(CLI::Range(0.0, 1e9).description(""))
        ->type_name("TIME");
    app_.add_flag("--force", options_.force, "Measure again what the database already has");
    return label().gpu();
  }

  Command& label() {
    app_.add_option("--label", options_.label, "Name the environment, for --env")
        ->check(
            [](const std::string& label) { return label.contains(',') ? "a label cannot have a comma" : ""; })
        ->type_name("NAME");
    return *this;
  }

  Command& words(const std::string& help) {
    app_.add_option("OPERATOR", options_.arguments, help)->required();
    return work();
  }

  Command& files(const std::string& help) {
    app_.add_option("FILE", options_.arguments, help)->required();
    return database();
  }

  Command& text(const std::string& name, std::string& target, const std::string& kind,
                const std::string& help) {
    app_.add_option(name, target, help)->type_name(kind);
    return *this;
  }

 private:
  void repeated(const std::string& name, Names& target, const std::string& kind, const std::string& help) {
    app_.add_option(name, target, help)->allow_extra_args(false)->type_name(kind);
  }

  CLI::App& app_;
  Options& options_;
};

using Function = Exit (*)(const Options&);

void add_commands(CLI::App& app, Options& options, Function& chosen) {
  app.require_subcommand(0, 1);
  const auto add = [&](const char* name, Function function, const char* help) {
    return Command(*app.add_subcommand(name, help)->callback([&chosen, function] { chosen = function; }),
                   options);
  };

  add("check", check_command, "Show each node's shape, parameters and FLOPs").models().shipped();
  add("convert", convert_command, "Write a model, such as an ONNX file, as YAML")
      .models()
      .text("-o,--output", options.output, "FILE", "By default standard output")
      .text("--weights", options.files.weights, "FILE", "Also write the weights to a safetensors file");
  add("tune", tune_command, "Measure what the database lacks, then estimate (needs a GPU)")
      .models(false)
      .summary()
      .tuning()
      .text("--ops", options.ops_file, "FILE",
            "Also measure these operators: JSON Lines as `query` reads, or CSV")
      .text("--devices", options.devices, "all|N,...", "Share the work among these GPUs of this machine")
      .text("--shard", options.shard, "I/N", "Measure only the Ith of N even parts, for `merge` to join")
      .text("--ray", options.ray, "ADDRESS", "Measure on every model of GPU in this Ray cluster");
  add("op", op_command, "Tune one operator and list every candidate (needs a GPU)")
      .words("With its attributes: conv input=64,256,14,14 out_channels=256 kernel_size=3")
      .limits()
      .tuning();
  add("estimate", estimate_command, "Sum a model's measured and predicted costs")
      .models()
      .selection()
      .summary();
  add("run", run_command, "Execute a tuned model and show its real time beside the estimate (needs a GPU)")
      .models()
      .summary()
      .gpu()
      .text("--inputs", options.files.inputs, "FILE",
            "Read inputs from a safetensors file; by default they are random")
      .text("--weights", options.files.weights, "FILE",
            "Read weights from a safetensors file; by default an ONNX file's own, or random")
      .text("--results", options.files.results, "FILE",
            "Write outputs, gradients and statistics to a safetensors file");
  add("query", query_command, "Answer operators given as JSON Lines on standard input")
      .work()
      .selection()
      .limits();
  add("compare", compare_command, "Show GPUs side by side").models().selections().summary();
  add("diff", diff_command, "Show what changed between two environments")
      .models()
      .summary()
      .text("--from", options.from, "ENV", "An id or label from `opcost list`")
      .text("--to", options.to, "ENV", "Another")
      .text("--pick", options.pick, "WHICH", "best (the default), or first: cuDNN's own choices")
      .text("--fail-over", options.fail_over, "PERCENT",
            "Exit with 1 if a model's total grows by more, such as 5%");
  add("report", report_command, "Write one HTML page with the graph and charts")
      .models()
      .selections()
      .summary()
      .text("-o,--output", options.output, "FILE", "The page");
  add("survey", survey_command, "Measure what teaches the cost model most, for five minutes (needs a GPU)")
      .by_default(options.effort, "quick")
      .limits()
      .tuning()
      .specs();
  add("fit", fit_command, "Fit the cost model and show its held-out error").selection().limits();
  add("import", import_command, "Add timings from elsewhere to the database")
      .files(
          "JSON Lines or CSV, with an operator or a key, gpu and time_us on each line; - is standard input")
      .work()
      .specs()
      .text("--gpu", options.gpu, "NAME", "For lines that name none")
      .text("--cache", options.cache_state, "STATE", "For lines that name none: warm (the default) or cold")
      .label();
  add("export", export_command, "Write each problem's best timing, as `import` reads it")
      .selection()
      .limits()
      .text("-o,--output", options.output, "FILE", "By default standard output")
      .text("--format", options.format, "FORMAT",
            "jsonl or csv; by default csv for a file named so, else jsonl");
  add("list", list_command, "List the measured environments, and the GPUs that have a datasheet").shipped();
  add("merge", merge_command, "Add other databases' measurements to the database").files("Databases to read");
  add("completion", completion_command, "Print the script for bash that completes opcost's commands");
  add("doctor", doctor_command, "Show what was found, and how to fix what was not").database().gpu();
}

void require_command(const CLI::App& app, const std::string& word) {
  Names commands;
  for (const CLI::App* command : app.get_subcommands({})) commands.push_back(command->get_name());
  if (!std::ranges::contains(commands, word)) reject("{}", unknown("command", word, commands));
}

}  // namespace

Options parse_options(const Names& words) {
  CLI::App app;
  Options options;
  Function chosen = nullptr;
  add_commands(app, options, chosen);
  try {
    app.parse(Names(words.rbegin(), words.rend()));
  } catch (const CLI::ParseError& error) {
    reject("{}", error.what());
  }
  return options;
}

Exit run_command_line(const Names& words) {
  CLI::App app("Measures what a neural network's operators cost on an NVIDIA GPU, and sums the whole graph.",
               "opcost");
  app.set_version_flag("--version", OPCOST_VERSION);
  app.footer("Exit codes: 0 done, 1 a check failed, 2 bad input, 3 no usable GPU, 4 a cost is missing.");
  Options options;
  Function chosen = nullptr;
  add_commands(app, options, chosen);
  if (!words.empty() && !words[0].starts_with('-')) require_command(app, words[0]);
  try {
    app.parse(Names(words.rbegin(), words.rend()));
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? Exit::done : Exit::bad_input;
  }
  if (chosen == nullptr) {
    std::cerr << app.help();
    return Exit::bad_input;
  }
  // Programs read the answers to queries, unless a person is looking at them.
  options.json |= chosen == query_command && isatty(STDOUT_FILENO) == 0;
  return chosen(options);
}

}  // namespace opcost
