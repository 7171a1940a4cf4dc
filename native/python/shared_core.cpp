#include "python/shared_core.h"

#include "python/conversions.h"

namespace core::python {

void SharedCore::trim() {
  Turn own = turn();
  core.trim();
  drop_old_rows(own);
}

void SharedCore::close() {
  Turn own = turn();
  core.set_max_bytes(0);
  core.trim();
  drop_old_rows(own);
}

void SharedCore::drop_old_rows(Turn& turn) {
  turn.take_interpreter();
  if (generation_ != core.generation()) {
    generation_ = core.generation();
    packed_ = std::vector<nb::object>();
  }
}

nb::bytes SharedCore::packed(Turn& turn, Row& row, const TokenFilter& filter) {
  drop_old_rows(turn);
  if (row.number < packed_.size() && packed_[row.number].is_valid())
    return nb::borrow<nb::bytes>(packed_[row.number]);
  const std::size_t words = core.vocabulary.words();
  nb::bytes bytes(static_cast<const void*>(nullptr), words * sizeof(std::uint32_t));
  // A new bytes object may be written to until it is shared.
  const Bits bits(reinterpret_cast<std::uint32_t*>(PyBytes_AsString(bytes.ptr())), words);
  if (!write_row(row, filter, bits)) bytes = nb::bytes("");
  // Most rows of a schema that comes once are used once, and are not worth their memory.
  if (++row.uses > 1) {
    if (packed_.size() <= row.number) packed_.resize(row.number + std::size_t{1});
    packed_[row.number] = bytes;
    core.cache().store.arena.charge(bytes.size() + sizeof(PyVarObject) + (4 * sizeof(void*)));
  }
  return bytes;
}

nb::bytes SharedCore::row(Matcher& matcher) {
  Turn own = turn();
  return packed(own, matcher.row(), matcher.filter());
}

nb::object SharedCore::row_within(Matcher& matcher, std::int64_t left) {
  const std::vector<std::uint32_t> bits = [&] {
    const Turn own = turn();
    return matcher.row_within(left);
  }();
  if (bits.empty()) return nb::none();
  const bool allows_any = std::ranges::any_of(bits, [](std::uint32_t word) { return word != 0; });
  return allows_any ? bytes_of(bits) : nb::bytes("");
}

}  // namespace core::python
