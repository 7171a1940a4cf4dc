#include "base/work.h"

#include <algorithm>
#include <string>

namespace core {

void Work::check() {
  if (spent_ >= next_notice_) {
    start_call();
    if (on_long_call) on_long_call();
  }
  if (spent_on_token() > limit_) {
    throw LimitError("the work for one token is past the limit max_work=" + std::to_string(limit_));
  }
  next_check_ = spent_ + std::min(next_notice_ - spent_, limit_ - spent_on_token());
}

void Work::refuse_depth() { throw LimitError("the constraint is too deep to follow: lower its nesting"); }

}  // namespace core
