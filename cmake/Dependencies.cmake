# Everything but CUDA is linked statically, so that a build runs on a GPU machine with other library versions.
add_link_options(-static-libstdc++ -static-libgcc)

# Some of Debian's archives are not position-independent, so a shared library takes <name>_SHARED in their place.
function(find_archive_for_programs name library)
  find_library(${name}_ARCHIVE NAMES lib${library}.a ${library} REQUIRED)
  find_library(${name}_SHARED ${library} REQUIRED)
  set(${name}_LIBRARY "$<IF:$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>,${${name}_ARCHIVE},${${name}_SHARED}>"
      PARENT_SCOPE)
endfunction()

find_package(Threads REQUIRED)
find_package(Boost 1.74 CONFIG REQUIRED)
find_package(Eigen3 3.4 CONFIG REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)
find_package(CLI11 REQUIRED)
find_path(FP16_INCLUDE_DIR fp16.h REQUIRED)
find_path(NANOFLANN_INCLUDE_DIR nanoflann.hpp REQUIRED)
find_path(RAPIDJSON_INCLUDE_DIR rapidjson/writer.h REQUIRED)
find_file(CHART_JS chart.min.js PATHS /usr/share/javascript/chart.js REQUIRED)
find_archive_for_programs(YAML yaml)
find_library(SQLITECPP_LIBRARY NAMES libSQLiteCpp.a SQLiteCpp REQUIRED)
find_library(SQLITE_LIBRARY NAMES libsqlite3.a sqlite3 REQUIRED)
find_library(JEMALLOC_LIBRARY NAMES libjemalloc_pic.a jemalloc REQUIRED)
