add_library(opcost_graph STATIC
  decompose.cpp error.cpp key.cpp lowering.cpp memory_plan.cpp model.cpp model_reader.cpp operator.cpp
  parse_json.cpp parse_yaml.cpp primitive.cpp problem.cpp program.cpp reference.cpp single_operator.cpp
  sizes.cpp tensor.cpp text.cpp value.cpp window.cpp wiring.cpp
  ops/common.cpp ops/convolution.cpp ops/matrix.cpp ops/norm.cpp ops/pointwise.cpp ops/pool.cpp ops/shape.cpp)
target_include_directories(opcost_graph PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(opcost_graph
  PUBLIC fmt::fmt-header-only
  PRIVATE Boost::headers nlohmann_json::nlohmann_json ${YAML_CPP_LIBRARY})
