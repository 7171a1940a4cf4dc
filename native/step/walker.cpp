#include "step/walker.h"

#include <nanobind/stl/vector.h>

namespace core::step {
namespace {

std::optional<nb::bytes> row_or_none(const nb::object& row) {
  return row.is_none() ? std::nullopt : std::optional(nb::cast<nb::bytes>(row));
}

// Each call takes its own turn, so Python never runs under the core's lock.
class CoreWalker final : public Walker {
 public:
  explicit CoreWalker(const python::SharedMatcher& like)
      : shared_(like.shared), matcher_(copy_of(like.matcher)) {}

  [[nodiscard]] std::size_t depth() const override { return matcher_.depth(); }
  bool accept(Token token) override {
    const std::int64_t id = token;
    const python::Turn turn = shared_->turn();
    return matcher_.accept(Ids(&id, 1)) == 1;
  }
  void rollback(std::size_t count) override {
    const python::Turn turn = shared_->turn();
    matcher_.rollback(count);
  }
  nb::bytes row() override { return shared_->row(matcher_); }
  std::optional<nb::bytes> row_within(std::int64_t left) override {
    return row_or_none(shared_->row_within(matcher_, left));
  }
  std::int64_t tokens_to_end() override {
    const python::Turn turn = shared_->turn();
    return matcher_.tokens_to_end();
  }
  bool is_complete() override {
    const python::Turn turn = shared_->turn();
    return matcher_.is_complete();
  }
  std::vector<Token> tokens_from(std::size_t start) override { return matcher_.tokens_from(start); }
  void release() override {
    const python::Turn turn = shared_->turn();
    matcher_.release();
  }
  std::unique_ptr<Walker> copy() override {
    return std::make_unique<CoreWalker>(python::SharedMatcher{.shared = shared_, .matcher = matcher_});
  }
  [[nodiscard]] const Matcher* core_matcher() const override { return &matcher_; }

 private:
  Matcher copy_of(const Matcher& matcher) {
    const python::Turn turn = shared_->turn();
    return matcher.copy();
  }

  std::shared_ptr<python::SharedCore> shared_;
  Matcher matcher_;
};

// See `Matcher` in backends/matcher.py.
class EngineWalker final : public Walker {
 public:
  explicit EngineWalker(nb::object matcher) : matcher_(std::move(matcher)) {}

  [[nodiscard]] std::size_t depth() const override { return depth_; }
  bool accept(Token token) override {
    const bool is_taken = nb::cast<bool>(matcher_.attr("take")(token));
    depth_ += is_taken ? 1 : 0;
    return is_taken;
  }
  void rollback(std::size_t count) override {
    depth_ -= count;
    matcher_.attr("rollback")(count);
  }
  nb::bytes row() override { return nb::cast<nb::bytes>(matcher_.attr("row")()); }
  std::optional<nb::bytes> row_within(std::int64_t left) override {
    return row_or_none(matcher_.attr("row_within")(left));
  }
  std::int64_t tokens_to_end() override { return nb::cast<std::int64_t>(matcher_.attr("tokens_to_end")()); }
  bool is_complete() override { return nb::cast<bool>(matcher_.attr("is_complete")()); }
  std::vector<Token> tokens_from(std::size_t start) override {
    return nb::cast<std::vector<Token>>(matcher_.attr("tokens")(start));
  }
  void release() override { matcher_.attr("release")(); }
  std::unique_ptr<Walker> copy() override {
    auto twin = std::make_unique<EngineWalker>(matcher_.attr("copy")());
    twin->depth_ = depth_;
    return twin;
  }

 private:
  nb::object matcher_;
  std::size_t depth_ = 0;
};

// With no grammar, the row is the allowed ids, and the output may end anywhere.
class FreeWalker final : public Walker {
 public:
  explicit FreeWalker(std::shared_ptr<const TokenRules> rules) : rules_(std::move(rules)) {}

  [[nodiscard]] std::size_t depth() const override { return depth_; }
  bool accept(Token token) override {
    const bool is_taken = token < rules_->width && allows(rules_->allowed, token);
    depth_ += is_taken ? 1 : 0;
    return is_taken;
  }
  void rollback(std::size_t count) override { depth_ -= count; }
  nb::bytes row() override { return rules_->allowed; }
  std::optional<nb::bytes> row_within(std::int64_t) override { return std::nullopt; }
  std::int64_t tokens_to_end() override { return 1; }
  bool is_complete() override { return true; }
  std::vector<Token> tokens_from(std::size_t) override { return {}; }
  void release() override {}
  std::unique_ptr<Walker> copy() override { return std::make_unique<FreeWalker>(*this); }

 private:
  std::shared_ptr<const TokenRules> rules_;
  std::size_t depth_ = 0;
};

}  // namespace

std::unique_ptr<Walker> walker_for(nb::handle matcher, const std::shared_ptr<const TokenRules>& rules) {
  if (matcher.is_none()) return std::make_unique<FreeWalker>(rules);
  if (nb::isinstance<python::SharedMatcher>(matcher))
    return std::make_unique<CoreWalker>(nb::cast<const python::SharedMatcher&>(matcher));
  return std::make_unique<EngineWalker>(nb::borrow(matcher));
}

}  // namespace core::step
