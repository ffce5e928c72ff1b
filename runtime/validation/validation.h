// Turns public arguments into calls. Everything here throws Failure with the argument's name.
#pragma once
#include "runtime/device.h"
#include "runtime/validation/argument.h"

namespace halation::internal {

// The operation that the tensors which are present stand for.
Operation operation_of(const halation_attention_args &args);

// These read shapes, strides and options, and never the tensors' contents.
AttentionCall read_attention(const halation_attention_args &args, Operation operation, Pointers pointers);
SelectCall read_selection(const halation_select_args &args, Pointers pointers);
MergeCall read_merge(const halation_merge_args &args);
AppendCall read_append(const halation_append_args &args);

// These read the lengths, table entries and slots that the call would use, and no others.
void check_contents(const AttentionCall &call, Device &device, void *stream);
void check_contents(const AppendCall &call, Device &device, void *stream);

}  // namespace halation::internal
