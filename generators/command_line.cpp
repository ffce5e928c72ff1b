#include "generators/command_line.h"

#include <fstream>
#include <iostream>
#include <numeric>
#include <set>
#include <sstream>

#include "generators/algorithm/visibility.h"
#include "runtime/abi/cpu_code.h"

namespace halation {
namespace {

std::string dtype_name(const Halide::Type &type) {
    if (type == Halide::BFloat(16)) return "HALATION_BF16";
    if (type == Halide::Float(16)) return "HALATION_F16";
    if (type == Halide::Float(32)) return "HALATION_F32";
    if (type == Halide::Int(32)) return "HALATION_I32";
    if (type == Halide::Int(64)) return "HALATION_I64";
    if (type == Halide::UInt(8)) return "HALATION_BOOL";
    throw std::invalid_argument("a tensor's type may be bf16, f16, f32, i32, i64, or u8 for booleans");
}

// A schedule may have turned on one of the flags, as a CPU's does `general`.
uint32_t abilities(const algorithm::Spec &spec) {
    return spec.abilities | (spec.takes_blocked() ? internal::kBlockedLayout | internal::kUnaligned : 0) |
           (spec.softcap ? internal::kSoftcap : 0U) |
           (spec.biases ? internal::kAlibi | internal::kLogitBiases | internal::kPackedMask : 0U);
}

int dim_multiple(const ScheduleContext &context) {
    const algorithm::Spec &spec = context.spec;
    if (spec.tuned_formats != nullptr && !context.stepwise) return spec.key_dim;
    return spec.has_own_format && spec.k_format.is_packed()
               ? std::lcm(spec.k_format.channels, internal::kChannelChunk)
               : 1;
}

std::string quoted_setting(const KernelRequest &request, const std::string &key) {
    const auto found = request.settings.find(key);
    return found == request.settings.end() || found->second.empty() ? "nullptr" : '"' + found->second + '"';
}

std::string take(std::map<std::string, std::string> &settings, const std::string &key) {
    auto entry = settings.extract(key);
    if (entry.empty()) throw std::invalid_argument("the command line lacks " + key + "=...");
    return entry.mapped();
}

}  // namespace

std::string KernelRequest::kind() const {
    if (generator == "append_any") return "append_kv";
    const std::set<std::string> others{"merge_states", "append_kv", "select_keys", "convert_rows"};
    return others.count(generator) != 0 ? generator : "attention";
}

std::map<std::string, std::string> KernelRequest::with_parameter(const std::string &parameter) const {
    std::map<std::string, std::string> changed = settings;
    changed["parameters"] += (changed["parameters"].empty() ? "" : ",") + parameter;
    return changed;
}

int generator_main(int argc, char **argv, const std::function<void(const KernelRequest &)> &emit) {
    KernelRequest request;
    try {
        for (const std::string &word : std::vector<std::string>(argv + 1, argv + argc)) {
            const size_t equals = word.find('=');
            if (equals == std::string::npos) throw std::invalid_argument("'" + word + "' is not name=value");
            request.settings[word.substr(0, equals)] = word.substr(equals + 1);
        }
        request.name = take(request.settings, "name");
        request.generator = take(request.settings, "generator");
        request.folder = take(request.settings, "folder");
        request.dumps = request.settings.erase("dump") != 0;
        std::filesystem::create_directories(request.folder);
        emit(request);
        return 0;
    } catch (const Halide::Error &error) {
        std::cerr << "error: kernel " << request.name << ": " << error.what() << '\n';
    } catch (const std::exception &error) {
        std::cerr << "error: kernel " << request.name << ": " << error.what() << '\n';
    }
    return 1;
}

void silence_halide_warnings() {
    static class : public Halide::CompileTimeErrorReporter {
        void warning(const char * /*message*/) override {}
        [[noreturn]] void error(const char *message) override { throw std::invalid_argument(message); }
    } reporter;
    Halide::set_custom_compile_time_error_reporter(&reporter);
}

void write_if_changed(const std::filesystem::path &path, const std::string &text) {
    std::ostringstream old;
    old << std::ifstream(path, std::ios::binary).rdbuf();
    if (old.str() == text) return;
    if (!(std::ofstream(path, std::ios::binary) << text << std::flush))
        throw std::runtime_error("cannot write " + path.string());
}

std::string table_entry(const KernelRequest &request, const ScheduleContext &context,
                        const std::string &code) {
    const algorithm::Spec &spec = context.spec;
    const internal::Hiding hiding = algorithm::hiding_of_variant(spec);
    std::ostringstream entry;
    entry << "extern const Kernel " << request.name << "{\"" << request.name << "\", \"" << context.target
          << "\", " << quoted_setting(request, "variant") << ", {";
    if (spec.variant != nullptr)
        for (const Halide::Type &type : spec.variant->tensor_types) entry << dtype_name(type) << ", ";
    entry << "}, KernelKind::" << request.kind() << ", " << dtype_name(spec.type) << ", " << spec.key_dim
          << ", " << spec.value_dim << ", " << spec.rope_dim << ", " << context.tiling.rows << ", "
          << context.tiling.key_block << ", " << abilities(spec) << ", " << code << ", "
          << context.dealing.suited_keys << ", " << quoted_setting(request, "format") << ", "
          << dim_multiple(context) << ", " << context.dealing.least_keys << ", "
          << context.dealing.mixed_heads << ", {" << std::boolalpha << hiding.has_gaps << ", "
          << hiding.by_head << "}};\n";
    return entry.str();
}

}  // namespace halation
