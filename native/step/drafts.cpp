// Looking ahead along a list or a tree of drafts. It leaves the request where it stands.
#include "step/course.h"

namespace core::step {

// A draft that takes too much work is cut, since the model may never write it.
bool Course::push_draft(Token token) {
  if (outcome != Outcome::Running) return trail.rules().is_stop(token);
  try {
    return trail.push(token);
  } catch (const SlowMasksError&) {
    throw;
  } catch (const LimitError&) {
    return false;
  }
}

// Nor does a row after a draft fail the request, if it is empty or takes too much work.
nb::bytes Course::row_after_draft() {
  try {
    if (outcome == Outcome::Running) {
      if (nb::bytes row = trail.row(); row.size() > 0) return row;
    }
  } catch (const SlowMasksError&) {
    throw;
  } catch (const LimitError&) {  // NOLINT(bugprone-empty-catch): the same as for an empty row.
  }
  return trail.rules().only_stops;
}

// Calls `look` with each node whose whole path is allowed, while the trail stands after it.
template <class Look>
void Course::visit(const Draft& draft, const Look& look) {
  const Trail::Detour detour(trail);
  count_all_tokens();
  const std::size_t count = draft.tokens.size();
  if (!draft.is_tree()) {
    for (std::size_t node = 0; node < count && push_draft(draft.tokens[node]); ++node) look(node);
    return;
  }
  std::vector<std::vector<std::size_t>> children(count + 1);
  for (std::size_t node = 0; node < count; ++node)
    children.at(static_cast<std::size_t>(draft.parents[node] + 1)).push_back(node);
  struct Visit {
    std::size_t node;
    std::size_t size;  // Of the trail, at the node's parent.
  };
  std::vector<Visit> todo;
  const auto plan = [&](const std::vector<std::size_t>& nodes) {
    for (const std::size_t node : nodes) todo.push_back({.node = node, .size = trail.size()});
  };
  for (plan(children[0]); !todo.empty();) {
    const Visit next = todo.back();
    todo.pop_back();
    trail.cut(next.size);
    if (!push_draft(draft.tokens[next.node])) continue;
    look(next.node);
    plan(children[next.node + 1]);
  }
}

std::vector<std::size_t> Course::allowed_nodes(const Draft& draft) {
  std::vector<std::size_t> nodes;
  visit(draft, [&](std::size_t node) { nodes.push_back(node); });
  std::ranges::sort(nodes);
  return nodes;
}

std::size_t Course::count_allowed(const Draft& draft) {
  std::size_t count = 0;
  visit(draft, [&](std::size_t) { ++count; });
  return count;
}

bool Course::add_rows(const Draft& draft, std::vector<nb::bytes>& rows) {
  count_all_tokens();
  nb::bytes present = outcome == Outcome::Running ? trail.row() : trail.rules().only_stops;
  if (present.size() == 0) return false;
  const std::size_t first = rows.size();
  rows.push_back(std::move(present));
  if (draft.tokens.empty()) return true;
  rows.resize(first + 1 + draft.tokens.size());
  visit(draft, [&](std::size_t node) { rows[first + 1 + node] = row_after_draft(); });
  // A node that is not reached repeats its parent's row.
  for (std::size_t node = 0; node < draft.tokens.size(); ++node) {
    const std::size_t parent = draft.is_tree() ? static_cast<std::size_t>(draft.parents[node] + 1) : node;
    if (!rows[first + 1 + node].is_valid()) rows[first + 1 + node] = rows[first + parent];
  }
  return true;
}

bool Course::add_last_row(const Draft& draft, std::vector<nb::bytes>& rows) {
  const Trail::Detour detour(trail);
  count_all_tokens();
  const auto refused = std::ranges::find_if_not(draft.tokens, [&](Token token) { return push_draft(token); });
  if (refused == draft.tokens.begin()) return add_rows({}, rows);
  rows.push_back(row_after_draft());
  return true;
}

std::optional<nb::bytes> Course::row_after(const std::vector<Token>& ahead) {
  const Trail::Detour detour(trail);
  count_all_tokens();
  if (!std::ranges::all_of(ahead, [&](Token token) { return trail.push(token); })) return std::nullopt;
  return trail.row();
}

std::optional<nb::bytes> Course::answer_row_after(const std::vector<Token>& ahead) {
  const Trail::Detour detour(trail);
  if (!std::ranges::all_of(ahead, [&](Token token) { return trail.push_to_answer(token); }))
    return std::nullopt;
  return trail.answer_row();
}

}  // namespace core::step
