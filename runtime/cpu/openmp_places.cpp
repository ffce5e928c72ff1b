#include "runtime/cpu/openmp_places.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

namespace halation::internal {
namespace {

bool asks_for_pinning() {
    const std::array names{"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY"};
    // NOLINTNEXTLINE(concurrency-mt-unsafe)
    return std::any_of(names.begin(), names.end(),
                       [](const char *name) { return std::getenv(name) != nullptr; });
}

// Python loads libraries privately, and wheels rename theirs, so no one name or scope would find them all.
std::vector<std::string> loaded_openmp_libraries() {
    std::vector<std::string> paths;
    const auto visit = [](dl_phdr_info *library, size_t /*size*/, void *found) {
        for (const char *name : {"libgomp", "libomp", "libiomp"})
            if (std::strstr(library->dlpi_name, name) != nullptr)
                static_cast<std::vector<std::string> *>(found)->emplace_back(library->dlpi_name);
        return 0;
    };
    dl_iterate_phdr(visit, &paths);
    return paths;
}

void add_places(void *library, std::vector<ProcessorMask> &places) {
    const auto count = reinterpret_cast<int (*)()>(dlsym(library, "omp_get_num_places"));
    const auto size_of = reinterpret_cast<int (*)(int)>(dlsym(library, "omp_get_place_num_procs"));
    const auto list = reinterpret_cast<void (*)(int, int *)>(dlsym(library, "omp_get_place_proc_ids"));
    if (count == nullptr || size_of == nullptr || list == nullptr) return;
    for (int place = 0; place < count(); place++) {
        std::vector<int> members(size_of(place));
        list(place, members.data());
        ProcessorMask &mask = places.emplace_back();
        for (const int member : members) CPU_SET_S(member, sizeof mask, mask.data());
    }
}

}  // namespace

std::vector<ProcessorMask> openmp_places() {
    std::vector<ProcessorMask> places;
    if (!asks_for_pinning()) return places;
    for (const std::string &path : loaded_openmp_libraries())
        if (void *library = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD)) {
            add_places(library, places);
            dlclose(library);
        }
    return places;
}

}  // namespace halation::internal
