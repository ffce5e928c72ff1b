// Appending to a cache, written from its definition in docs/api.md.
#pragma once
#include "halation/halation.h"

namespace halation::reference {

// Writes the caches, which must be on the host. Slots outside them are skipped.
void append(const halation_append_args &args);

}  // namespace halation::reference
