// Shows that dispatch chooses this project's kernel, and that Halation's own kernels give the same result.
#include "support.hpp"

namespace {

std::vector<example::Bf16> attend(example::Device &device, const halation::AttentionArgs &args) {
    device.write(args.out, std::vector<example::Bf16>(device.read(args.out).size()));
    device.reserve_workspace(args);
    halation::flash_attention(args, device.context);
    return device.read(args.out);
}

void compare_kernels(example::Device &device) {
    halation::AttentionArgs args;
    args.q = device.random({2, 8, 300, 128}, 1);
    args.k = device.random({2, 2, 300, 128}, 2);
    args.v = device.random({2, 2, 300, 128}, 3);
    args.out = device.bf16({2, 8, 300, 128});

    const halation_choice choice = halation::explain(args, device.context);
    std::cout << "dispatch chose " << choice.kernel << ": " << choice.reason << '\n';
    const std::vector<example::Bf16> chosen = attend(device, args);

    for (const std::string &name : halation::kernel_names(device.context)) {
        size_t bytes = 0;
        device.context.kernel = name.c_str();
        const bool takes_the_call =
            halation_attention_workspace(&args, &device.context, &bytes) == HALATION_OK;
        if (takes_the_call && name != choice.kernel)
            example::expect_close(name, attend(device, args), chosen);
    }
    device.context.kernel = nullptr;
}

}  // namespace

int main() { return example::run(compare_kernels); }
