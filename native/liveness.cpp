#include "liveness.h"

#include <queue>
#include <tuple>
#include <unordered_map>

#include "widening.h"

namespace core {
namespace {

// Looks for a way from an intersection to the end of a text, nearest first.
class Search {
 public:
  explicit Search(Store& store) : store_(store) {}

  bool finds_a_text(Node* start) {
    came_from_[start] = nullptr;
    queue(start);
    while (!frontier_.empty()) {
      Node* term = std::get<Node*>(frontier_.top());
      frontier_.pop();
      if (leads_to_a_text(term)) {
        for (; term != nullptr; term = came_from_[term]) term->term->life = Life::Alive;
        return true;
      }
    }
    for (const auto& [term, _] : came_from_) term->term->life = Life::Dead;
    return false;
  }

 private:
  void queue(Node* term) { frontier_.emplace(-std::int64_t{term->shortest}, ++queued_, term); }

  // True if one byte leads to a term that is known to be alive. Queues those that are not known.
  bool leads_to_a_text(Node* term) {
    bool is_found = false;
    (term->term->cuts & term->term->first).any_of([&](Byte byte) {
      store_.work.spend(20);
      Node* rest = derive(store_, term, byte);
      if (rest->kind != Kind::Both || rest->is_nullable() || rest->term->life != Life::Unknown) {
        is_found = is_alive(store_, rest);
        return is_found;
      }
      if (is_dead_at_any_count(rest) || !came_from_.try_emplace(rest, term).second) return false;
      queue(rest);
      if (rest->shortest >= term->shortest) return false;
      queue(term);  // Its other bytes can wait: a long least length is then one straight path.
      return true;
    });
    return is_found;
  }

  // This spares the search from trying every length that a large count has room for.
  bool is_dead_at_any_count(Node* term) {
    return term->term->has_far_count && !is_alive(store_, uncounted(store_, term));
  }

  Store& store_;
  std::priority_queue<std::tuple<std::int64_t, std::uint64_t, Node*>> frontier_;
  std::unordered_map<Node*, Node*> came_from_;
  std::uint64_t queued_ = 0;
};

bool find_out(Store& store, Node* term) {
  const Work::Level level(store.work);
  switch (term->kind) {
    case Kind::Both:
      return Search(store).finds_a_text(term);
    case Kind::Seq:
      for (; term->kind == Kind::Seq && !term->term->is_plain; term = term->parts[1]) {
        store.work.spend(2);
        if (!is_alive(store, term->parts[0])) return false;
      }
      return is_alive(store, term);
    default:
      store.work.spend(term->parts.size());
      return std::ranges::any_of(term->parts, [&](Node* part) { return is_alive(store, part); });
  }
}

}  // namespace

bool is_alive(Store& store, Node* term) {
  if (term->term->is_plain || term->is_nullable()) return term != store.nothing;
  if (term->term->life == Life::Unknown) term->term->life = find_out(store, term) ? Life::Alive : Life::Dead;
  return term->term->life == Life::Alive;
}

}  // namespace core
