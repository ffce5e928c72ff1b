// The ggml back end "Halation": an accelerator that works in host memory, and takes only FLASH_ATTN_EXT.
#include <ggml-backend-impl.h>
#include <ggml-impl.h>

#include <cinttypes>
#include <cstring>
#include <mutex>
#include <set>

#include "flash_attn_ext.h"

namespace halation::ggml {
namespace {

constexpr const char *kName = "Halation";

// ggml's CPU back end computes on OpenMP's threads, which spin between graphs. Another pool would fight them.
void run_on_openmp_threads(void *threads, int32_t count, halation_task task, void *closure) {
    // A team of another size than ggml's would make OpenMP end and start threads.
#pragma omp parallel for num_threads(*static_cast <const int32_t *>(threads)) schedule(static, 1)
    for (int32_t index = 0; index < count; index++) task(closure, index);
}

// One for each llama.cpp context.
struct Backend : ggml_backend {
    int32_t threads = GGML_DEFAULT_N_THREADS;
    uint64_t calls = 0;
};

ggml_status compute_graph(ggml_backend_t handle, ggml_cgraph *graph) {
    Backend &backend = *static_cast<Backend *>(handle);
    Context context;
    context.threads = backend.threads;
    context.parallel_for = run_on_openmp_threads;
    context.pool = &backend.threads;
    for (int n = 0; n < ggml_graph_n_nodes(graph); n++) {
        const ggml_tensor &node = *ggml_graph_node(graph, n);
        if (ggml_op_is_empty(node.op) || ggml_is_empty(&node) || (node.flags & GGML_TENSOR_FLAG_COMPUTE) == 0)
            continue;
        try {
            if (node.op != GGML_OP_FLASH_ATTN_EXT) throw std::invalid_argument("it is not flash attention");
            const FlashAttnExt attention(node);
            attention.compute(context);
            if (backend.calls++ == 0)
                GGML_LOG_INFO("Halation %s computes flash attention, first on %s\n", halation_version(),
                              attention.kernel().c_str());
        } catch (const std::exception &error) {
            GGML_LOG_ERROR("Halation cannot compute %s: %s\n", node.name, error.what());
            return GGML_STATUS_FAILED;
        }
    }
    return GGML_STATUS_SUCCESS;
}

void free_backend(ggml_backend_t handle) {
    const Backend *backend = static_cast<Backend *>(handle);
    if (backend->calls > 0)
        GGML_LOG_INFO("Halation computed flash attention %" PRIu64 " times\n", backend->calls);
    delete backend;
}

ggml_backend_t make_backend(ggml_backend_dev_t device, const char * /*parameters*/) {
    static ggml_guid guid{0x48, 0x61, 0x6c, 0x61, 0x74, 0x69, 0x6f, 0x6e,
                          0x9d, 0x3b, 0x52, 0xe7, 0x0c, 0xa4, 0x61, 0xf8};
    auto *backend = new Backend();
    backend->guid = &guid;
    backend->device = device;
    backend->iface.get_name = [](ggml_backend_t) { return kName; };
    backend->iface.free = free_backend;
    backend->iface.graph_compute = compute_graph;
    return backend;
}

void set_threads(ggml_backend_t backend, int threads) {
    static_cast<Backend *>(backend)->threads = threads > 0 ? threads : GGML_DEFAULT_N_THREADS;
}

// ggml asks about the same nodes again for each graph.
void warn_once(const std::string &reason) {
    static std::mutex mutex;
    static std::set<std::string> given;
    const std::lock_guard lock(mutex);
    if (given.insert(reason).second)
        GGML_LOG_WARN("Halation leaves a flash attention to ggml: %s\n", reason.c_str());
}

bool supports_op(ggml_backend_dev_t /*device*/, const ggml_tensor *node) {
    if (node->op != GGML_OP_FLASH_ATTN_EXT) return ggml_op_is_empty(node->op);
    try {
        return !FlashAttnExt(*node).kernel().empty();
    } catch (const std::exception &error) {
        warn_once(error.what());
        return false;
    }
}

ggml_backend_device make_device(ggml_backend_reg_t registry) {
    ggml_backend_device device{};
    device.reg = registry;
    device.iface.get_name = [](ggml_backend_dev_t) { return kName; };
    device.iface.get_description = [](ggml_backend_dev_t) {
        return "Halation's attention kernels, on the CPU";
    };
    device.iface.get_memory = [](ggml_backend_dev_t, size_t *free, size_t *total) { *free = *total = 0; };
    device.iface.get_type = [](ggml_backend_dev_t) { return GGML_BACKEND_DEVICE_TYPE_ACCEL; };
    device.iface.get_props = [](ggml_backend_dev_t self, ggml_backend_dev_props *properties) {
        *properties = {};
        properties->name = kName;
        properties->description = ggml_backend_dev_description(self);
        properties->type = ggml_backend_dev_type(self);
    };
    device.iface.init_backend = make_backend;
    // With the CPU's own buffers, ggml's scheduler copies nothing to or from this device.
    device.iface.get_buffer_type = [](ggml_backend_dev_t) { return ggml_backend_cpu_buffer_type(); };
    device.iface.supports_buft = [](ggml_backend_dev_t, ggml_backend_buffer_type_t type) {
        return ggml_backend_buft_is_host(type);
    };
    device.iface.supports_op = supports_op;
    return device;
}

ggml_backend_reg make_registry() {
    ggml_backend_reg registry{};
    registry.api_version = GGML_BACKEND_API_VERSION;
    registry.iface.get_name = [](ggml_backend_reg_t) { return kName; };
    registry.iface.get_device_count = [](ggml_backend_reg_t) -> size_t { return 1; };
    registry.iface.get_device = [](ggml_backend_reg_t self, size_t) {
        static ggml_backend_device device = make_device(self);
        return &device;
    };
    registry.iface.get_proc_address = [](ggml_backend_reg_t, const char *name) {
        return std::strcmp(name, "ggml_backend_set_n_threads") == 0 ? reinterpret_cast<void *>(set_threads)
                                                                    : nullptr;
    };
    return registry;
}

}  // namespace
}  // namespace halation::ggml

// What ggml calls when it has loaded the library.
extern "C" __attribute__((visibility("default"))) ggml_backend_reg_t ggml_backend_init() {
    static ggml_backend_reg registry = halation::ggml::make_registry();
    return &registry;
}
