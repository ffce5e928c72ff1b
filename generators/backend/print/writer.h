// Indented source text.
#pragma once
#include <string>

#include "generators/backend/error.h"

namespace halation::tile {

class Writer {
public:
    // Closes the braces that were opened since it was made.
    class Braces {
    public:
        explicit Braces(Writer &writer) : writer_(writer), depth_(writer.depth_) {}
        Braces(const Braces &) = delete;
        Braces &operator=(const Braces &) = delete;
        ~Braces() {
            while (writer_.depth_ > depth_) writer_.close();
        }

    private:
        Writer &writer_;
        int depth_;
    };

    template <class... Parts>
    void line(const Parts &...parts) {
        source_ += std::string(static_cast<size_t>(depth_) * 2, ' ') + text(parts...) + "\n";
    }
    template <class... Parts>
    void open(const Parts &...parts) {
        line(parts..., sizeof...(parts) > 0 ? " {" : "{");
        depth_++;
    }
    void close(const char *after = "") {
        depth_--;
        line("}", after);
    }
    void open_else() {
        close(" else");
        open();
    }
    // Opens a loop from 0 to before `end`.
    void unrolled(const std::string &variable, int end, int step = 1) {
        open("TILE_UNROLL for (int ", variable, " = 0; ", variable, " < ", end, "; ", variable,
             step == 1 ? "++" : text(" += ", step), ")");
    }
    const std::string &source() const { return source_; }

private:
    std::string source_;
    int depth_ = 0;
};

}  // namespace halation::tile
