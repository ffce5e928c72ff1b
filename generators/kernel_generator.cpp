#include "generators/kernel_generator.h"

#include <regex>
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

void parse_options(const std::string &list, algorithm::Spec &spec) {
    const std::map<std::string, bool *> flags{{"fp8", &spec.fp8},
                                              {"only_e4m3", &spec.only_e4m3},
                                              {"general", &spec.general},
                                              {"softcap", &spec.softcap},
                                              {"biases", &spec.biases}};
    std::istringstream stream(list);
    for (std::string option; std::getline(stream, option, ',');) {
        if (option == "also_contiguous")
            spec.addressing = algorithm::Addressing::either;
        else if (flags.count(option) != 0)
            *flags.at(option) = true;
        else
            throw std::invalid_argument("no kernel option is named '" + option +
                                        "'; there are: also_contiguous biases fp8 general only_e4m3 softcap");
    }
}

}  // namespace

void KernelGenerator::generate() {
    context_.target = architecture;
    context_.parameters = Parameters(parameters);
    context_.spec.type = parse_type(type);
    context_.spec.addressing = addressing();
    parse_dims(dims, context_.spec);
    parse_options(options, context_.spec);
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
