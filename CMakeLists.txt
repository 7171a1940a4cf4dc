cmake_minimum_required(VERSION 3.18...4.0)
project(structured_output LANGUAGES CXX)

option(STRICT "Treat warnings as errors" OFF)
option(SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS native/*/*.cpp)
nanobind_add_module(_core NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
target_include_directories(_core PRIVATE native)
# As one unit it compiles several times sooner, and small functions are inlined across files.
set_target_properties(_core PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

if(NOT MSVC)
  target_compile_options(_core PRIVATE -Wall -Wextra -Wconversion -Wshadow $<$<BOOL:${STRICT}>:-Werror>)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    target_compile_options(_core PRIVATE -mpopcnt)
  endif()
endif()

if(SANITIZE)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_compile_definitions(_core PRIVATE CORE_SANITIZED _GLIBCXX_ASSERTIONS)
  target_compile_options(_core PRIVATE ${sanitizers} -O0 -g1)
  target_link_options(_core PRIVATE ${sanitizers})
endif()

install(TARGETS _core LIBRARY DESTINATION structured_output)
