#include "bench/tool/commands.h"

#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>

#include "bench/support/target.h"
#include "bench/support/words.h"
#include "bench/tool/case_call.h"

namespace halation::tool {
namespace {

using namespace support;
namespace fs = std::filesystem;

[[noreturn]] void fail_to(const char *action, const std::string &path, const std::string &cause) {
    fail(HALATION_INTERNAL_ERROR, "cannot ", action, " ", path, ": ", cause);
}

CaseFile load(const std::string &path) {
    std::error_code error;
    if (!fs::is_regular_file(path, error))
        fail_to("read", path, error ? error.message() : "it is not a regular file");
    std::ifstream stream(path, std::ios::binary);
    if (!stream) fail_to("read", path, std::strerror(errno));
    return read_case_file(stream);
}

// A regular file appears whole or not at all, and an older one survives a failure.
void save(const std::string &path, const CaseFile &file) {
    std::error_code error;
    const bool in_place = fs::exists(path, error) && !fs::is_regular_file(path, error);
    const fs::path destination = fs::is_regular_file(path, error) ? fs::canonical(path) : fs::path(path);
    const std::string draft = in_place ? path : text(destination.string(), ".", getpid(), ".part");
    std::ofstream stream(draft, std::ios::binary);
    if (stream) write_case_file(stream, file);
    if (stream) stream.close();
    error = stream ? std::error_code() : std::error_code(errno, std::generic_category());
    if (stream && !in_place) fs::rename(draft, destination, error);
    if (stream && !error) return;
    const std::string cause = error.message();
    if (!in_place) fs::remove(draft, error);
    fail_to("write", path, cause);
}

StoredTensor download(const Target &target, const halation_tensor &tensor) {
    StoredTensor stored{tensor.dtype, shape_of(tensor), std::vector<unsigned char>(packed_bytes(tensor))};
    if (!stored.bytes.empty())
        target.device().download(stored.bytes.data(), tensor.data, stored.bytes.size(), nullptr);
    return stored;
}

// Gives every tensor memory on the device, and copies the inputs there.
std::vector<DeviceMemory> move_to(const Target &target, CaseCall &call) {
    std::vector<halation_tensor *> tensors = call.inputs();
    for (const auto &output : call.outputs()) tensors.push_back(output.second);
    std::vector<DeviceMemory> memory;
    for (halation_tensor *tensor : tensors) {
        if (!is_present(*tensor)) continue;
        const size_t bytes = packed_bytes(*tensor);
        void *data = memory.emplace_back(target, bytes).data();
        if (tensor->data != nullptr && bytes > 0) target.device().upload(data, tensor->data, bytes, nullptr);
        tensor->data = data;
    }
    return memory;
}

void describe(const Target &target, bool list_kernels, std::ostream &report) {
    const halation_device_info info = target.info();
    const std::vector<std::string> kernels = target.kernel_names();
    report << target.name << (target.is_gpu() ? text(":", target.index) : "") << ": " << info.name << ", "
           << info.architecture << ", " << info.processors
           << (target.type == HALATION_DEVICE_CPU ? " threads, " : " processors, ") << kernels.size()
           << " kernels\n";
    if (list_kernels)
        for (const std::string &kernel : kernels) report << "    " << kernel << "\n";
}

}  // namespace

void run(const RunRequest &request, std::ostream &report) {
    std::error_code unrelated;
    if (fs::equivalent(request.input, request.output, unrelated))
        refuse("the output would replace the case file ", request.input);
    CaseFile file = load(request.input);
    CaseCall call;
    halation_attention_args_init(&call.attention);
    halation_merge_args_init(&call.merge);
    bind_case(file, call);

    const Target target = Target::open(request.device);
    const std::vector<DeviceMemory> memory = move_to(target, call);
    file = {};
    halation_context context = target.context();
    context.threads = request.threads;
    context.kernel = request.kernel.empty() ? nullptr : request.kernel.c_str();
    if (request.explain) report << "device: " << target.name << " (" << target.info().name << ")\n";
    DeviceMemory workspace;
    if (call.is_merge) {
        check(halation_merge_states(&call.merge, &context));
    } else if (call.is_selection) {
        const halation_select_args args = call.selection();
        workspace = attach_workspace(target, args, context);
        check(halation_select_validate(&args, &context));
        check(halation_select_keys(&args, &context));
    } else {
        workspace = attach_workspace(target, call.attention, context);
        check(halation_attention_validate(&call.attention, &context));
        if (request.explain) {
            const halation_choice choice = explain(call.attention, context);
            report << "kernel: " << choice.kernel << "\nreason: " << choice.reason << std::endl;
        }
        check(attend(call.attention, context));
    }
    target.device().synchronize(nullptr);
    for (const auto &[name, tensor] : call.outputs()) file.tensors[name] = download(target, *tensor);
    save(request.output, file);
}

void info(const std::string &device, bool list_kernels, std::ostream &report) {
    report << "Halation " << halation_version() << "\n";
    if (!device.empty()) return describe(Target::open(device), list_kernels, report);
    for (const char *kind : {"cpu", "cuda", "hip"}) {
        try {
            const std::vector<Target> targets = Target::usable(kind);
            if (targets.empty()) Target::open(kind);  // which says why
            for (const Target &target : targets) describe(target, list_kernels, report);
        } catch (const Failure &failure) {
            report << kind << ": none (" << failure.what() << ")\n";
        }
    }
}

}  // namespace halation::tool
