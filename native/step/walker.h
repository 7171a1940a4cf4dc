// A request's place in its grammar, whichever backend serves it.
#pragma once

#include <nanobind/nanobind.h>

#include <memory>
#include <optional>

#include "python/shared_core.h"
#include "step/token_rules.h"

namespace core::step {

// A row that allows nothing is b"". If a call throws, the walker stays where it was.
class Walker {
 public:
  Walker() = default;
  Walker(const Walker&) = default;
  Walker& operator=(const Walker&) = delete;
  virtual ~Walker() = default;

  // How many tokens it has taken.
  [[nodiscard]] virtual std::size_t depth() const = 0;
  virtual bool accept(Token token) = 0;
  virtual void rollback(std::size_t count) = 0;
  virtual nb::bytes row() = 0;
  // The row without the tokens after which no ending fits in `left` tokens. None if that bans none.
  virtual std::optional<nb::bytes> row_within(std::int64_t left) = 0;
  // How many a short ending has, with its stop token.
  virtual std::int64_t tokens_to_end() = 0;
  virtual bool is_complete() = 0;
  // Those that it has taken from `start` on, without stop tokens.
  virtual std::vector<Token> tokens_from(std::size_t start) = 0;
  // Frees what it can find again from its tokens.
  virtual void release() = 0;
  virtual std::unique_ptr<Walker> copy() = 0;
  // Null unless the core itself follows the grammar.
  [[nodiscard]] virtual const Matcher* core_matcher() const { return nullptr; }
};

// `matcher` is the core's own, an engine's in Python, or None for a request with no grammar.
std::unique_ptr<Walker> walker_for(nb::handle matcher, const std::shared_ptr<const TokenRules>& rules);

}  // namespace core::step
