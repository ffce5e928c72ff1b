#include "bench/benchmark/table.h"

#include <iomanip>
#include <sstream>

namespace halation::benchmarks {
namespace {

using support::text;

std::string left(const std::string &cell, int width) { return text(std::left, std::setw(width), cell, " "); }
std::string right(const std::string &cell, int width) { return text(std::setw(width), cell, " "); }

// At least three significant digits.
std::string number(double value) {
    const int decimals = value >= 1000 ? 0 : value >= 10 ? 1 : value >= 1 ? 2 : 3;
    return text(std::fixed, std::setprecision(decimals), value);
}

std::string start(const std::string &name, const std::string &title, const std::string &kernel) {
    const auto or_dash = [](const std::string &cell) { return cell.empty() ? "-" : cell; };
    return left(name, 11) + left(or_dash(title), 26) + left(or_dash(kernel), 36);
}

std::string figures(const std::string &time, const std::string &bandwidth, const std::string &rate,
                    const std::string &share, const std::string &ceiling, const std::string &host) {
    return right(time, 9) + right(bandwidth, 7) + right(rate, 7) + right(share, 6) + left(ceiling, 20) +
           right(host, 7);
}

}  // namespace

std::string table_heading(const support::Target &target, int threads) {
    const halation_device_info info = target.info();
    const int processors = !target.is_gpu() && threads > 0 ? threads : info.processors;
    return text(target.name, ": ", info.name, ", ", info.architecture, ", ", processors,
                target.is_gpu() ? " processors\n" : " threads\n", start("workload", "title", "kernel"),
                figures("time us", "GB/s", "TFLOP/s", "share", "of the ceiling", "host us"), left("error", 7),
                "shape\n");
}

std::string table_line(const Row &row, const Measurement &m) {
    const std::string begin = start(row.name(), row.workload.title, m.kernel);
    if (!m.failure.empty()) return text(begin, "FAILED: ", m.failure, "  [", row.workload.description, "]\n");
    const std::string end =
        text(std::scientific, std::setprecision(1), m.error, " ", row.workload.description, "\n");
    if (m.seconds == 0) return begin + figures("-", "-", "-", "-", "-", "-") + end;
    const std::string ceiling = m.is_read_bound() ? "read " + number(m.bytes / m.read_seconds / 1e9) + " GB/s"
                                                  : "peak " + number(m.peak_flops / 1e12) + " TFLOP/s";
    return begin +
           figures(number(m.seconds * 1e6), number(m.bytes / m.seconds / 1e9),
                   number(m.flops / m.seconds / 1e12),
                   text(std::fixed, std::setprecision(1), 100 * m.share_of_ceiling(), "%"), ceiling,
                   m.host_seconds ? number(m.host_seconds->call * 1e6) : "-") +
           end;
}

}  // namespace halation::benchmarks
