"""Downloads SmolLM2-1.7B-Instruct (Apache-2.0) and writes it as a GGUF file for llama.cpp, with a template for tools.

pip install gguf huggingface-hub ml-dtypes safetensors
python tests/support/local_model.py smollm2.gguf
"""

import json
import sys
from pathlib import Path

REPOSITORY = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
# The model's own template ignores tools. A model this small is touchy about these words.
TEMPLATE = """\
{%- if tools -%}
<|im_start|>system
You are an expert in composing functions. You are given a question and a set of possible functions. \
Based on the question, you will need to make one or more function/tool calls to achieve the purpose. \
Once you have a function's result, answer the question in plain words.

You have access to the following tools:
<tools>{{ tools | tojson }}</tools>

A call MUST strictly adhere to the following format, and NO other text MUST be included.
<tool_call>[{"name": "func_name1", "arguments": {"argument1": "value1"}}]</tool_call><|im_end|>
{% endif -%}
{%- for message in messages -%}
{%- if message.role == 'tool' -%}
<|im_start|>user
The function returned: {{ message.content }}
Now answer my question in plain words.<|im_end|>
{% elif message.tool_calls -%}
<|im_start|>assistant
<tool_call>[{% for call in message.tool_calls %}{"name": "{{ call.function.name }}", \
"arguments": {{ call.function.arguments | tojson }}}{{ '' if loop.last else ', ' }}{% endfor %}]</tool_call><|im_end|>
{% else -%}
<|im_start|>{{ message.role }}
{{ message.content }}<|im_end|>
{% endif -%}
{%- endfor -%}
{%- if add_generation_prompt -%}
<|im_start|>assistant
{% endif -%}
"""


def convert(target):
    import gguf
    import ml_dtypes  # noqa: F401 (teaches NumPy bfloat16)
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open

    config, tokenizer = (
        json.loads(Path(hf_hub_download(REPOSITORY, name)).read_text("utf-8"))
        for name in ("config.json", "tokenizer.json")
    )
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])

    vocabulary, special = tokenizer["model"]["vocab"], {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    writer.add_token_merges(
        [pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]]
    )
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(TEMPLATE)

    names, small = (
        gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"]),
        gguf.GGMLQuantizationType.Q8_0,
    )
    with safe_open(hf_hub_download(REPOSITORY, "model.safetensors"), "numpy") as weights:
        for key in weights.keys():  # noqa: SIM118
            tensor, name = weights.get_tensor(key).astype("float32"), names.get_name(key, try_suffixes=(".weight",))
            if count := heads.get(key.split(".")[-2]):  # llama.cpp rotates neighbouring rows, not a head's two halves.
                tensor = tensor.reshape(count, 2, -1, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
            if tensor.ndim == 1:
                writer.add_tensor(name, tensor)
            else:
                writer.add_tensor(name, gguf.quantize(tensor, small), raw_dtype=small)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    convert(sys.argv[1])
