// The generator program of a GPU family. For kernel K it writes K.tile (the tile IR), K.cu or K.hip (the
// source) and K.entry (the kernel's entry in the table).
#include <set>

#include "generators/backend/compile.h"
#include "generators/command_line.h"
#include "generators/kernel_generator.h"
#include "runtime/abi/gpu_launch.h"
#include "runtime/abi/head_dims.h"

namespace halation {
namespace {
using tile::text;

// The algorithm's inputs are fields of the call, except for these fields of the work item.
std::string bind(const std::string &name) {
    static const std::set<std::string> kOfItem{
        "request",   "kv_head",     "first_row",     "first_token", "q_len",   "first_position", "kv_offset",
        "key_begin", "key_end",     "first_key",     "blocks",      "partial", "pieces",         "first_slot",
        "slot_step", "state_row",   "channel_block", "token",       "head",    "writes_lse",     "list_end",
        "spare_key", "first_group", "list",          "score_row"};
    static const std::map<std::string, std::string> kAliases{
        {"bool_mask", "mask"},         {"f32_mask", "mask"},       {"half_mask", "mask"},
        {"new_k_scale", "k_scale"},    {"new_v_scale", "v_scale"}, {"new_k_block_scale", "k_block_scale"},
        {"new_rows", "rows"},          {"fp8_rows", "other_rows"}, {"f32_rows", "other_rows"},
        {"new_f32_rows", "other_rows"}};
    if (const auto alias = kAliases.find(name); alias != kAliases.end()) return "call." + alias->second;
    return (kOfItem.count(name) != 0 ? "item." : "call.") + Halide::Internal::replace_all(name, "__", ".");
}

struct Emitted {
    explicit Emitted(const KernelRequest &request) : request(request) {}

    const KernelRequest &request;
    std::vector<std::string> headers;  // of the loop that runs it
    std::string tiles, programs, arguments, body;
    int warps = internal::kIndependentWarps, shared_bytes = 0, box_rows = 0;
    bool maps_queries = false;

    tile::Program add(const BuiltPipeline &built, const std::string &name, int reserved_shared_bytes) {
        // The file is written at once, so that it is there if the next pass refuses.
        const auto dump = [&](const std::string &pass, const tile::Program &after) {
            if (!request.dumps) return;
            tiles += text("==== ", name, ", after ", pass, " ====\n", describe(after));
            write_if_changed(request.folder / (request.name + ".tile"), tiles);
        };
        tile::Program program = tile::compile(built.pipeline, built.context.tiles, built.context.target,
                                              reserved_shared_bytes, dump);
        if (!request.dumps) tiles += text("==== ", name, " ====\n", describe(program));
        programs += print_source(program, name, bind);
        return program;
    }

