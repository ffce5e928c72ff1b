#include "generators/backend/directives.h"

#include "generators/backend/error.h"

namespace halation::tile {

namespace {

Halide::Expr primitive(Halide::Type type, const char *name, const std::vector<Halide::Expr> &arguments) {
    using Halide::Internal::Call;
    return Call::make(type, name, arguments, Call::PureExtern);
}

}  // namespace

Halide::Expr exp2(const Halide::Expr &x) { return primitive(Halide::Float(32), "fast_exp2", {x}); }
Halide::Expr native_tanh(const Halide::Expr &x) { return primitive(Halide::Float(32), "fast_tanh", {x}); }
Halide::Expr from_e4m3(const Halide::Expr &byte, Halide::Type to) {
    return primitive(to, "from_e4m3", {byte});
}
Halide::Expr from_e4m3fnuz(const Halide::Expr &byte, Halide::Type to) {
    return primitive(to, "from_e4m3fnuz", {byte});
}
Halide::Expr from_e2m1(const Halide::Expr &nibble, Halide::Type to) {
    return primitive(to, "from_e2m1", {nibble});
}
Halide::Expr nibble_of(const Halide::Expr &byte, const Halide::Expr &which) {
    return primitive(Halide::UInt(16), "nibble_of", {byte, which});
}

std::string plain_name(const std::string &name) { return name.substr(0, name.find('$')); }

void Directives::spread(const Halide::Func &f, const Halide::Var &dimension, const Spread &how) {
    const std::vector<Halide::Var> dimensions = f.args();
    for (size_t n = 0; n < dimensions.size(); n++)
        if (dimensions[n].same_as(dimension)) {
            of(f).spreads[static_cast<int>(n)] = how;
            return;
        }
    refuse(plain_name(f.name()), "it has no dimension ", dimension.name());
}

void Directives::cut_into_panels(const Halide::Func &f, int bytes) {
    if (bytes != 16 && bytes != 32 && bytes != 64)
        refuse(plain_name(f.name()), "a panel has 16, 32 or 64 bytes, not ", bytes);
    of(f).widest_panel = bytes;
}

void Directives::copy_with(const Halide::Func &f, CopyEngine engine, int box_rows) {
    of(f).engine = engine;
    of(f).box_rows = box_rows;
}

Directives::OfFunc Directives::find(const std::string &name) const {
    const auto found = funcs_.find(name);
    return found == funcs_.end() ? OfFunc{} : found->second;
}

}  // namespace halation::tile
