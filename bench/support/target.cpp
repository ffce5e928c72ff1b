#include "bench/support/target.h"

#include <algorithm>
#include <charconv>

#include "bench/support/tensors.h"
#ifdef HALATION_HAS_SIMULATOR
#include "tests/simulator/simulator.h"
#endif

namespace halation::support {
namespace {

int32_t simulated_type(const std::string &architecture) {
#ifdef HALATION_HAS_SIMULATOR
    return simulator::device_type(architecture);
#else
    fail(HALATION_NO_DEVICE, "this build has no simulator, so it cannot run sim:", architecture,
         "; ./dev test makes one that has");
#endif
}

Target parse(const std::string &name) {
    const size_t colon = name.find(':');
    const std::string kind = name.substr(0, colon);
    if (name == "auto") return Target::available().front();
    if (name == "cpu") return {name, HALATION_DEVICE_CPU, 0};
    if (kind == "sim" && colon != std::string::npos) return {name, simulated_type(name.substr(colon + 1)), 0};
    if (kind == "cuda" || kind == "hip") {
        Target target{kind, kind == "cuda" ? HALATION_DEVICE_CUDA : HALATION_DEVICE_HIP, 0};
        if (colon == std::string::npos) return target;
        const char *end = name.data() + name.size();
        const auto [rest, error] = std::from_chars(name.data() + colon + 1, end, target.index);
        if (error == std::errc() && rest == end) return target;
    }
    fail(HALATION_INVALID_ARGUMENT, "device is '", name,
         "', but must be auto, cpu, cuda, hip, cuda:INDEX, hip:INDEX or sim:ARCH");
}

}  // namespace

void check(halation_status status) {
    if (status != HALATION_OK) throw Failure(status, halation_last_error());
}

halation_status attend(const halation_attention_args &args, const halation_context &context) {
    const AttentionKind kind = kind_of(args);
    if (kind == AttentionKind::mla) return halation_mla_decode(&args, &context);
    if (kind == AttentionKind::paged) return halation_paged_attention(&args, &context);
    return halation_flash_attention(&args, &context);
}

Target Target::open(const std::string &name) {
    Target target = parse(name);
    target.device();  // says why, if it is not here
    return target;
}

std::vector<Target> Target::usable(const std::string &kind, int32_t most) {
    Target target = parse(kind);
    const size_t count =
        std::min(most, halation_device_count(static_cast<halation_device_type>(target.type)));
    std::vector<Target> found;
    for (; found.size() < count && target.index < internal::kMostDevices; target.index++) {
        const halation_context context = target.context();
        if (halation_kernel_name(&context, 0) != nullptr) found.push_back(target);
    }
    return found;
}

std::vector<Target> Target::available() {
    std::vector<Target> targets;
    for (const char *kind : {"cuda", "hip"})
        if (const std::vector<Target> cards = usable(kind, 1); !cards.empty())
            targets.push_back(cards.front());
    targets.push_back(parse("cpu"));
    return targets;
}

halation_context Target::context() const {
    halation_context context;
    halation_context_init(&context);
    context.device_type = type;
    context.device_index = index;
    return context;
}

halation_device_info Target::info() const {
    const halation_context where = context();
    halation_device_info info;
    halation_device_info_init(&info);
    check(halation_describe_device(&where, &info));
    return info;
}

std::vector<std::string> Target::kernel_names() const {
    const halation_context where = context();
    std::vector<std::string> names;
    while (const char *kernel = halation_kernel_name(&where, static_cast<int32_t>(names.size())))
        names.emplace_back(kernel);
    return names;
}

DeviceMemory::DeviceMemory(const Target &target, size_t bytes)
    : memory_(static_cast<unsigned char *>(target.device().allocate(std::max<size_t>(bytes, 1))),
              Release{&target.device()}) {}

DeviceMemory attach_workspace(const Target &target, const halation_attention_args &args,
                              halation_context &context) {
    check(halation_attention_workspace(&args, &context, &context.workspace_bytes));
    DeviceMemory workspace(target, context.workspace_bytes);
    context.workspace = workspace.data();
    return workspace;
}

DeviceMemory attach_workspace(const Target &target, const halation_select_args &args,
                              halation_context &context) {
    check(halation_select_workspace(&args, &context, &context.workspace_bytes));
    DeviceMemory workspace(target, context.workspace_bytes);
    context.workspace = workspace.data();
    return workspace;
}

halation_choice explain(const halation_attention_args &args, const halation_context &context) {
    halation_choice choice;
    halation_choice_init(&choice);
    check(halation_attention_explain(&args, &context, &choice));
    return choice;
}

}  // namespace halation::support