    void add_single_warp(const BuiltPipeline &built, const std::string &name) {
        const tile::Program program = add(built, name, 0);
        if (program.directives.warps != 1 || program.shared_bytes != 0)
            throw tile::ScheduleError(
                "a merge or an append must be scheduled for one warp, with no shared memory");
    }
};

// Adds the programs by which a kernel skips blocks. Returns the members of its shape that name them.
std::string emit_skipping(Emitted &emitted, const tile::Program &program, const ScheduleContext &context) {
    const std::string &name = emitted.request.name;
    const algorithm::Spec &spec = context.spec;
    std::string shape = text("  static constexpr bool kHasVariant = ", spec.hides_by_variant(), ";\n");
    if (spec.has(internal::kKeyLists))
        shape += "  static constexpr bool kTakesLists = true;\n  using Job = ListJob;\n";
    if ((spec.hides_by_variant() || spec.has(internal::kKeyRanges)) && context.tiling.rows > 1) {
        emitted.programs +=
            print_extreme(program, tile::Extreme::least, "first_visible", name + "_first", bind);
        const bool has_last = program.tiles.count("last_visible") != 0;
        if (has_last)
            emitted.programs +=
                print_extreme(program, tile::Extreme::greatest, "last_visible", name + "_last", bind);
        shape += text("  static constexpr bool kHasBounds = true;\n  using First = ", name,
                      "_first;\n  using Last = ", has_last ? name + "_last" : "LastOfItem", ";\n");
    }
    if (!spec.has(internal::kSkipping)) return shape;
    if (context.tiling.key_block % internal::kScreenGroup != 0)
        throw tile::ScheduleError(
            text("to skip blocks, their keys must be a multiple of ", internal::kScreenGroup));
    // A narrow tile has little of a mask to read, so the slow way will do.
    const int any = static_cast<int>(internal::MaskForm::any);
    const int dense_forms = context.tiling.rows <= internal::kMostNarrowRows ? 0
                            : spec.biases                                    ? any
                            : spec.has_masks()                               ? 1
                                                                             : 0;
    std::string screens;
    for (int n = 0; n <= dense_forms; n++) {
        const int form = n < dense_forms ? n : any;
        std::map<std::string, std::string> settings = emitted.request.settings;
        settings["schedule"] = "gpu_screen";
        settings["parameters"] = text("rows=", context.tiling.rows, ",form=", form);
        emitted.add_single_warp(build_pipeline("screen_keys", settings), text(name, "_screen", form));
        screens += text(screens.empty() ? "" : ", ", name, "_screen", form);
    }
    return text(shape, "  static constexpr bool kScreens = true;\n  using Screens = ScreenPrograms<", screens,
                ">;\n");
}

Emitted emit_attention(const KernelRequest &request, const BuiltPipeline &attention) {
    const std::string &name = request.name;
    const ScheduleContext &context = attention.context;
    Emitted emitted(request);
    const tile::Program program = emitted.add(attention, name + "_program", internal::kLoopSharedBytes);
    std::string shape = text("  static constexpr int kRows = ", context.tiling.rows,
                             ", kKeyBlock = ", context.tiling.key_block, ";\n",
                             "  static constexpr bool kParksPlan = ", context.dealing.parks_plan, ";\n");
    std::string merges;
    for (const auto &[role, parameters] : {std::pair{"Broad", context.dealing.broad_merge},
                                           {"Middle", context.dealing.middle_merge},
                                           {"Deep", context.dealing.deep_merge}}) {
        if (parameters.empty() && role == std::string("Middle")) continue;
        std::map<std::string, std::string> settings = request.settings;
        settings["schedule"] = context.dealing.merge_schedule;
        settings["parameters"] = parameters;
        const BuiltPipeline merge = build_pipeline("merge_splits", settings);
        emitted.add_single_warp(merge, name + "_merge" + role);
        merges += text(merges.empty() ? "" : ", ", "MergeShape<", name, "_merge", role, ", ",
                       merge.context.tiling.rows, ", ", merge.context.channels, ", ",
                       merge.context.tiling.key_block, ">");
    }
    shape += text("  using Merges = MergeShapes<", merges, ">;\n");
    shape += emit_skipping(emitted, program, context);
    emitted.programs +=
        text("namespace halation::tile {\nstruct ", name, "_shape : DenseShape {\n", shape, "};\n}\n");
    const bool has_producer = program.has_producer();
    emitted.headers = {has_producer ? "producer_loop.h" : "attention_loop.h"};
    emitted.arguments = "AttentionLaunch";
    emitted.body = text(has_producer ? "run_attention_with_producer<" : "run_attention<", name, "_shape, ",
                        name, "_program>");
    emitted.warps = program.directives.warps + (has_producer ? tile::kProducerWarps : 0);
    emitted.shared_bytes = program.shared_bytes + (emitted.warps > 1 ? internal::kLoopSharedBytes : 0);
    for (const auto &[func, shared] : program.tiles) {
        emitted.maps_queries |= shared.directives.engine == tile::CopyEngine::one_box;
        if (shared.directives.engine != tile::CopyEngine::bulk) continue;
        if (context.spec.has(internal::kKeyLists)) tile::refuse(func, "listed keys cannot be copied in bulk");
        if (emitted.box_rows != 0 && emitted.box_rows != shared.directives.box_rows)
            tile::refuse(func, "all of a kernel's bulk copies must have boxes of one size");
        emitted.box_rows = shared.directives.box_rows;
    }
    return emitted;
}

Emitted emit_selection(const KernelRequest &request, const BuiltPipeline &built) {
    Emitted emitted(request);
    const tile::Program program = emitted.add(built, request.name + "_program", 0);
    if (program.has_producer() || built.context.tiling.rows != internal::kMaxIndexHeads)
        throw tile::ScheduleError(
            text("selection needs tiles of ", internal::kMaxIndexHeads, " rows, and no async copy"));
    emitted.headers = {"select_loop.h"};
    emitted.arguments = "SelectLaunch";
    emitted.body = text("run_selection<", request.name, "_program, ", built.context.tiling.key_block, ">");
    emitted.warps = program.directives.warps;
    emitted.shared_bytes = std::max(program.shared_bytes, internal::kChoiceSharedBytes);
    return emitted;
}

Emitted emit_rows(const KernelRequest &request, const BuiltPipeline &built) {
    Emitted emitted(request);
    const std::string program = request.name + "_program", codes = request.name + "_codes";
    emitted.add_single_warp(built, program);
    emitted.headers = {"row_loop.h"};
    if (request.generator == "append_any")
        emitted.add_single_warp(build_pipeline(request.generator, request.with_parameter("codes=1")), codes);
    const std::map<std::string, std::pair<std::string, std::string>> loops{
        {"merge_states",
         {"MergeCall", text("run_merge_states<", program, ", ", built.context.channels, ">")}},
        {"append_kv", {"AppendCall", text("run_append<", program, ">")}},
        {"append_any", {"AppendSides", text("run_append_sides<", program, ", ", codes, ">")}},
        {"convert_rows", {"ConvertCall", text("run_conversion<", program, ">")}}};
    std::tie(emitted.arguments, emitted.body) = loops.at(request.generator);
    return emitted;
}

void emit(const KernelRequest &request) {
    const BuiltPipeline built = build_pipeline(request.generator, request.settings);
    const ScheduleContext &context = built.context;
    if (context.stepwise) throw tile::ScheduleError("its schedule is for a CPU");
    const auto emit_kind = request.kind() == "attention"     ? emit_attention
                           : request.kind() == "select_keys" ? emit_selection
                                                             : emit_rows;
    const Emitted emitted = emit_kind(request, built);
    const std::string &name = request.name;
    const tile::Architecture &architecture = tile::Architecture::named(context.target);
    const int threads = emitted.warps * architecture.warp_size;
    const int resident = context.tiles.resident_blocks;
    const WorkDealing &dealing = context.dealing;
    if (resident < 1 || dealing.item_cost < 0 || dealing.split_cost < 0 || dealing.least_share < 1)
        throw tile::ScheduleError(
            "resident CTAs and the least share must be positive, and costs not negative");

    std::string includes;
    for (const std::string &header : emitted.headers)
        includes += text("#include \"runtime/gpu/device/", header, "\"\n");
    write_if_changed(request.folder / (name + ".tile"), emitted.tiles);
    write_if_changed(
        request.folder / (name + "." + architecture.source_suffix),
        text("// Generated from the Halide algorithm.\n", includes, "\n", emitted.programs, "\nTILE_KERNEL(",
             name, ", halation::internal::", emitted.arguments, ", ", threads, ", ", resident,
             ") {\n  using namespace halation::tile;\n  ", emitted.body, "(arguments);\n}\n"));
    write_if_changed(
        request.folder / (name + ".entry"),
        text("namespace halation::internal {\nstatic const GpuKernelCode ", name,
             "_code{HALATION_KERNEL_IMAGE(", name, "), ", threads, ", ", emitted.shared_bytes, ", ", resident,
             ", ", emitted.box_rows, ", {", dealing.item_cost, ", ", dealing.split_cost, ", ",
             dealing.least_share, ", ", dealing.busy_percent, "}, ", emitted.maps_queries ? "true" : "false",
             "};\n", table_entry(request, context, "&" + name + "_code"), "}\n"));
}

}  // namespace
}  // namespace halation

int main(int argc, char **argv) { return halation::generator_main(argc, argv, halation::emit); }
