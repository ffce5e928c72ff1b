#include "tests/drivers/code_object.h"

#include <elf.h>

#include <cstring>
#include <nlohmann/json.hpp>
#include <stdexcept>

namespace halation::tests {
namespace {

constexpr uint16_t kAmdgpuMachine = 224;
constexpr uint32_t kMetadataNote = 32;

template <class T>
T read_at(const uint8_t *image, size_t offset) {
    T value;
    std::memcpy(&value, image + offset, sizeof value);
    return value;
}

nlohmann::json read_metadata(const uint8_t *image, const std::vector<Elf64_Shdr> &sections) {
    const auto padded = [](size_t bytes) { return (bytes + 3) / 4 * 4; };
    for (const Elf64_Shdr &section : sections) {
        if (section.sh_type != SHT_NOTE) continue;
        for (size_t at = section.sh_offset; at < section.sh_offset + section.sh_size;) {
            const auto note = read_at<Elf64_Nhdr>(image, at);
            const size_t content = at + sizeof note + padded(note.n_namesz);
            if (note.n_type == kMetadataNote)
                return nlohmann::json::from_msgpack(image + content, image + content + note.n_descsz);
            at = content + padded(note.n_descsz);
        }
    }
    throw std::runtime_error("the code object has no metadata");
}

std::vector<uint32_t> read_function(const uint8_t *image, const std::vector<Elf64_Shdr> &sections,
                                    const std::string &name) {
    for (const Elf64_Shdr &table : sections) {
        if (table.sh_type != SHT_DYNSYM) continue;
        const auto *names = reinterpret_cast<const char *>(image + sections.at(table.sh_link).sh_offset);
        for (size_t at = 0; at < table.sh_size; at += sizeof(Elf64_Sym)) {
            const auto symbol = read_at<Elf64_Sym>(image, table.sh_offset + at);
            if (name != names + symbol.st_name) continue;
            const Elf64_Shdr &text = sections.at(symbol.st_shndx);
            std::vector<uint32_t> code(symbol.st_size / 4);
            std::memcpy(code.data(), image + text.sh_offset + (symbol.st_value - text.sh_addr),
                        code.size() * 4);
            return code;
        }
    }
    throw std::runtime_error("the code object has no symbol " + name);
}

}  // namespace

CodeObject::CodeObject(const void *image) {
    const auto *bytes = static_cast<const uint8_t *>(image);
    if (std::memcmp(bytes, ELFMAG, SELFMAG) != 0)
        throw std::runtime_error("the image is not a bare ELF file");
    const auto header = read_at<Elf64_Ehdr>(bytes, 0);
    if (header.e_machine != kAmdgpuMachine || header.e_type != ET_DYN)
        throw std::runtime_error("the image is not a linked AMDGPU code object");
    version = header.e_ident[EI_ABIVERSION] + 2;
    std::vector<Elf64_Shdr> sections;
    for (size_t n = 0; n < header.e_shnum; n++)
        sections.push_back(read_at<Elf64_Shdr>(bytes, header.e_shoff + n * header.e_shentsize));

    const nlohmann::json metadata = read_metadata(bytes, sections);
    const std::string triple = metadata.at("amdhsa.target");
    target = triple.substr(triple.find("gfx"));
    for (const nlohmann::json &entry : metadata.at("amdhsa.kernels")) {
        const std::string name = entry.at(".name");
        Kernel &kernel = kernels[name] = {{},
                                          entry.at(".vgpr_count"),
                                          entry.at(".sgpr_count"),
                                          entry.at(".vgpr_spill_count"),
                                          entry.at(".sgpr_spill_count"),
                                          entry.at(".private_segment_fixed_size"),
                                          entry.at(".group_segment_fixed_size"),
                                          entry.at(".max_flat_workgroup_size"),
                                          entry.at(".wavefront_size"),
                                          read_function(bytes, sections, name)};
        for (const nlohmann::json &argument : entry.at(".args"))
            kernel.arguments.push_back(
                {argument.at(".value_kind"), argument.at(".offset"), argument.at(".size")});
    }
}

}  // namespace halation::tests
