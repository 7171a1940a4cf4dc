// Logits are seen as integers of their size, so one loop serves every type of float.
#include "python/kernel.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <vector>

#include "masks/vocabulary.h"
#include "python/buffers.h"

// Each function is built twice, and the loader picks the one that the processor has.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(CORE_SANITIZED)
#define CORE_FOR_EACH_PROCESSOR [[gnu::target_clones("avx2", "default")]]
#else
#define CORE_FOR_EACH_PROCESSOR
#endif

namespace core::python {
namespace {

// Masks 32 logits for each word, as whole vectors. A plain loop would become masked stores, which are slow.
template <class Logit>
[[gnu::always_inline]] inline void mask_words(char* row, Numbers words, Logit banned) {
  constexpr std::size_t kBytes = 32;
  constexpr std::size_t kLanes = kBytes / sizeof(Logit);
  // NOLINTNEXTLINE(modernize-use-using): with a template's type, the attribute needs this form.
  typedef Logit Lanes __attribute__((vector_size(kBytes)));
  Lanes lane_bits;
  for (std::size_t lane = 0; lane < kLanes; ++lane)
    lane_bits[lane] = static_cast<Logit>(std::uint64_t{1} << lane);
  const Lanes all_banned = Lanes{} + banned;
  for (std::size_t word = 0; word < words.size(); ++word) {
    const std::uint32_t bits = words[word];
    if (bits == UINT32_MAX) continue;
    for (std::size_t first = 0; first < 32; first += kLanes) {
      char* place = row + (((32 * word) + first) * sizeof(Logit));
      Lanes lanes = all_banned;
      if (bits != 0) {
        std::memcpy(&lanes, place, kBytes);
        const auto own_bits = static_cast<Logit>(bits >> first);
        lanes = (lane_bits & own_bits) != 0 ? lanes : all_banned;
      }
      std::memcpy(place, &lanes, kBytes);
    }
  }
}

CORE_FOR_EACH_PROCESSOR void mask_vectors(char* row, Numbers words, std::uint16_t banned) {
  mask_words(row, words, banned);
}
CORE_FOR_EACH_PROCESSOR void mask_vectors(char* row, Numbers words, std::uint32_t banned) {
  mask_words(row, words, banned);
}
CORE_FOR_EACH_PROCESSOR void mask_vectors(char* row, Numbers words, std::uint64_t banned) {
  mask_words(row, words, banned);
}

template <class Logit>
class MaskedRow {
 public:
  MaskedRow(const Matrix& logits, std::size_t row, Numbers bits, Logit banned)
      : logits_(logits), row_(row), bits_(bits), banned_(banned) {}

  void mask() const {
    const std::size_t words =
        logits_.has_adjacent_columns() ? std::min(logits_.width() / 32, bits_.size()) : 0;
    mask_vectors(logits_.at(row_, 0), bits_.first(words), banned_);
    for (std::size_t column = 32 * words; column < logits_.width(); ++column) {
      if (!allows(column)) set(column, banned_);
    }
  }

  // If another rule has banned every allowed token, they become equally likely.
  void restore_if_dead() const {
    if (!for_each_allowed([&](std::size_t column) { return get(column) == banned_; })) return;
    for_each_allowed([&](std::size_t column) {
      set(column, 0);
      return true;
    });
  }

 private:
  [[nodiscard]] bool allows(std::size_t column) const {
    return column / 32 < bits_.size() && has_bit(bits_, static_cast<Token>(column));
  }

  // Goes on while `visit` says so, and says whether it came to the end.
  template <class Visit>
  bool for_each_allowed(const Visit& visit) const {  // NOLINT(modernize-use-nodiscard)
    for (std::size_t word = 0; word < bits_.size(); ++word) {
      for (std::uint32_t left = bits_[word]; left != 0; left &= left - 1) {
        const std::size_t column = (32 * word) + static_cast<std::size_t>(std::countr_zero(left));
        if (column < logits_.width() && !visit(column)) return false;
      }
    }
    return true;
  }

  [[nodiscard]] Logit get(std::size_t column) const {
    Logit value = 0;
    std::memcpy(&value, logits_.at(row_, column), sizeof(Logit));
    return value;
  }

  void set(std::size_t column, Logit value) const {
    std::memcpy(logits_.at(row_, column), &value, sizeof(Logit));
  }

  const Matrix& logits_;
  std::size_t row_;
  Numbers bits_;
  Logit banned_;
};

template <class Logit>
void mask_all(const Matrix& logits, const std::vector<std::optional<Numbers>>& masks, std::int64_t banned,
              bool restores) {
  const nb::gil_scoped_release released;
  for (std::size_t row = 0; row < masks.size(); ++row) {
    if (const std::optional<Numbers>& bits = masks[row]) {
      const MaskedRow<Logit> masked(logits, row, *bits, static_cast<Logit>(banned));
      masked.mask();
      if (restores) masked.restore_if_dead();
    }
  }
}

void mask_logits(nb::handle array, const std::vector<std::optional<nb::bytes>>& rows, std::int64_t banned,
                 bool restores) {
  const Matrix logits(array, "the logits must be writable");
  if (!logits.has_two_dimensions() || logits.height() != rows.size())
    throw CallError("each row of logits needs a mask or None");
  std::vector<std::optional<Numbers>> masks(rows.size());
  for (std::size_t at = 0; at < rows.size(); ++at) {
    if (const std::optional<nb::bytes>& row = rows[at])
      masks[at] =
          Numbers(static_cast<const std::uint32_t*>(row->data()), row->size() / sizeof(std::uint32_t));
  }
  switch (logits.item_size()) {
    case 2:
      return mask_all<std::uint16_t>(logits, masks, banned, restores);
    case 4:
      return mask_all<std::uint32_t>(logits, masks, banned, restores);
    case 8:
      return mask_all<std::uint64_t>(logits, masks, banned, restores);
    default:
      throw CallError("a logit must have 2, 4 or 8 bytes");
  }
}

void write_rows(nb::handle buffer, const std::vector<std::optional<nb::bytes>>& rows, std::size_t words) {
  const RowBuffer target(buffer, words);
  const std::size_t first = target.check(nb::int_(0), rows.size());
  for (std::size_t at = 0; at < rows.size(); ++at) {
    if (const std::optional<nb::bytes>& row = rows[at]) target.write(first + at, *row);
  }
}

}  // namespace

void bind_kernel(nb::module_& module) {
  module.def("mask_logits", &mask_logits);
  module.def("write_rows", &write_rows, nb::arg().none(), nb::arg(), nb::arg());
}

}  // namespace core::python
