// The derivative of a term by a byte is the term for what may follow that byte (Brzozowski, 1964).
#pragma once

#include "terms/store.h"

namespace core {

// The result may have no text without being `nothing`, if it holds an intersection.
Node* derive(Store& store, Node* term, Byte byte);

}  // namespace core
