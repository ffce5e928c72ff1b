// Turns a case file into the arguments of a call. It leaves to the library all that the library checks.
#pragma once
#include "bench/tool/case_file.h"
#include "halation/halation.h"

namespace halation::tool {

struct CaseCall {
    bool is_merge = false, is_selection = false;
    halation_attention_args attention{};  // selection's too, as far as they go
    halation_merge_args merge{};
    halation_tensor index_weights{}, chosen{};
    int32_t top_k = 0;

    halation_tensor &out() { return is_merge ? merge.out : attention.out; }
    halation_tensor &lse() { return is_merge ? merge.lse : attention.lse; }
    std::vector<halation_tensor *> inputs();
    std::map<std::string, halation_tensor *> outputs();
    halation_select_args selection() const;
};

// `call` comes with the API's defaults. Its inputs then view `file`, whose I64 indices become I32, and
// its outputs get a shape but no memory. Refuses unknown tensors and options by name.
void bind_case(CaseFile &file, CaseCall &call);

}  // namespace halation::tool
