// Between Python's values and the core's.
#pragma once

#include <nanobind/nanobind.h>

#include <cstring>
#include <string>
#include <vector>

#include "matching/matcher.h"

namespace core::python {

namespace nb = nanobind;

inline std::string_view view_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

inline std::vector<std::string> strings_of(const std::vector<nb::bytes>& list) {
  std::vector<std::string> strings;
  strings.reserve(list.size());
  for (const nb::bytes& bytes : list) strings.emplace_back(view_of(bytes));
  return strings;
}

inline std::vector<std::uint32_t> words_of(const nb::bytes& bytes) {
  std::vector<std::uint32_t> words(bytes.size() / sizeof(std::uint32_t));
  if (!words.empty()) std::memcpy(words.data(), bytes.data(), words.size() * sizeof(std::uint32_t));
  return words;
}

inline nb::bytes bytes_of(Numbers words) {
  return nb::bytes(static_cast<const void*>(words.data()), words.size_bytes());
}

// A new list of plain ints. Raises TypeError unless `tokens` is an iterable of integers.
inline nb::list ints_of(nb::handle tokens) {
  PyObject* const copy = PySequence_List(tokens.ptr());
  if (copy == nullptr) throw nb::python_error();
  auto list = nb::steal<nb::list>(copy);
  for (Py_ssize_t at = 0; at < PyList_GET_SIZE(copy); ++at) {
    PyObject* const item = PyList_GET_ITEM(copy, at);
    if (PyLong_CheckExact(item)) continue;
    PyObject* const number = PyNumber_Index(item);
    if (number == nullptr) throw nb::python_error();
    PyList_SetItem(copy, at, number);
  }
  return list;
}

// An integer too large for 64 bits becomes -1, which no row allows either.
inline std::vector<std::int64_t> ids_of(const nb::list& list) {
  std::vector<std::int64_t> ids;
  ids.reserve(list.size());
  for (const nb::handle item : list) {
    int overflow = 0;
    ids.push_back(PyLong_AsLongLongAndOverflow(item.ptr(), &overflow));
    if (ids.back() == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  }
  return ids;
}

}  // namespace core::python
