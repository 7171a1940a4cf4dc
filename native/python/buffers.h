// A caller's numpy arrays, through Python's buffer protocol.
#pragma once

#include <nanobind/nanobind.h>

#include <cstring>
#include <stdexcept>
#include <string>
#include <string_view>

namespace core::python {

namespace nb = nanobind;

// A wrong argument. It becomes a StructuredOutputError.
class CallError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A writable array of two dimensions, with any strides.
class Matrix {
 public:
  Matrix(nb::handle array, const char* problem) {
    if (PyObject_GetBuffer(array.ptr(), &view_, PyBUF_RECORDS) != 0) {
      PyErr_Clear();
      throw CallError(problem);
    }
  }
  ~Matrix() { PyBuffer_Release(&view_); }
  Matrix(const Matrix&) = delete;
  Matrix& operator=(const Matrix&) = delete;

  [[nodiscard]] bool has_two_dimensions() const { return view_.ndim == 2; }
  [[nodiscard]] std::string_view format() const { return view_.format; }
  [[nodiscard]] std::size_t item_size() const { return static_cast<std::size_t>(view_.itemsize); }
  [[nodiscard]] std::size_t height() const { return static_cast<std::size_t>(view_.shape[0]); }
  [[nodiscard]] std::size_t width() const { return static_cast<std::size_t>(view_.shape[1]); }
  [[nodiscard]] bool has_adjacent_columns() const { return view_.strides[1] == view_.itemsize; }
  [[nodiscard]] char* at(std::size_t row, std::size_t column) const {
    return static_cast<char*>(view_.buf) + (static_cast<std::ptrdiff_t>(row) * view_.strides[0]) +
           (static_cast<std::ptrdiff_t>(column) * view_.strides[1]);
  }

 private:
  Py_buffer view_{};
};

// Where a caller wants dense rows.
class RowBuffer {
 public:
  RowBuffer(nb::handle array, std::size_t words) : matrix_(array, kNoBuffer), words_(words) {
    const bool is_signed = matrix_.format() == "i" || matrix_.format() == "l";
    if (!is_signed || matrix_.item_size() != kWord) throw CallError(kNoBuffer);
    if (!matrix_.has_two_dimensions() || matrix_.width() != words)
      throw CallError("the buffer must be shaped (rows, " + std::to_string(words) +
                      "), for rows of so many words");
  }

  // Gives `first_row` as a number, if `count` rows fit from there on.
  [[nodiscard]] std::size_t check(nb::handle first_row, std::size_t count) const {
    const Py_ssize_t first = PyNumber_AsSsize_t(first_row.ptr(), nullptr);
    if (first < 0) {
      PyErr_Clear();
      throw CallError(std::string("a first row must be a whole number, 0 or more, not ") +
                      nb::repr(first_row).c_str());
    }
    if (const std::size_t needed = static_cast<std::size_t>(first) + count; needed > matrix_.height()) {
      throw CallError("the buffer needs at least " + std::to_string(needed) + " rows of " +
                      std::to_string(words_) + " words, but it has " + std::to_string(matrix_.height()));
    }
    return static_cast<std::size_t>(first);
  }

  void write(std::size_t row, const nb::bytes& bits) const {
    if (bits.size() != words_ * kWord) throw CallError("a row is for another vocabulary");
    if (matrix_.has_adjacent_columns()) {
      std::memcpy(matrix_.at(row, 0), bits.data(), bits.size());
      return;
    }
    for (std::size_t word = 0; word < words_; ++word)
      std::memcpy(matrix_.at(row, word), bits.c_str() + (word * kWord), kWord);
  }

 private:
  static constexpr std::size_t kWord = sizeof(std::uint32_t);
  static constexpr const char* kNoBuffer =
      "the buffer must be a writable numpy int32 array; for a tensor, pass tensor.numpy()";

  Matrix matrix_;
  std::size_t words_;
};

}  // namespace core::python
