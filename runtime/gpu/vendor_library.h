// libcuda or libamdhip64, opened at run time so that one binary runs on any machine.
#pragma once
#include <initializer_list>
#include <string>
#include <vector>

#include "runtime/error.h"
#include "runtime/gpu/vendor_api.h"

namespace halation::internal {

class VendorLibrary : public vendor::Functions {
public:
    VendorLibrary(const VendorLibrary &) = delete;
    VendorLibrary &operator=(const VendorLibrary &) = delete;

    const char *name() const { return name_; }
    int devices() const { return devices_; }
    // These two throw HALATION_NO_DEVICE. `targets` are those that the device runs, best first; the second
    // returns the best of them that this build has kernels of.
    void expect_present(int index) const;
    std::string built_target(int index, const std::vector<std::string> &targets) const;
    // A GPU driver's threads and mappings do not follow a fork(), so a child must stay out of it.
    void check_not_forked() const;

    template <class... Parts>
    void check(vendor::Result result, const Parts &...action) const {
        if (result != vendor::kSuccess)
            fail(result == vendor::kOutOfMemory ? HALATION_OUT_OF_MEMORY : HALATION_DEVICE_ERROR, name_,
                 " could not ", action..., ": ", describe(result));
    }

protected:
    // Opens the first of the files that loads. It is never closed: drivers do not survive that.
    // This and the next two throw HALATION_NO_DEVICE. `least_release` is what to tell a user to update to.
    VendorLibrary(const char *name, std::string least_release, std::initializer_list<const char *> files);
    ~VendorLibrary() = default;
    template <class Function>
    void bind(Function *&function, const char *symbol) const {
        function = reinterpret_cast<Function *>(address_of(symbol));
    }
    void count_devices();

private:
    virtual std::string describe(vendor::Result result) const = 0;
    void *address_of(const char *symbol) const;

    const char *name_;
    std::string least_release_;
    const char *file_ = nullptr;
    void *handle_ = nullptr;
    int devices_ = 0;
    unsigned fork_generation_;
};

// The process's one instance. If opening fails, the next call tries again.
template <class Library>
const Library &open_library() {
    static const Library library;
    library.check_not_forked();
    return library;
}

// The devices that the library's expect_usable does not refuse.
template <class Library>
int count_usable_devices() noexcept {
    const auto succeeds = [](const auto &step) {
        try {
            step();
            return true;
        } catch (const std::exception &) {
            return false;
        }
    };
    int present = 0, usable = 0;
    succeeds([&] { present = open_library<Library>().devices(); });
    for (int index = 0; index < present; index++)
        if (succeeds([&] { open_library<Library>().expect_usable(index); })) usable++;
    return usable;
}

}  // namespace halation::internal
