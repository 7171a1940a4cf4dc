// The gap between an end marker and the answer. It takes some whitespace, and once an opener such as
// <response>. A token that the grammar itself allows always goes to the grammar.
#include "step/trail.h"

namespace core::step {

// For a token that the grammar has refused.
bool Trail::give_to_gap(Token token) {
  if (!last().gap_has_opener && std::ranges::find(gap_openers_, token) != gap_openers_.end()) {
    last().gap_has_opener = true;
    return allows(rules_->allowed, token);
  }
  const std::vector<Indent>& indents = rules_->indents->by_token;
  const auto indent = std::ranges::lower_bound(indents, token, {}, &Indent::token);
  if (indent == indents.end() || indent->token != token || !has_bit(rules_->filter->text, token))
    return false;
  if (std::cmp_greater(indent->width, last().gap_room)) return false;
  if (indent->rest == kNoToken) {
    last().gap_room -= static_cast<std::int32_t>(indent->width);
    return true;
  }
  if (rules_->is_stop(indent->rest) || !walker().accept(indent->rest)) return false;
  ++last().depth;
  last().gap_room = -1;
  return true;
}

// `starts` are tokens of the grammar's own row. Adds those that the gap takes, whole or in part.
nb::bytes Trail::with_gap(const nb::bytes& starts, bool takes_blanks) {
  const nb::bytes own = walker().row();
  return rules_->edited(starts, [&](Bits bits) {
    for (const auto& [token, width, rest] : rules_->indents->by_token) {
      const bool fits = rest == kNoToken ? takes_blanks : allows(starts, rest) && !rules_->is_stop(rest);
      if (fits && std::cmp_less_equal(width, last().gap_room) && has_bit(rules_->filter->text, token) &&
          !allows(own, token)) {
        set_bit(bits, token);
      }
    }
    if (!takes_blanks || last().gap_has_opener) return;
    for (const Token opener : gap_openers_) {
      if (allows(rules_->allowed, opener) && !allows(own, opener)) set_bit(bits, opener);
    }
  });
}

}  // namespace core::step
