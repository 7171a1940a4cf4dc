#include "grammar/expansion.h"

#include "grammar/objects.h"
#include "grammar/symbols.h"

namespace core {
namespace {

constexpr std::uint64_t kCheapWork = 600;

}  // namespace

const Expansion& Expander::expand_anew(Node* state) {
  find_threads(state, std::nullopt);
  auto* expansion = store_.arena.make<Expansion>();
  expansion->threads = store_.arena.copy(threads_);
  expansion->token_threads = store_.arena.copy(token_threads_);
  for (const Thread& thread : threads_) expansion->first |= thread.term->term->first;
  expansion->key_threads = store_.arena.copy(key_threads_);
  for (const KeyThread& thread : key_threads_) expansion->first |= thread.first;
  state->expansion = expansion;
  return *expansion;
}

Expansion Expander::threads_for(Node* state, Byte byte) {
  if (state->expansion != nullptr) return *state->expansion;
  const std::uint64_t work_before = store_.work.spent_on_token();
  find_threads(state, byte);
  // Dear work is better done once for all bytes.
  if (store_.work.spent_on_token() - work_before > kCheapWork) return expand_anew(state);
  return {.key_threads = key_threads_, .threads = threads_, .token_threads = {}, .first = {}};
}

void Expander::find_threads(Node* state, std::optional<Byte> only) {
  threads_.clear();
  token_threads_.clear();
  key_threads_.clear();
  if (Node* top = top_of(state); top->term != nullptr && !top->is_nullable()) {
    threads_.push_back({.term = top, .rest = rest_of(store_, state)});
    return;
  }
  ++call_stamp_;
  call_count_ = 0;
  pending_.assign(1, state);
  visit_pending(kOutside);
  for (std::uint32_t call = 0; call < call_count_; ++call) open(call);
  // Callers come first, so that solving seldom has to recurse.
  for (std::uint32_t call = 0; call < call_count_; ++call) {
    // A term calls nothing, so leaving it unsolved changes no other call.
    const TermFacts* facts = calls_[call].symbol->term;
    if (only && facts != nullptr && !facts->first.has(*only)) continue;
    solve(call);
    const Call& solved = calls_[call];
    if (solved.returns.empty()) continue;
    Node* rest = solved.returns[0].rest;
    if (facts != nullptr) threads_.push_back({.term = solved.symbol, .rest = rest});
    if (solved.symbol->kind == Kind::Tokens)
      token_threads_.push_back({.symbol = solved.symbol, .rest = rest});
    if (solved.symbol->kind == Kind::Keys) {
      key_threads_.push_back(
          {.keys = solved.symbol, .rest = rest, .first = Object(store_, solved.symbol).next_bytes()});
    }
  }
}

void Expander::open(std::uint32_t call) {
  Node* symbol = calls_[call].symbol;
  switch (symbol->kind) {
    case Kind::Then:
    case Kind::Either:
      pending_.push_back(symbol);
      break;
    case Kind::Rule:
      pending_.push_back(body_of(store_, symbol));
      break;
    case Kind::Loop: {
      Node* body = symbol->parts[0];
      add_call(body, {.caller = call,
                      .rest = loop(store_, body, one_less(symbol->low()), one_less(symbol->high()))});
      break;
    }
    case Kind::Members:
      Object(store_, symbol).add_options(pending_);
      break;
    default:
      break;
  }
  visit_pending(call);
}

// Calls each symbol that can come first in one of the pending stacks.
void Expander::visit_pending(std::uint32_t caller) {
  ++visit_stamp_;
  while (!pending_.empty()) {
    Node* stack = pending_.back();
    pending_.pop_back();
    store_.work.spend(4);
    if (stack == store_.blank || stack == store_.nothing || stack->visit_stamp == visit_stamp_) continue;
    stack->visit_stamp = visit_stamp_;
    if (stack->kind == Kind::Either) {
      pending_.insert(pending_.end(), stack->parts.begin(), stack->parts.end());
      continue;
    }
    add_call(top_of(stack), {.caller = caller, .rest = rest_of(store_, stack)});
    if (top_of(stack)->is_nullable()) pending_.push_back(rest_of(store_, stack));
  }
}

void Expander::add_call(Node* symbol, Return back) {
  if (symbol->call_stamp != call_stamp_) {
    if (call_count_ == calls_.size()) calls_.emplace_back();
    symbol->call_stamp = call_stamp_;
    symbol->call = call_count_++;
    Call& call = calls_[symbol->call];
    call.symbol = symbol;
    call.returns.clear();
    call.is_being_solved = false;
  }
  calls_[symbol->call].returns.push_back(back);
}

// Leaves `call` with one return at most to the outside, and one to each call that is still being solved.
void Expander::solve(std::uint32_t call) {
  Call& own = calls_[call];
  const auto is_final = [&](const Return& back) {
    return back.caller == kOutside || calls_[back.caller].is_being_solved;
  };
  if (own.returns.size() == 1 && is_final(own.returns[0])) return;
  const Work::Level level(store_.work);
  own.is_being_solved = true;
  std::vector<Return> returns;
  for (const Return& back : own.returns) {
    store_.work.spend(4);
    if (is_final(back)) {
      returns.push_back(back);
      continue;
    }
    solve(back.caller);
    for (const Return& further : calls_[back.caller].returns) {
      store_.work.spend(4);
      returns.push_back({.caller = further.caller, .rest = then(store_, back.rest, further.rest)});
    }
  }
  merge_returns(call, returns);
  own.is_being_solved = false;
}

void Expander::merge_returns(std::uint32_t call, std::vector<Return>& returns) {
  std::vector<Return>& merged = calls_[call].returns;
  merged.clear();
  std::ranges::sort(returns, {}, &Return::caller);
  Node* rounds = store_.blank;
  for (std::size_t at = 0; at < returns.size();) {
    const std::uint32_t caller = returns[at].caller;
    for (; at < returns.size() && returns[at].caller == caller; ++at) pending_.push_back(returns[at].rest);
    Node* rest = either(store_, pending_);
    pending_.clear();
    if (caller == call) {
      rounds = loop(store_, rest, 0, kEndless);
    } else {
      merged.push_back({.caller = caller, .rest = rest});
    }
  }
  for (Return& back : merged) back.rest = then(store_, rounds, back.rest);
}

}  // namespace core
