// What the CUDA and HIP drivers share. Each opens its library at run time, so that one binary runs anywhere.
#pragma once
#include <initializer_list>
#include <string>

namespace halation::internal {

// Never closed: GPU drivers do not survive being unloaded.
class VendorLibrary {
public:
    // Opens the first of the files that loads. Throws HALATION_NO_DEVICE if none does.
    VendorLibrary(const char *vendor, std::initializer_list<const char *> files);

    // Throws HALATION_NO_DEVICE if the library is too old to have the symbol.
    template <class Function>
    void bind(Function *&function, const char *symbol) const {
        function = reinterpret_cast<Function *>(address_of(symbol));
    }
    template <class Function>
    void bind_if_present(Function *&function, const char *symbol) const {
        function = reinterpret_cast<Function *>(find(symbol));
    }

private:
    void *find(const char *symbol) const;
    void *address_of(const char *symbol) const;

    std::string vendor_, file_;
    void *handle_ = nullptr;
};

// A GPU driver's threads and mappings do not follow a fork(), so a child must stay out of it.
class ForkGuard {
public:
    ForkGuard();
    void check(const char *vendor) const;

private:
    unsigned generation_;
};

// While it lives, this thread may load code and allocate without spoiling a capture that is under way.
class RelaxedCapture {
public:
    RelaxedCapture(int (*exchange)(int *), int relaxed) : exchange_(exchange), mode_(relaxed) {
        if (exchange_ != nullptr && exchange_(&mode_) != 0) exchange_ = nullptr;
    }
    RelaxedCapture(const RelaxedCapture &) = delete;
    RelaxedCapture &operator=(const RelaxedCapture &) = delete;
    ~RelaxedCapture() {
        if (exchange_ != nullptr) exchange_(&mode_);
    }

private:
    int (*exchange_)(int *);
    int mode_;
};

void check_device_index(const char *vendor, int index, int count);
[[noreturn]] void refuse_foreign_stream(const char *vendor, int owner, int index);
[[noreturn]] void refuse_waiting_in_capture();

}  // namespace halation::internal
