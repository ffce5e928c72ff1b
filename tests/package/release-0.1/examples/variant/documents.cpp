// Document masking: many documents are packed into one sequence, and a query sees only its own.
#include "generators/algorithm/variant.h"
#include "generators/registry.h"

using halation::algorithm::Site;
using halation::algorithm::Variant;

// Tensor 0 is I32 [B, S]: for each token, where its document starts. Causality does the rest.
static Halide::Expr same_document(const Site &at) { return at.key >= at.read(0, {at.position, at.request}); }

const halation::Registered<Variant> documents("documents", {{Halide::Int(32)}, same_document, nullptr});
