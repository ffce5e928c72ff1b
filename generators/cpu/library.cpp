#include "generators/cpu/library.h"

#include <fstream>
#include <iostream>

#include "generators/cpu/amx.h"
#include "generators/cpu/instructions.h"
#include "generators/cpu/passes.h"
#include "generators/kernel_generator.h"
#include "runtime/abi/head_dims.h"

namespace halation::cpu {
using namespace Halide;
namespace fs = std::filesystem;

namespace {

std::string read_file(const fs::path &path) {
    std::ostringstream text;
    text << std::ifstream(path).rdbuf();
    return text.str();
}

std::string digest(const std::string &text) {
    std::ostringstream hex;
    hex << std::hex << std::hash<std::string>()(text);
    return hex.str();
}

// Halide numbers its temporaries in the order that the process makes them. This numbers each word that
// holds such a number in the order that the text uses them instead.
std::string renumbered(const std::string &text) {
    const auto in_word = [](char c) { return std::isalnum(c) != 0 || c == '_' || c == '$'; };
    std::map<std::string, size_t> numbers;
    std::string result;
    for (auto at = text.begin(); at != text.end();) {
        const auto end = std::max(std::find_if_not(at, text.end(), in_word), at + 1);
        const std::string word(at, end);
        const bool numbered = word.find('$') != std::string::npos ||
                              (word.size() > 1 && std::strchr("trv", word[0]) != nullptr &&
                               word.find_first_not_of("0123456789", 1) == std::string::npos);
        result += numbered ? "#" + std::to_string(numbers.emplace(word, numbers.size()).first->second) : word;
        at = end;
    }
    return result;
}

std::string c_type(const Type &type) {
    if (type.is_handle()) return "void *";
    return type.is_float() ? "float" : "int" + std::to_string(type.bits()) + "_t";
}

Module lower_part(const Part &part, const Isa &isa, const std::string &symbol, Bindings &bindings) {
    Pipeline pipeline = part.build();
    const Module stock =
        pipeline.compile_to_module(pipeline.infer_arguments(), symbol, isa.target, LinkageType::External);
    const Internal::LoweredFunc &lowered = stock.functions().back();
    std::vector<Internal::LoweredArgument> inputs = lowered.args;
    Stmt body = lowered.body;
    body = use_amx_tiles(body, isa);
    body = keep_on_stack(body);
    body = unswitch_loops(body);
    body = sink_into_guards(body);
    body = branch_on_whole_vectors(body);
    body = use_words_for_pairs(body);
    body = use_stand_ins(body, isa);
    body = keep_nan_in_rounding(body);
    if (isa.registers <= 16 && isa.target.has_feature(Target::F16C)) body = widen_after_broadcast(body);
    body = transpose_in_stages(body);
    body = reduce_in_trees(body, isa.lanes);
    body = insert_prefetches(body, inputs);
    body = unwrap_arguments(body, inputs, bindings);

    std::vector<Argument> arguments;
    for (const auto &[name, binding] : bindings)
        arguments.emplace_back(name, Argument::InputScalar, binding.type, 0, ArgumentEstimates());
    Module module(symbol, isa.target);
    module.append(Internal::LoweredFunc(symbol, arguments, body, LinkageType::External));
    module.set_any_strict_float(stock.any_strict_float());
    return module;
}

// Of a kernel that packs one format.
internal::Storage storage_of(const Spec &spec) {
    using internal::Storage;
    return spec.fp8                 ? Storage::fp8
           : spec.type.is_bfloat()  ? Storage::bf16
           : spec.type.bits() == 16 ? Storage::f16
                                    : Storage::f32;
}

// Small parts convert the operands, so a kernel takes more formats than the kernel list says.
void declare_free_formats(ScheduleContext &context) {
    Spec &spec = context.spec;
    spec.abilities &= ~internal::kQueryScale;
    spec.abilities |= internal::kFp8Queries | (spec.type == Float(32) ? internal::kQueryScale : 0U);
    if (Staging::of(context).packs_any_format())
        spec.abilities |= internal::abilities_of("fp8,any_format", true);
}

// The fold takes its channels at run time, so a kernel serves more calls than the kernel list says.
void declare_free_shapes(Spec &spec) {
    if (spec.rope_dim == 0) {
        spec.key_dim = internal::widest_key_for(spec.key_dim);
        return;
    }
    spec.abilities |= internal::kRopeIsValue;
    spec.value_dim = spec.key_dim + spec.rope_dim;
}

}  // namespace

Library::Library(fs::path folder) : folder_(std::move(folder)) { fs::create_directories(folder_ / "parts"); }

std::string Library::include(const Part &part, const Isa &isa, const std::string &frame) {
    const fs::path stem = folder_ / "parts" / part.name;
    const auto file = [&](const char *extension) { return fs::path(stem.string() + extension); };
    if (included_.insert(part.name).second) {
        const std::string symbol = prefix_ + part.name;
        Bindings bindings;
        const Module module = lower_part(part, isa, symbol, bindings);
        std::ostringstream lowered;
        lowered << module;
        // LLVM takes most of the time, so it runs only for parts that changed.
        const std::string key = digest(renumbered(lowered.str()));
        if (read_file(file(".key")) != key || !fs::exists(file(".s"))) {
            fs::remove(file(".key"));
            module.compile({{OutputFileType::assembly, file(".s").string()}});
            write_if_changed(file(".stmt"), lowered.str());
            write_if_changed(file(".key"), key);
        }
        const std::string text = Internal::replace_all(with_real_instructions(read_file(file(".s")), isa),
                                                       ".L", ".L" + part.name + ".");
        // Halide reaches the bf16 instructions by naming AMD's Zen 4, but Intel's processors run them too.
        if (text.find("\textrq") != std::string::npos || text.find("\tinsertq") != std::string::npos)
            throw std::invalid_argument(part.name + ": LLVM chose SSE4A, which only AMD's processors have");
        assembly_ << text << "\t.hidden\t" << symbol << '\n';

        std::string types, values;
        for (const auto &[name, binding] : bindings) {
            types += (types.empty() ? "" : ", ") + c_type(binding.type);
            // Some fields are enumerations.
            values += (values.empty() ? "" : ", ") +
                      ("static_cast<" + c_type(binding.type) + ">(frame." + binding.field + ")");
        }
        thunks_ << "extern \"C\" __attribute__((visibility(\"hidden\"))) int " << symbol << "(" << types
                << ");\n"
                << "static void " << part.name << "(const " << frame << " &frame) { " << symbol << "("
                << values << "); }\n";
    }
    listing_ += read_file(file(".stmt"));
    return part.name;
}

std::string Library::attention_code(const KernelRequest &request, const Pipeline &fold,
                                    const ScheduleContext &context) {
    const Spec &spec = context.spec;
    const Staging &staging = Staging::of(context);
    if (staging.is_hopeful()) throw std::invalid_argument("the parameter hopeful is the generator's own");
    const bool in_place = staging.reads_in_place();
    const Isa isa = Isa::named(context.target);
    const bool attends = request.kind() == "attention";
    const Parts parts(context);
    const auto part = [&](const Part &wanted) { return include(wanted, isa, "AttentionFrame") + ", "; };

    std::ostringstream name, choices;
    choices << request.settings.at("schedule") << ' ' << request.settings.at("parameters") << ' '
            << request.settings.at("variant") << ' ' << spec.softcap << spec.biases << staging.query_type()
            << static_cast<int>(staging.layout());
    name << (attends ? "fold_" : "score_") << context.tiling.rows << "x" << context.tiling.key_block << "_"
         << (in_place || spec.k_format.has_scales() ? spec.format_name : short_name(context.tiling.operand))
         << "_" << digest(choices.str()).substr(0, 8);
    const std::string folding = part({name.str(), [&] { return fold; }});

    const auto table = [&](int count, const std::function<bool(int)> &has,
                           const std::function<Part(int)> &make) {
        std::string entries = "{";
        for (int n = 0; n < count; n++) entries += has(n) ? part(make(n)) : "nullptr, ";
        return entries + "}, ";
    };
    const auto is_result = [&](int type) { return attends && type >= HALATION_BF16 && type <= HALATION_F32; };
    const auto is_query = [&](int type) { return type >= HALATION_BF16 && type <= HALATION_F8_E4M3FN; };
    const auto is_scale = [&](int type) {
        const auto &types = internal::kBlockScaleTypes;
        return (staging.packs_any_format() || spec.has_block_scales()) &&
               std::count(types.begin(), types.end(), type) != 0;
    };
    const auto is_packed = [&](int storage) {
        return !in_place && (staging.packs_any_format() || internal::Storage{storage} == storage_of(spec));
    };

    std::string code;
    for (const Part &wanted : {parts.locate(false), parts.locate(true), parts.gather_keys(false),
                               parts.gather_keys(true), parts.gather_values(), parts.gather_value_runs()})
        code += part(wanted);
    code += table(internal::kTypeCount, is_query, [&](int type) { return parts.load_queries(type); });
    code += table(internal::kTypeCount, is_scale, [&](int type) { return parts.scale_blocks(type); });
    code += table(internal::kTypeCount, is_result, [&](int type) { return parts.finish(type); });
    code +=
        table(internal::kStorages, is_packed, [&](int n) { return parts.pack_keys(internal::Storage{n}); });
    code +=
        table(internal::kStorages, is_packed, [&](int n) { return parts.pack_values(internal::Storage{n}); });
    for (const std::optional<Part> &wanted : {parts.arrange_queries(), parts.arrange_state()})
        code += wanted ? part(*wanted) : "nullptr, ";
    code += folding;
    const auto hopeful = [&] {
        return build_pipeline(request.generator, request.with_parameter("hopeful=1"), isa.target).pipeline;
    };
    code += staging.has_hopeful_fold() ? part({"hopeful_" + name.str(), hopeful}) : "nullptr, ";
    const std::string variant = spec.hides_by_variant() ? "_" + digest(request.settings.at("variant")) : "";
    for (const Part &wanted : {parts.join(), parts.bound_keys(variant)})
        code += attends ? part(wanted) : "nullptr, ";
    code += table(
        static_cast<int>(internal::MaskForm::any) + 1, [&](int /*form*/) { return attends; },
        [&](int form) { return parts.screen(variant, static_cast<internal::MaskForm>(form)); });
    const char *reading = !in_place                              ? "packed"
                          : staging.layout() == Layout::in_place ? "in_place"
                                                                 : "in_two_parts";
    return code + std::to_string(staging.query_type().bytes()) + ", " +
           std::to_string(context.tiling.operand.bytes()) + ", Reading::" + reading;
}

void Library::add(const KernelRequest &request) {
    const Isa isa = Isa::named(request.settings.at("architecture"));
    // No two libraries of a program hold a kernel of the same name.
    if (prefix_.empty())
        prefix_ =
            "halation_" + request.settings.at("architecture") + "_" + digest(request.name).substr(0, 8) + "_";
    listing_.clear();
    BuiltPipeline built = build_pipeline(request.generator, request.settings, isa.target);
    const Part whole{request.name + "_part", [&] { return built.pipeline; }};
    std::string type = "CpuAttentionCode", code;
    if (request.generator == "merge_states") {
        type = "CpuMergeCode";
        code = include(whole, isa, "MergeFrame") + ", " + std::to_string(built.context.channels);
    } else if (request.generator == "append_kv") {
        type = "CpuAppendCode";
        code = include(whole, isa, "AppendFrame");
    } else if (request.generator == "append_any") {
        type = "CpuAppendCode";
        const Part codes{request.name + "_codes", [&] {
                             return build_pipeline(request.generator, request.with_parameter("codes=1"),
                                                   isa.target)
                                 .pipeline;
                         }};
        code = include(codes, isa, "AppendFrame") + ", ";
        code += include(whole, isa, "AppendFrame");
    } else {
        code = attention_code(request, built.pipeline, built.context);
        declare_free_shapes(built.context.spec);
        if (request.kind() == "attention") declare_free_formats(built.context);
    }
    entries_ << "static const " << type << ' ' << request.name << "_code{" << code << "};\n"
             << table_entry(request, built.context, "&" + request.name + "_code");
    write_if_changed(folder_ / (request.name + ".stmt"), listing_);
}

void Library::write() const {
    write_if_changed(folder_ / "kernels.s", assembly_.str());
    write_if_changed(folder_ / "kernels.cpp",
                     "// Generated from the kernel list.\n#include \"runtime/abi/cpu_code.h\"\n"
                     "#include \"runtime/abi/kernel_table.h\"\n\nnamespace halation::internal {\n" +
                         thunks_.str() + entries_.str() + "}  // namespace halation::internal\n");
}

int generate(int argc, char **argv) try {
    const std::vector<std::string> given(argv, argv + argc);
    if (given.size() != 3 || !Internal::starts_with(given[1], "folder=") ||
        !Internal::starts_with(given[2], "list="))
        throw std::invalid_argument("the arguments are folder=FOLDER list=FILE");
    std::ifstream list(given[2].substr(given[2].find('=') + 1));
    if (!list) throw std::invalid_argument("cannot read " + given[2]);
    silence_halide_warnings();
    Library library(given[1].substr(given[1].find('=') + 1));
    for (std::string line; std::getline(list, line);) {
        std::vector<std::string> words = Internal::split_string(line, " ");
        words.insert(words.begin(), {given[0], given[1]});
        std::vector<char *> pointers;
        pointers.reserve(words.size());
        for (std::string &word : words) pointers.push_back(word.data());
        const auto add = [&](const KernelRequest &request) { library.add(request); };
        if (generator_main(static_cast<int>(pointers.size()), pointers.data(), add) != 0) return 1;
    }
    library.write();
    return 0;
} catch (const std::exception &error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
}

}  // namespace halation::cpu
