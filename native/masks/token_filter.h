// What a request adds to its grammar: which tokens may be text, and which end the output.
#pragma once

#include <atomic>
#include <vector>

#include "masks/vocabulary.h"

namespace core {

struct TokenFilter {
  std::vector<std::uint32_t> text;  // Bits. These tokens are the grammar's to judge.
  std::vector<Token> stops;         // After one of these, only they are allowed.
  std::vector<Token> final_stops;   // Those that may end a complete output.
  std::vector<Token> named_stops;   // Those of them whose own text may complete it.
  std::uint32_t serial = ++last_serial;

  static inline std::atomic<std::uint32_t> last_serial;
};

}  // namespace core
