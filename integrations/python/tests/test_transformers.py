"""attn_implementation="halation", against transformers' own eager attention."""

from typing import Any

import pytest
import torch
import transformers
from reference import assert_near, counting_calls
from torch import Tensor

import halation.transformers

SMALL = {
    "vocab_size": 99,
    "hidden_size": 128,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 64,
    "initializer_range": 0.1,
    "pad_token_id": 0,
}
MODELS = {
    "llama": SMALL,
    "mistral": SMALL | {"sliding_window": 7},
    "gemma2": SMALL | {"sliding_window": 7, "attn_logit_softcapping": 0.5},
    "gpt_oss": SMALL | {"sliding_window": 7, "num_local_experts": 2, "num_experts_per_tok": 2},
}


def make(kind: str, settings: dict[str, Any], auto: Any = transformers.AutoModelForCausalLM) -> Any:
    config = transformers.AutoConfig.for_model(kind, **settings)
    return auto.from_config(config, attn_implementation="eager").eval()


def assert_as_eager(model: Any, run: Any, layers: int) -> None:
    """A GPU has no kernel for a float32 cache, so there both run in float16, with its rounding."""
    on_cpu = model.device.type == "cpu"
    model.to(torch.float32 if on_cpu else torch.float16)
    with torch.no_grad():
        expected = run()
        model.set_attn_implementation("halation")
        with counting_calls() as calls:
            found = run()
    assert calls["halation::flash_attention"] == layers
    assert_near(found, expected, 1e-5 if on_cpu else 1e-2)


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("padding", ["none", "left", "right"])
@pytest.mark.parametrize("cache", ["dynamic", "static"])
def test_a_prompt_a_chunk_and_a_token(device: str, kind: str, padding: str, cache: str) -> None:
    model, tokens, mask = (
        make(kind, MODELS[kind]),
        torch.randint(1, 99, (2, 30)),
        torch.ones(2, 30, dtype=torch.long),
    )
    mask[0, {"none": slice(0), "left": slice(9), "right": slice(15, 20)}[padding]] = 0
    for name, weights in model.named_parameters():
        if name.endswith("sinks"):
            torch.nn.init.normal_(weights, std=2)

    def run() -> Tensor:
        room = {"max_cache_len": 40} if cache == "static" else {}
        past = (transformers.StaticCache if room else transformers.DynamicCache)(config=model.config, **room)
        steps = [
            model(tokens[:, start:end], attention_mask=mask[:, :end], past_key_values=past).logits
            for start, end in ((0, 20), (20, 29), (29, 30))
        ]
        return torch.cat(steps, 1)[mask.bool()]

    assert_as_eager(model, run, 6)


def test_packed_sequences_see_only_themselves(device: str) -> None:
    model, tokens, positions = (
        make("llama", SMALL),
        torch.randint(1, 99, (1, 30)),
        torch.arange(30)[None] % 12,
    )
    assert_as_eager(model, lambda: model(tokens, position_ids=positions, use_cache=False).logits, 2)


@pytest.mark.parametrize("padded", [False, True])
def test_an_encoder_sees_both_ways(device: str, padded: bool) -> None:
    model, tokens = make("bert", SMALL, transformers.AutoModel), torch.randint(1, 99, (2, 30))
    mask = torch.arange(30) < torch.tensor([[20 if padded else 30], [30]])
    assert_as_eager(model, lambda: model(tokens, attention_mask=mask).last_hidden_state[mask], 2)


def test_a_model_with_attention_of_its_own_keeps_its_results() -> None:
    config = transformers.AutoConfig.for_model("bloom", vocab_size=99, hidden_size=64, n_head=4, n_layer=1)
    tokens, logits = torch.randint(1, 99, (2, 30)), []
    for name in "eager", "halation":
        torch.manual_seed(0)
        logits.append(
            transformers.AutoModelForCausalLM.from_config(config, attn_implementation=name)(tokens).logits
        )
    assert torch.equal(*logits)


def test_a_model_compiles_whole(device: str) -> None:
    model, tokens = make("mistral", MODELS["mistral"]).bfloat16(), torch.randint(1, 99, (2, 30))
    model.set_attn_implementation("halation")
    with torch.no_grad():
        compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
        assert torch.equal(compiled(tokens, use_cache=False).logits, model(tokens, use_cache=False).logits)


def test_training_is_refused() -> None:
    model, tokens = make("llama", SMALL | {"attention_dropout": 0.1}), torch.randint(1, 99, (1, 8))
    model.set_attn_implementation("halation")
    with pytest.raises(NotImplementedError, match="no gradient"):
        model(tokens, labels=tokens).loss.backward()
    with pytest.raises(NotImplementedError, match="dropout"):
        model.train()(tokens)


@pytest.mark.parametrize("name", ["sinks", "block_indices", "output_attentions"])
def test_an_argument_that_would_be_ignored_is_refused(name: str) -> None:
    q = torch.ones(1, 1, 1, 64)
    with pytest.raises(NotImplementedError, match=name):
        halation.transformers.attend(torch.nn.Module(), q, q, q, None, **{name: torch.ones(1)})


def test_a_real_model_gives_its_own_greedy_tokens() -> None:
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    prompts = [
        "The capital of France is",
        "Write a short poem about the sea, and then explain each of its lines.",
        "1 2",
    ]
    batch = transformers.AutoTokenizer.from_pretrained(name, padding_side="left")(
        prompts, padding=True, return_tensors="pt"
    )

    def generate(attention: str) -> Tensor:
        model = transformers.AutoModelForCausalLM.from_pretrained(
            name, dtype=torch.float32, attn_implementation=attention
        )
        return model.generate(**batch, max_new_tokens=32, do_sample=False)

    with counting_calls() as calls:
        found = generate("halation")
    assert calls["halation::flash_attention"] == 30 * 32
    assert torch.equal(found, generate("sdpa"))
