#include "generators/kernel_generator.h"

#include <regex>
#include <set>
#include <sstream>

namespace halation {
namespace {

Halide::Type parse_type(const std::string &name) {
    if (name == "bf16") return Halide::BFloat(16);
    if (name == "f16") return Halide::Float(16);
    if (name == "f32") return Halide::Float(32);
    throw std::invalid_argument("type is '" + name + "'; it may be bf16, f16 or f32");
}

void parse_dims(const std::string &dims, algorithm::Spec &spec) {
    std::smatch parts;
    if (!std::regex_match(dims, parts, std::regex(R"(([1-9]\d{0,2})(?:/([1-9]\d{0,2})|\+([1-9]\d{0,2}))?)")))
        throw std::invalid_argument("dims is '" + dims + "'; write it like 128, 192/128 or 512+64");
    spec.key_dim = std::stoi(parts[1]);
    spec.value_dim = parts[2].matched ? std::stoi(parts[2]) : spec.key_dim;
    spec.rope_dim = parts[3].matched ? std::stoi(parts[3]) : 0;
}

void expect_known_options(const std::string &list) {
    std::set<std::string> known;
    for (const internal::Feature &feature : internal::kFeatures)
        for (const std::string_view option : {feature.given_by, feature.withheld_by})
            if (!option.empty()) known.emplace(option.substr(0, option.find(',')));
    std::istringstream stream(list);
    for (std::string option; std::getline(stream, option, ',');) {
        if (known.count(option) != 0) continue;
        std::string message = "no kernel option is named '" + option + "'; there are:";
        for (const std::string &name : known) message += " " + name;
        throw std::invalid_argument(message);
    }
}

void set_abilities(uint32_t abilities, algorithm::Spec &spec) {
    using algorithm::Addressing;
    spec.abilities = abilities;
    spec.addressing = !spec.has(internal::kPagedKeys)       ? Addressing::contiguous
                      : spec.has(internal::kContiguousKeys) ? Addressing::either
                                                            : Addressing::paged;
    spec.fp8 = spec.has(internal::kFp8Cache);
    spec.general = spec.has(internal::kUnaligned);
    spec.softcap = spec.has(internal::kSoftcap);
    spec.biases = spec.has(internal::kLogitBiases);
    if (!spec.has(internal::kRopeIsValue)) return;
    if (spec.rope_dim == 0) throw std::invalid_argument("the option rope_is_value needs dims like 448+64");
    spec.value_dim = spec.key_dim + spec.rope_dim;
}

void set_own_format(const std::string &name, algorithm::Spec &spec) {
    const algorithm::CacheFormat &format = Registered<algorithm::CacheFormat>::find(name, "cache format");
    // A call gives a row one element for each channel.
    if (format.word_type != Halide::UInt(8) || format.words < 1 || format.words > format.channels)
        throw std::invalid_argument("format " + name + " must take bytes, and at most one for each channel");
    spec.format_name = name;
    spec.k_format = spec.v_format = format;
    spec.has_own_format = true;
}

void set_formats(const std::string &named, const std::string &type, algorithm::Spec &spec) {
    using namespace algorithm;
    const FormatInputs &of_keys = FormatInputs::of_keys();
    const auto name_of = [](internal::Storage storage) {
        return std::string(kStorageNames.at(static_cast<size_t>(storage)));
    };
    spec.query_format = spec.k_format = spec.v_format = plain_format(spec.type);
    spec.format_name = type;
    if (spec.has(internal::kFp8Queries)) spec.query_format = fp8_format(of_keys.fp8, true);
    if (!named.empty()) return set_own_format(named, spec);
    if (spec.takes_any_format()) {
        spec.format_name = "any";
        spec.k_format = spec.v_format = {};
    } else if (spec.fp8) {
        spec.format_name = spec.has(internal::kOtherFp8) ? "fp8" : "e4m3fn";
        spec.k_format = spec.v_format = fp8_format(of_keys.fp8, !spec.has(internal::kOtherFp8));
    }
    for (const internal::TunedFormats &pair : internal::kTunedFormats) {
        if (!spec.has(pair.ability) || spec.takes_any_format()) continue;
        if (spec.tuned_formats != nullptr || spec.fp8)
            throw std::invalid_argument("the options name two cache formats");
        spec.tuned_formats = &pair;
        spec.format_name = name_of(pair.keys) + "_" + (pair.values ? name_of(*pair.values) : type);
        if (pair.block_channels > 0) spec.format_name += "_by_" + std::to_string(pair.block_channels);
        spec.k_format = elements_of(pair.keys, of_keys);
        if (pair.values) spec.v_format = elements_of(*pair.values, FormatInputs::of_values());
    }
}

}  // namespace

void KernelGenerator::generate() {
    context_.target = architecture;
    context_.parameters = Parameters(parameters);
    context_.spec.type = parse_type(type);
    parse_dims(dims, context_.spec);
    expect_known_options(options);
    // A cache of a named format is passed as an FP8 one is.
    set_abilities(
        internal::abilities_of((format.value().empty() ? "" : "fp8,") + options.value(), is_paged()),
        context_.spec);
    set_formats(format, type, context_.spec);
    if (!variant.value().empty())
        context_.spec.variant = &Registered<algorithm::Variant>::find(variant, "variant");

    const std::vector<algorithm::Scatter> written = build_outputs(context_);
    context_.parameters.refuse_unread(schedule_name);
    outputs.resize(written.size());
    for (size_t n = 0; n < written.size(); n++) outputs[n] = written[n].output;
}

BuiltPipeline build_pipeline(const std::string &generator, const std::map<std::string, std::string> &settings,
                             const Halide::Target &target) {
    const auto made =
        Halide::Internal::GeneratorRegistry::create(generator, Halide::GeneratorContext(target));
    auto *ours = dynamic_cast<KernelGenerator *>(made.get());
    if (ours == nullptr) {
        std::string message = "no generator is named '" + generator + "'; there are:";
        for (const std::string &known : Halide::Internal::GeneratorRegistry::enumerate())
            message += " " + known;
        throw std::invalid_argument(message);
    }
    made->set_generatorparam_values(settings);
    Halide::Pipeline pipeline = made->build_pipeline();
    return {pipeline, ours->chosen()};
}

}  // namespace halation
