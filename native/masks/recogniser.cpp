#include "masks/recogniser.h"

#include <set>

#include "grammar/symbols.h"

namespace core {

Recogniser::Recogniser(const std::shared_ptr<const Grammar>& grammar, std::uint64_t max_work)
    : work(max_work), store_(work, reach_), states_(store_) {
  reach_.fill(64);  // With no tokens, this says only which counts a search for a text first tries without.
  work.start_token();
  number_of(store_.nothing);
  positions_.push_back(root_of(store_, grammar));
  numbers_.try_emplace(positions_.back(), kStart);
}

Recogniser::Position Recogniser::number_of(Node* state) {
  const auto [found, is_new] = numbers_.try_emplace(state, positions_.size());
  if (is_new) positions_.push_back(state);
  return found->second;
}

Recogniser::Position Recogniser::after(Position position, std::string_view bytes) {
  Node* state = positions_.at(position);
  for (std::size_t at = 0; at < bytes.size() && state != store_.nothing; ++at) {
    work.start_token();
    state = states_.follow(state, bytes.substr(at, 1));
  }
  return number_of(state);
}

Recogniser::Position Recogniser::either(Position one, Position other) {
  work.start_token();
  return number_of(core::either(store_, std::array{positions_.at(one), positions_.at(other)}));
}

std::vector<Byte> Recogniser::next_bytes(Position position) {
  work.start_token();
  Node* state = positions_.at(position);
  std::vector<Byte> bytes;
  states_.expand(state).first.for_each([&](Byte byte) {
    if (states_.step(state, byte) != store_.nothing) bytes.push_back(byte);
  });
  return bytes;
}

std::vector<Recogniser::OpenMark> Recogniser::open_marks(Position position) {
  work.start_token();
  std::vector<OpenMark> marks;
  std::vector<std::pair<Node*, bool>> pending{{positions_.at(position), true}};
  std::set<std::pair<Node*, bool>> seen;
  while (!pending.empty()) {
    const auto [node, is_next] = pending.back();
    pending.pop_back();
    work.spend(30);
    if (!seen.emplace(node, is_next).second) continue;
    if (node->kind == Kind::Mark) {
      marks.emplace_back(node->numbers[0], is_next);
    } else if (node->kind == Kind::Then) {
      pending.emplace_back(node->parts[1], is_next && node->parts[0]->is_nullable());
      pending.emplace_back(node->parts[0], is_next);
    } else if (node->kind == Kind::Either) {
      for (Node* stack : node->parts) pending.emplace_back(stack, is_next);
    }
  }
  return marks;
}

}  // namespace core
